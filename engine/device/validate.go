package device

import "fmt"

// Validate refuses an op whose kind is unknown, with [ErrUnsupported], or whose
// operands do not have the types and shapes that its kind needs. It does not
// look at buffers: see [Op.InBounds].
func (op *Op) Validate() error {
	if op.Kind < Fill || int(op.Kind) >= len(kindNames) {
		return fmt.Errorf("op kind %d: %w", op.Kind, ErrUnsupported)
	}
	if !op.wellShaped() || (op.Dst.Offset|op.Src.Offset|op.Arg.Offset|op.Addend.Offset)%4 != 0 {
		return fmt.Errorf("%v op: operands are misaligned or do not agree: dst %v, src %v, arg %v, addend %v, kv %v",
			op.Kind, op.Dst.Shape, op.Src.Shape, op.Arg.Shape, op.Addend.Shape, op.KV.KVLayout)
	}
	return nil
}

func (op *Op) wellShaped() bool {
	dst, src, arg := op.Dst.Shape, op.Src.Shape, op.Arg.Shape
	word := Shape{I32, 1, 1}
	kvCols := op.KV.Heads * op.KV.HeadDim
	switch op.Kind {
	case Fill:
		return (dst.is(F32) || dst.is(I32)) && op.Lanes.within(dst.Cols)
	case FillKV:
		return op.validKV() && op.Count > 0 && op.Lanes.within(kvCols)
	case Embed:
		return dst.is(F32) && src == Shape{I32, dst.Rows, 1} && arg.isMatrix(dst.Cols)
	case Norm:
		return dst.is(F32) && src == dst && arg == Shape{F32, 1, dst.Cols}
	case MatMul:
		return src.is(F32) && arg.isMatrix(src.Cols) && dst == Shape{F32, src.Rows, arg.Rows} &&
			(op.Addend.Shape == Shape{} || op.addendFits())
	case Add:
		return dst.is(F32) && src == dst && op.addendFits()
	case SwiGLU, GeGLU:
		return dst.is(F32) && src == dst && arg == dst
	case Rope:
		return dst.is(F32) && arg.is(F32) && arg.Rows == dst.Rows && arg.Cols%2 == 0 && dst.Cols%arg.Cols == 0
	case Store:
		return op.validKV() && src.is(F32) && src.Cols == kvCols && arg == src
	case Attention:
		return op.validKV() && src.is(F32) && src.Cols%kvCols == 0 && dst == src && op.Sliding >= 0
	case Scan, Argmax:
		return src.is(F32) && dst == Shape{I32, src.Rows, 1}
	case Feed:
		return dst == word && src == word && arg == word
	case Scale:
		return dst.is(F32) && src == dst
	case Xor:
		return dst.is(I32) && src == dst
	case Route:
		return src.is(F32) && dst.is(I32) && dst.Rows == src.Rows && dst.Cols <= src.Cols
	case Experts:
		k := op.choices()
		return k > 0 && dst.Cols%k == 0 && arg.isMatrix(arg.Cols) && arg.Rows%(dst.Cols/k) == 0 &&
			(src.Cols == arg.Cols || src.Cols == k*arg.Cols)
	case Combine:
		return op.choices() > 0 && src.Cols == op.choices()*dst.Cols && arg.is(F32) && arg.Rows == dst.Rows
	case LoadExpert:
		size := len(op.Data)
		return dst.Cols > 0 && dst.isMatrix(dst.Cols) && arg == word && size > 0 && size%dst.Type.RowSize(dst.Cols) == 0 &&
			dst.Size()%size == 0 && 0 <= op.Pos && op.Pos < dst.Size()/size
	default:
		return dst == word
	}
}

// choices is the number of choices in a row of Addend, or 0 unless Dst and Src
// have a row for each of its rows.
func (op *Op) choices() int {
	dst, src, chosen := op.Dst.Shape, op.Src.Shape, op.Addend.Shape
	if !dst.is(F32) || !src.is(F32) || !chosen.is(I32) || src.Rows != dst.Rows || chosen.Rows != dst.Rows {
		return 0
	}
	return chosen.Cols
}

func (s Shape) is(t Type) bool { return s.Type == t && s.Rows > 0 && s.Cols > 0 }

func (s Shape) isMatrix(cols int) bool {
	lanes, _ := s.Type.Block()
	return s.Type != I32 && lanes > 0 && s.Rows > 0 && s.Cols == cols && cols%lanes == 0
}

func (r Range) within(n int) bool { return 0 <= r.From && r.From <= r.To && r.To <= n }

func (op *Op) addendFits() bool {
	return op.Addend.Shape == op.Dst.Shape || op.Addend.Shape == Shape{F32, 1, op.Dst.Cols}
}

func (op *Op) validKV() bool {
	return op.Pos >= 0 && op.KV.Heads > 0 && op.KV.HeadDim > 0 && op.KV.HeadDim%4 == 0 && op.KV.PageSize() > 0
}

// InBounds reports whether every view of a valid op lies inside its buffer, and
// every page that it binds is there and large enough. The ids of an [Embed] are
// known only when it runs.
func (op *Op) InBounds() bool {
	for _, v := range op.Views() {
		if v.Rows > 0 && (v.Buffer == nil || v.Offset < 0 || v.Offset+v.Size() > v.Buffer.Size()) {
			return false
		}
	}
	bound := op.PageRange()
	if bound.Len() == 0 {
		return true
	}
	if !pagesFit(op.KV.Pages, bound, op.KV.KVLayout) {
		return false
	}
	if op.KV.Mode != KVKivi || op.Kind == FillKV {
		return true
	}
	open := Range{0, bound.To - op.Pos/PagePositions}
	return pagesFit(op.KV.Open, open, KVLayout{KVF16, op.KV.Heads, op.KV.HeadDim})
}

func pagesFit(pages []Buffer, bound Range, layout KVLayout) bool {
	if bound.To > len(pages) {
		return false
	}
	size := layout.PageSize()
	for _, page := range pages[bound.From:bound.To] {
		if page == nil || page.Size() < size {
			return false
		}
	}
	return true
}
