package mtl_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/sputter/sputter/metal/internal/mtl"
	"github.com/sputter/sputter/metal/internal/standin"
)

const source = `
#include <metal_stdlib>
using namespace metal;

kernel void count(constant uint &step [[buffer(0)]], device uint *out [[buffer(1)]],
                  uint3 group [[threadgroup_position_in_grid]]) {
    out[0] += step;
    out[1] = group.x;
    out[2] = group.y;
    out[3] = group.z;
}

kernel void follow(device const ulong *table [[buffer(1)]]) {}

kernel void no_barrier(device uint *out [[buffer(1)]], uint index [[thread_index_in_threadgroup]]) {
    threadgroup uint shared[64];
    shared[index] = index;
    if (index == 0) {
        out[0] = shared[63];
    }
}

kernel void divergent_barrier(uint simd [[simdgroup_index_in_threadgroup]]) {
    if (simd == 0) {
        threadgroup_barrier(mem_flags::mem_threadgroup);
    }
}

kernel void divergent_sum(device float *out [[buffer(1)]], uint lane [[thread_index_in_simdgroup]]) {
    if (lane < 5) {
        out[0] = simd_sum(1.0f);
    }
}
`

var (
	one       = mtl.Size{Width: 1, Height: 1, Depth: 1}
	twoSIMDs  = mtl.Size{Width: 64, Height: 1, Depth: 1}
	stepOfTen = []byte{10, 0, 0, 0}
)

// A rig is a device with a queue, a buffer of four words and the kernels above.
type rig struct {
	*standin.Metal
	t       *testing.T
	device  mtl.Device
	queue   mtl.Queue
	out     mtl.Buffer
	library mtl.Library
}

func withRig(t *testing.T, f func(*rig)) *standin.Metal {
	t.Helper()
	r := &rig{Metal: standin.Start(t), t: t}
	runtime, err := mtl.Load(r.Libraries)
	if err != nil {
		t.Fatal(err)
	}
	runtime.Pool(func() {
		r.device, _ = runtime.NewDevice()
		defer r.device.Release()
		r.queue, _ = r.device.NewQueue()
		defer r.queue.Release()
		r.out, _ = r.device.NewBuffer(16)
		defer r.out.Release()
		clear(r.out.Contents(16))
		if r.library, err = r.device.NewLibrary(source); err != nil {
			t.Fatal(err)
		}
		defer r.library.Release()
		f(r)
	})
	return r.Metal
}

// run encodes with a kernel set and the buffer in slot 1, and returns the
// buffer's words and the failure, if any.
func (r *rig) run(kernel string, encode func(mtl.Encoder)) ([]uint32, *mtl.Error) {
	r.t.Helper()
	function, _ := r.library.NewFunction(kernel)
	defer function.Release()
	pipeline, err := r.device.NewPipeline(function)
	if err != nil {
		r.t.Fatal(err)
	}
	defer pipeline.Release()
	cb, _ := r.queue.NewCommandBuffer()
	defer cb.Release()
	cb.Encode(func(e mtl.Encoder) {
		e.SetPipeline(pipeline)
		e.SetBuffer(1, r.out, 0)
		encode(e)
	})
	cb.Commit()
	r.Drain()

	words := make([]uint32, 4)
	if _, err := binary.Decode(r.out.Contents(16), binary.LittleEndian, words); err != nil {
		r.t.Fatal(err)
	}
	const completed = 4
	if cb.Status() != completed {
		return words, cb.Failure()
	}
	return words, nil
}

func TestSizesArriveByValue(t *testing.T) {
	withRig(t, func(r *rig) {
		got, failure := r.run("count", func(e mtl.Encoder) {
			e.SetBytes(0, stepOfTen)
			e.Dispatch(mtl.Size{Width: 2, Height: 3, Depth: 5}, mtl.Size{Width: 7, Height: 1, Depth: 1})
		})
		// The stand-in runs one thread at a time, so the count has no race.
		if want := []uint32{10 * 2 * 3 * 5 * 7, 1, 2, 4}; failure != nil || !slices.Equal(got, want) {
			t.Errorf("got %v (%v), want %v", got, failure, want)
		}
	})
}

