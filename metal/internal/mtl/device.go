package mtl

import "unsafe"

const (
	resourceStorageModeShared = 0
	argumentBuffersTier2      = 1
	languageVersion3          = 3 << 16
	mathModeSafe              = 0
	mathFunctionsPrecise      = 1
)

// A Device is an MTLDevice.
type Device struct{ object }

// NewDevice returns the system's default GPU, if there is one.
func (r *Runtime) NewDevice() (Device, bool) {
	id := call(r.createDevice)
	return Device{object{r, id}}, id != 0
}

// Name is the GPU's name, such as "Apple M2".
func (d Device) Name() string { return d.text("name") }

// RecommendedMaxWorkingSetSize is how many bytes the GPU can keep resident.
func (d Device) RecommendedMaxWorkingSetSize() int64 {
	return int64(d.send("recommendedMaxWorkingSetSize"))
}

// MaxBufferLength is the size of the largest buffer.
func (d Device) MaxBufferLength() int { return int(d.send("maxBufferLength")) }

// FollowsPointers reports whether kernels may follow a [Buffer.GPUAddress]
// that they find in memory.
func (d Device) FollowsPointers() bool {
	return d.send("argumentBuffersSupport") >= argumentBuffersTier2
}

// A Buffer is an MTLBuffer in memory that the host and the GPU share.
type Buffer struct{ object }

// NewBuffer allocates length bytes, from 1 to [Device.MaxBufferLength].
func (d Device) NewBuffer(length int) (Buffer, bool) {
	id := d.send("newBufferWithLength:options:", uintptr(length), resourceStorageModeShared)
	return Buffer{d.with(id)}, id != 0
}

// NewBufferNoCopy lends the GPU whole pages, which must outlive the buffer.
func (d Device) NewBufferNoCopy(address uintptr, length int) (Buffer, bool) {
	const noDeallocator = 0
	id := d.send("newBufferWithBytesNoCopy:length:options:deallocator:",
		address, uintptr(length), resourceStorageModeShared, noDeallocator)
	b := Buffer{d.with(id)}
	if id != 0 && int(b.send("length")) != length { // a virtual GPU has given one of length 0
		b.Release()
		return Buffer{}, false
	}
	return b, id != 0
}

// Contents is the first n bytes of the buffer, valid until it is released.
func (b Buffer) Contents(n int) []byte { return unsafe.Slice(foreign(b.send("contents")), n) }

// HasGPUAddress is false before macOS 13.
func (b Buffer) HasGPUAddress() bool { return b.respondsTo("gpuAddress") }

// GPUAddress is where kernels find the buffer, after [Encoder.UseResources].
func (b Buffer) GPUAddress() uint64 { return uint64(b.send("gpuAddress")) }

// A Library is an MTLLibrary.
type Library struct{ object }

// NewLibrary compiles Metal 3.0 source with IEEE arithmetic. The default, fast
// math, lets the compiler assume that nothing is NaN. A failure is an [*Error].
func (d Device) NewLibrary(source string) (Library, error) {
	options := d.with(d.runtime.class("MTLCompileOptions").send("new"))
	defer options.Release()
	options.send("setLanguageVersion:", languageVersion3)
	if options.respondsTo("setMathMode:") { // macOS 15
		options.send("setMathMode:", mathModeSafe)
		options.send("setMathFloatingPointFunctions:", mathFunctionsPrecise)
	} else {
		options.send("setFastMathEnabled:", 0)
	}

	var nsError uintptr
	id := d.send("newLibraryWithSource:options:error:",
		d.runtime.nsString(source), options.id, uintptr(unsafe.Pointer(&nsError)))
	if id == 0 {
		return Library{}, copyError(d.with(nsError))
	}
	return Library{d.with(id)}, nil
}

// A Function is an MTLFunction.
type Function struct{ object }

// NewFunction finds a kernel by name.
func (l Library) NewFunction(name string) (Function, bool) {
	id := l.send("newFunctionWithName:", l.runtime.nsString(name))
	return Function{l.with(id)}, id != 0
}

// A Pipeline is an MTLComputePipelineState.
type Pipeline struct{ object }

// NewPipeline compiles a kernel for this GPU. A failure is an [*Error].
func (d Device) NewPipeline(kernel Function) (Pipeline, error) {
	var nsError uintptr
	id := d.send("newComputePipelineStateWithFunction:error:", kernel.id, uintptr(unsafe.Pointer(&nsError)))
	if id == 0 {
		return Pipeline{}, copyError(d.with(nsError))
	}
	return Pipeline{d.with(id)}, nil
}

// ThreadExecutionWidth is the number of lanes in a SIMD group.
func (p Pipeline) ThreadExecutionWidth() int { return int(p.send("threadExecutionWidth")) }

// MaxTotalThreadsPerThreadgroup depends on how many registers the kernel uses.
func (p Pipeline) MaxTotalThreadsPerThreadgroup() int {
	return int(p.send("maxTotalThreadsPerThreadgroup"))
}
