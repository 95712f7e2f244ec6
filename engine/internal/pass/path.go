package pass

import "github.com/sputter/sputter/engine/device"

// A Path is a way to cut decoding into command buffers. All that the paths
// differ in is here: no other code asks for a path's name.
type Path struct {
	Name device.Path
	// Chained decodes several rows in a pass, each fed on the device with the
	// pick of the one before.
	Chained bool
	// Ahead commits a pass, fed on the device, before the last has been read.
	Ahead bool
	// Drafted decodes a draft's rows together, and rolls back those rejected.
	Drafted bool
	// Batched decodes many sessions in one pass.
	Batched bool
	// ByLayer gives each layer a command buffer.
	ByLayer bool
	// Unfused uses no op that does two things, and picks on the host.
	Unfused bool
}

var paths = [...]Path{
	{Name: device.PathStep},
	{Name: device.PathChain, Chained: true},
	{Name: device.PathComposed, Unfused: true},
	{Name: device.PathSplit, ByLayer: true},
	{Name: device.PathBatch, Batched: true},
	{Name: device.PathVerify, Drafted: true},
	{Name: device.PathPipelined, Ahead: true},
}

// PathNamed is the path of that name, or nil. There is none for auto.
func PathNamed(name device.Path) *Path {
	for i := range paths {
		if paths[i].Name == name {
			return &paths[i]
		}
	}
	return nil
}

// GreedyOnly reports whether picks are used before the host could sample.
func (p *Path) GreedyOnly() bool { return p.Chained || p.Ahead }

// A Purpose is what some work is for. It goes into labels and buffer specs.
type Purpose struct {
	Phase device.Phase
	Path  *Path
	Owner device.Owner
}

// BufferSpec starts the spec of a buffer for this work.
func (why Purpose) BufferSpec() device.BufferSpec {
	return device.BufferSpec{Layer: device.NoLayer, Phase: why.Phase, Path: why.Path.Name, Owner: why.Owner}
}

// Label names n rows from pos, for a message.
func (why Purpose) Label(pos, n int) device.Label {
	return device.Label{Phase: why.Phase, Path: why.Path.Name, Spans: []device.Span{{Pos: pos, Rows: n}}}
}

func (why Purpose) chained() bool { return why.Path.Chained && why.Phase == device.PhaseDecode }
