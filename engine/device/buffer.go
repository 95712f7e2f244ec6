package device

// A Role says what a buffer holds.
type Role string

// The roles.
const (
	RoleWeights Role = "weights" // constant data: matrices, norms, biases and RoPE tables
	RoleKV      Role = "kv"      // one page of one layer's keys and values
	RoleScratch Role = "scratch" // activations
	RoleResult  Role = "result"  // token ids, logits, picks, verdicts and receipts
	RoleExpert  Role = "expert"  // a stack of one layer's experts, or of slots for them
)

// UnmarshalText accepts the name of a role in any letter case.
func (r *Role) UnmarshalText(text []byte) error {
	return choose(r, "role", text, []Role{RoleWeights, RoleKV, RoleScratch, RoleResult, RoleExpert})
}

// NoLayer is the layer of ops and buffers outside the transformer's layers.
const NoLayer = -1

// A BufferSpec asks for a buffer.
type BufferSpec struct {
	Role Role
	Size int

	// Data is the contents of a weights buffer, Size bytes long. The device
	// may share it rather than copy it, so it must not change, and stays
	// mapped until the device is closed. No op writes to a weights buffer.
	Data []byte
	// Mapped means that Data lies in one memory mapping, outside Go's heap.
	Mapped bool
	// Matrix, unless zero, is the shape of Data, and lets the device repack
	// it. Only [Embed] and [MatMul] then use the buffer, and they use it whole.
	Matrix Shape
	// Stack, for [RoleExpert], is how many matrices of equal height Matrix is.
	// Only [Experts] uses the buffer and, if it has no Data, [LoadExpert].
	Stack int

	// Positions is the range that a KV buffer holds. It is empty for the f16
	// copy of a kivi page (see [KV.Open]), which adds no capacity.
	Positions Range

	// The rest says what the buffer is for, as a [Label] does.
	Layer int
	Phase Phase
	Path  Path
	Owner Owner
}

// A Range is the integers from From up to but not including To.
type Range struct{ From, To int }

// Len is the number of integers in the range.
func (r Range) Len() int { return r.To - r.From }

// A Shape is a dense, row-major matrix of one type.
type Shape struct {
	Type       Type
	Rows, Cols int
}

// Size is the matrix's size in bytes.
func (s Shape) Size() int { return s.Rows * s.Type.RowSize(s.Cols) }

// A View is a typed part of a buffer. The zero View is an absent operand.
type View struct {
	Buffer Buffer
	// Offset is in bytes, and a multiple of 4.
	Offset int
	Shape
}

// Slice is the n rows that start at row from. It checks no bounds.
func (v View) Slice(from, n int) View {
	v.Offset += from * v.Type.RowSize(v.Cols)
	v.Rows = n
	return v
}
