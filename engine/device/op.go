package device

import "math"

// Sentinel is the pick of a row in which no lane won, and of a slot that
// nothing wrote.
const Sentinel = math.MaxInt32

// A Kind names a kernel. Views are [F32] unless a kind says otherwise.
type Kind uint8

// The kinds of op, and the fields of [Op] that each uses.
const (
	// Fill sets Lanes of each row of Dst to Value, or to Word if Dst is I32.
	Fill Kind = iota + 1
	// FillKV sets Lanes of the keys and values at Count positions from Pos to
	// Value. Lanes count across heads. In a quantised page Value goes to every
	// scale or step that covers those lanes at those positions. It ignores
	// KV.Open: fill an open page as an f16 page.
	FillKV
	// Embed copies to each row of Dst the row of the matrix Arg that Src (I32,
	// one column) names. An id outside Arg is an access out of bounds.
	Embed
	// Norm is RMS normalisation: Dst = Src / sqrt(mean(Src²) + Eps) × Arg, for
	// each row, where Arg is one row. Dst may be Src.
	Norm
	// MatMul is Dst = Src × Argᵀ for the matrix Arg, plus Addend if present,
	// added last, exactly as Add would. Addend may be Dst, or one row for all.
	// For a matrix that is not F32 the device may round or quantise Src.
	MatMul
	// Add is Dst = Src + Addend. Addend may be one row, and Dst either operand.
	Add
	// SwiGLU is Dst = silu(Src) × Arg, lane by lane. Dst may be Src.
	SwiGLU
	// Rope rotates each head of each row of Dst in place. Arg has a row for
	// each: a head's width of cos, sin, cos, sin and so on. Pair i is lanes 2i
	// and 2i+1 of the head or, with Halves, lane i of each half.
	Rope
	// Store writes the keys Src and the values Arg to KV, from position Pos.
	Store
	// Attention is causal, grouped-query, scaled by 1/sqrt(KV.HeadDim): the
	// queries in row r of Src attend to positions 0 to Pos+r of KV, into Dst.
	// If Sliding is not 0, they attend to only that many of the last of those.
	Attention
	// Scan writes a verdict on each row of Src to Dst (I32, one column): Word
	// if the row is clean, and -Word if it has a NaN, a +Inf or no finite lane.
	Scan
	// Argmax writes to Dst (I32, one column) the first lane of each row of Src
	// that holds its greatest value, ignoring NaN. Where no lane is above -Inf
	// it writes [Sentinel].
	Argmax
	// Feed copies the pick Src to the id Dst, so that the next token needs no
	// trip to the host. It writes 0 instead if the pick is outside Lanes or the
	// verdict Arg is -Word. Each view is one I32.
	Feed
	// Receipt writes Word to Dst, one I32.
	Receipt

	// A device may lack the kinds from here on, which only some architectures
	// use. One that has them also heeds [Op.Sliding].

	// Scale is Dst = Src × Value. Dst may be Src.
	Scale
	// GeGLU is [SwiGLU] with the tanh form of gelu in place of silu.
	GeGLU
	// Route writes to each row of Dst (I32) the lanes of that row of Src, a
	// router's logits, that hold its greatest values: greatest first, and of
	// equals the first. For a row with a NaN or Inf it writes [Sentinel] to all.
	Route
	// Experts is [MatMul] by chosen matrices of the stack Arg. A row of Addend
	// (I32) has k choices, and a row of Dst k parts: part i is that row of Src
	// times matrix Addend[i]. If Src is k times as wide as Arg, it has parts
	// too. A part whose choice is outside the stack is left as it is.
	Experts
	// Combine sets each row of Dst to a weighted sum, in order, of the k parts of
	// that row of Src. The weight of part i is lane Addend[i] (I32) of the softmax
	// of that row of Arg, which with Renormalise is over the chosen lanes alone.
	// A choice outside Arg makes the row NaN.
	Combine
	// LoadExpert copies Data to matrix Pos of the stack Dst, a whole [RoleExpert]
	// buffer, and writes Word to Arg, one I32, to show that it did. Data must
	// stay as [BufferSpec.Data] must.
	LoadExpert
	// Xor is Dst = Src with the bits of Word inverted in each lane. Both are I32,
	// Dst may be Src, and either may be a view of a KV page. With no Word, it copies.
	Xor
)

var kindNames = [...]string{
	Fill: "fill", FillKV: "fill-kv", Embed: "embed", Norm: "norm", MatMul: "matmul",
	Add: "add", SwiGLU: "swiglu", Rope: "rope", Store: "store", Attention: "attention",
	Scan: "scan", Argmax: "argmax", Feed: "feed", Receipt: "receipt",
	Scale: "scale", GeGLU: "geglu", Route: "route", Experts: "experts", Combine: "combine",
	LoadExpert: "load-expert", Xor: "xor",
}

// Kinds lists every kind of op.
func Kinds() []Kind {
	var kinds []Kind
	for k := Fill; int(k) < len(kindNames); k++ {
		kinds = append(kinds, k)
	}
	return kinds
}

// String is the kernel's name in lower case.
func (k Kind) String() string {
	if k < Fill || int(k) >= len(kindNames) {
		return "unknown"
	}
	return kindNames[k]
}

// An Op is one dispatch, as data. Its [Kind] says which fields count. It writes
// to Dst or, for [Store] and [FillKV], to KV, and to nothing else but the
// Arg of a [LoadExpert].
type Op struct {
	Kind Kind
	// Layer is the transformer layer, or [NoLayer].
	Layer int
	// Row is the row of the command buffer's [Label] that the op's first row
	// belongs to. Like Layer, it changes no result.
	Row int

	Dst, Src, Arg, Addend View

	KV         KV
	Pos, Count int

	Lanes  Range
	Value  float32
	Word   int32
	Eps    float32
	Halves bool

	Sliding     int
	Renormalise bool
	Data        []byte
}

// Views lists the op's operands, absent ones included.
func (op *Op) Views() [4]*View { return [4]*View{&op.Dst, &op.Src, &op.Arg, &op.Addend} }

// FirstVisible is the first position that a row of an [Attention] attends to.
func (op *Op) FirstVisible(row int) int {
	if op.Sliding == 0 {
		return 0
	}
	return max(0, op.Pos+row+1-op.Sliding)
}

// PageRange is the part of KV.Pages that the op binds.
func (op *Op) PageRange() Range {
	pagesTo := func(rows int) int { return (op.Pos + rows + PagePositions - 1) / PagePositions }
	switch op.Kind {
	case FillKV:
		return Range{op.Pos / PagePositions, pagesTo(op.Count)}
	case Store:
		return Range{op.Pos / PagePositions, pagesTo(op.Src.Rows)}
	case Attention:
		return Range{op.FirstVisible(0) / PagePositions, pagesTo(op.Src.Rows)}
	default:
		return Range{}
	}
}