func TestAnNSErrorKeepsItsDomainCodeAndText(t *testing.T) {
	withRig(t, func(r *rig) {
		want := mtl.Error{Domain: "MTLCommandBufferErrorDomain", Code: 8, Description: "Mémoire insuffisante"}
		r.EndNext(want.Code, want.Description, 1)
		words, got := r.run("count", func(e mtl.Encoder) {
			e.SetBytes(0, stepOfTen)
			e.Dispatch(one, one)
			e.Dispatch(one, one)
		})
		if got == nil || *got != want || words[0] != 10 {
			t.Errorf("got %v after counting to %d, want %v after 10", got, words[0], &want)
		}
	})
}

func TestLoadNamesWhatIsMissing(t *testing.T) {
	libraries := standin.Start(t).Libraries
	for path, want := range map[string]string{
		"/no/such/Metal": "load /no/such/Metal",
		"libm.so.6":      "find MTLCreateSystemDefaultDevice in libm.so.6",
	} {
		libraries.Metal = path
		if _, err := mtl.Load(libraries); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// The tests that follow show that a clean audit means something.

func TestTheStandInReportsMisuse(t *testing.T) {
	encoding := func(kernel string, f func(*rig, mtl.Encoder)) func(*rig) {
		return func(r *rig) { _, _ = r.run(kernel, func(e mtl.Encoder) { f(r, e) }) }
	}
	dispatch := func(_ *rig, e mtl.Encoder) { e.Dispatch(one, twoSIMDs) }
	for want, misuse := range map[string]func(*rig){
		"leak of 1 MTLBuffer":                  func(r *rig) { r.device.NewBuffer(4) },
		"release sent to a released MTLBuffer": func(r *rig) { r.out.Release() },
		"over-release of MTLCommandBuffer": func(r *rig) {
			cb, _ := r.queue.NewCommandBuffer()
			cb.Release()
			cb.Release()
		},
		"unrecognised selector gpuAddress": func(r *rig) {
			r.Forget("gpuAddress")
			r.out.GPUAddress()
		},
		"commit with an open encoder": func(r *rig) {
			cb, _ := r.queue.NewCommandBuffer()
			defer cb.Release()
			cb.Encode(func(mtl.Encoder) { cb.Commit() })
		},
		"not whole pages":          func(r *rig) { r.device.NewBufferNoCopy(4, 1<<16) },
		"at most 4 KB":             encoding("count", func(_ *rig, e mtl.Encoder) { e.SetBytes(0, make([]byte, 4097)) }),
		"31 buffer slots":          encoding("count", func(r *rig, e mtl.Encoder) { e.SetBuffer(31, r.out, 0) }),
		"slot is unbound":          encoding("count", dispatch),
		"reached the same barrier": encoding("divergent_barrier", dispatch),
		"SIMD group diverged":      encoding("divergent_sum", dispatch),
		"an offset is misaligned": encoding("follow", func(r *rig, e mtl.Encoder) {
			e.SetBuffer(1, r.out, 4) // enough for a word, and not for an address
			e.Dispatch(one, one)
		}),
		"arguments of a kernel overlap": encoding("count", func(r *rig, e mtl.Encoder) {
			e.SetBuffer(0, r.out, 0)
			e.Dispatch(one, one)
		}),
		"offset is misaligned": encoding("count", func(r *rig, e mtl.Encoder) {
			e.SetBuffer(0, r.out, 4)
			e.Dispatch(one, one)
		}),
	} {
		t.Run(want, func(t *testing.T) {
			if report := withRig(t, misuse).Audit(); !strings.Contains(report, want) {
				t.Errorf("the audit says %q", report)
			}
		})
	}
}

func TestTheStandInShowsAMissingBarrier(t *testing.T) {
	withRig(t, func(r *rig) {
		if got, failure := r.run("no_barrier", func(e mtl.Encoder) { e.Dispatch(one, twoSIMDs) }); failure != nil || got[0] == 63 {
			t.Errorf("thread 0 read %d (%v), and should have run before thread 63 wrote", got[0], failure)
		}
	})
}
