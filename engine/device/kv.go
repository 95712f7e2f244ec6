package device

// PagePositions is how many positions a KV page holds. It is also kivi's group.
const PagePositions = 32

// A KVMode is the precision in which keys and values are kept. Quantising
// rounds to nearest, ties to even, and a NaN or Inf among the inputs makes the
// scale NaN.
type KVMode string

// The KV modes.
const (
	KVF32 KVMode = "f32"
	KVF16 KVMode = "f16"
	// KVInt8 gives each key and each value of a head an f32 scale, its largest
	// magnitude over 127.
	KVInt8 KVMode = "int8"
	// KVKivi keeps 2-bit codes with an f16 minimum and an f16 step, a third of
	// the range: for keys one pair a channel over a page's positions, and for
	// values one pair a position and head. It quantises the f16 values in
	// [KV.Open].
	KVKivi KVMode = "kivi"
)

// KVModes lists every KV mode.
func KVModes() []KVMode { return []KVMode{KVF32, KVF16, KVInt8, KVKivi} }

// UnmarshalText accepts the name of a KV mode in any letter case.
func (m *KVMode) UnmarshalText(text []byte) error {
	return choose(m, "KV mode", text, KVModes())
}

// A KVLayout is the shape of a KV page. How its bytes are arranged is up to the
// device.
type KVLayout struct {
	Mode KVMode
	// Heads counts key-value heads. HeadDim is a multiple of 4.
	Heads, HeadDim int
}

// PageSize is the size in bytes of one page of one layer, or 0 for an unknown
// mode.
func (l KVLayout) PageSize() int {
	const pair = 4 // a scale, or a minimum and a step
	lanes := PagePositions * l.HeadDim
	switch l.Mode {
	case KVF32:
		return l.Heads * 2 * lanes * 4
	case KVF16:
		return l.Heads * 2 * lanes * 2
	case KVInt8:
		return l.Heads * 2 * (lanes + PagePositions*pair)
	case KVKivi:
		return l.Heads * (2*lanes/4 + l.HeadDim*pair + PagePositions*pair)
	default:
		return 0
	}
}

// KV is one layer of one session's cache, as an op sees it. A page that an op
// needs and that is nil or missing is an access out of bounds.
type KV struct {
	KVLayout
	// Pages[i] holds the positions from i*PagePositions. [Store] and [FillKV]
	// bind the pages of their rows, and [Attention] all that they attend to.
	Pages []Buffer
	// Open is for kivi only: an f16 page for each page that the op's rows fall
	// in, from the page of [Op.Pos] on. Store writes rows here, and quantises a
	// page into Pages when it writes that page's last position. A query reads
	// its own page here and the earlier ones from Pages, so how rows are cut
	// into dispatches cannot change a result.
	Open []Buffer
}
