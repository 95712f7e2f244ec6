package devicetest

import (
	"fmt"
	"math"
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// widths are below a vector, whole vectors, and many vectors with a tail.
var widths = []int{3, 64, 333}

// rowTolerance allows for f32 arithmetic and a fast exp.
const rowTolerance = 2e-5

// checkRowOp runs the op that build makes for a Dst and Src, on three rows of
// src: together, one row at a time, and in place. All must give the same bits.
func (r *rig) checkRowOp(src []float32, want []float64, build func(dst, src device.View, row int) device.Op) {
	r.Helper()
	const rows = 3
	cols := len(src) / rows
	in, together, singly, inPlace := r.floats(cols, src), r.blank(rows, cols), r.blank(rows, cols), r.floats(cols, src)
	ops := []device.Op{build(together, in, 0), build(inPlace, inPlace, 0)}
	for row := range rows {
		ops = append(ops, build(singly.Slice(row, 1), in.Slice(row, 1), row))
	}
	r.run(ops...)
	what, got := fmt.Sprintf("width %d", cols), r.readFloats(together)
	r.wantNear(what, got, want, rowTolerance)
	r.wantSameBits(what+", a row at a time", r.readFloats(singly), got)
	r.wantSameBits(what+", in place", r.readFloats(inPlace), got)
}

func checkFill(r *rig) {
	x, ids := r.floats(4, []float32{1, 2, 3, 4, 5, 6, 7, 8}), r.words(1, 2, 3)
	r.run(
		device.Op{Kind: device.Fill, Dst: x, Lanes: device.Range{From: 1, To: 3}, Value: -inf, Word: 9},
		device.Op{Kind: device.Fill, Dst: x, Lanes: device.Range{From: 3, To: 3}, Value: 9},
		device.Op{Kind: device.Fill, Dst: ids.Slice(1, 2), Lanes: device.Range{To: 1}, Value: 9, Word: device.Sentinel},
	)
	r.wantSameBits("f32", r.readFloats(x), []float32{1, -inf, -inf, 4, 5, -inf, -inf, 8})
	r.wantWords("i32", ids, 1, device.Sentinel, device.Sentinel)
}

func checkNorm(r *rig) {
	const eps = 0.01
	for _, cols := range widths {
		src, weight := r.noise(3*cols), r.noise(cols)
		clear(src[cols : 2*cols]) // a row that only eps keeps finite
		var want []float64
		for row := range slices.Chunk(src, cols) {
			mean := dot(row, row) / float64(cols)
			for i, x := range row {
				want = append(want, float64(x)/math.Sqrt(mean+eps)*float64(weight[i]))
			}
		}
		arg := r.floats(cols, weight)
		r.checkRowOp(src, want, func(dst, src device.View, _ int) device.Op {
			return device.Op{Kind: device.Norm, Dst: dst, Src: src, Arg: arg, Eps: eps}
		})
	}
}

func checkAdd(r *rig) {
	for _, cols := range widths {
		src, addend := r.noise(3*cols), r.noise(3*cols)
		var sums, biased []float64
		for i, x := range src {
			sums, biased = append(sums, float64(x+addend[i])), append(biased, float64(x+addend[i%cols]))
		}
		other := r.floats(cols, addend)
		r.checkRowOp(src, sums, func(dst, src device.View, row int) device.Op {
			return device.Op{Kind: device.Add, Dst: dst, Src: other.Slice(row, dst.Rows), Addend: src}
		})
		r.checkRowOp(src, biased, func(dst, src device.View, _ int) device.Op {
			return device.Op{Kind: device.Add, Dst: dst, Src: src, Addend: other.Slice(0, 1)}
		})
	}
}

func checkSwiGLU(r *rig) {
	for _, cols := range widths {
		gate, up := r.noise(3*cols), r.noise(3*cols)
		for i := range gate {
			gate[i] *= 12
		}
		copy(gate, []float32{0, 88, -88, 200, -200, 1e30, -1e30}) // round the limits of exp
		var want []float64
		for i, x := range gate {
			want = append(want, float64(x)/(1+math.Exp(-float64(x)))*float64(up[i]))
		}
		arg := r.floats(cols, up)
		r.checkRowOp(gate, want, func(dst, src device.View, row int) device.Op {
			return device.Op{Kind: device.SwiGLU, Dst: dst, Src: src, Arg: arg.Slice(row, dst.Rows)}
		})
	}
}

func checkRope(r *rig) {
	const rows, heads = 2, 3
	for _, dim := range []int{4, 16, 20, 64} {
		for _, halves := range []bool{false, true} {
			src, angles := r.noise(rows*heads*dim), r.noise(rows*dim)
			want := make([]float64, len(src))
			for head := range rows * heads {
				for pair := range dim / 2 {
					i, j := head*dim+2*pair, head*dim+2*pair+1
					if halves {
						i, j = head*dim+pair, head*dim+dim/2+pair
					}
					angle := angles[head/heads*dim+2*pair:]
					turned := complex128(complex(src[i], src[j])) * complex128(complex(angle[0], angle[1]))
					want[i], want[j] = real(turned), imag(turned)
				}
			}
			x := r.floats(heads*dim, src)
			r.run(device.Op{Kind: device.Rope, Dst: x, Arg: r.floats(dim, angles), Halves: halves})
			r.wantNear(fmt.Sprintf("heads of %d, halves %t", dim, halves), r.readFloats(x), want, rowTolerance)
		}
	}
}

func checkPicks(r *rig) {
	const clean, bad = 41, -41
	for _, cols := range []int{5, 64, 1111} {
		last, noise := cols-1, r.noise(cols)
		all := func(x float32) []float32 { return slices.Repeat([]float32{x}, cols) }
		var (
			src             []float32
			verdicts, picks []int32
		)
		add := func(row []float32, verdict int32, pick int) {
			src, verdicts, picks = append(src, row...), append(verdicts, verdict), append(picks, int32(pick))
		}
		add(with(noise, last, 2), clean, last)
		add(with(with(noise, last, 2), cols/2, 2), clean, cols/2)
		add(all(0), clean, 0)
		add(with(all(-inf), 3, -math.MaxFloat32), clean, 3)
		add(with(with(noise, 1, 2), 0, nan), bad, 1)
		add(with(with(noise, 1, 2), last, -nan), bad, 1)
		add(with(with(noise, 1, 2), cols/2, nan), bad, 1)
		add(with(noise, last, inf), bad, last)
		add(with(all(nan), 2, -5), bad, 2)
		add(all(nan), bad, device.Sentinel)
		add(all(-inf), bad, device.Sentinel)

		logits := r.floats(cols, src)
		scanned, picked := r.words(make([]int32, logits.Rows)...), r.words(make([]int32, logits.Rows)...)
		r.run(
			device.Op{Kind: device.Scan, Dst: scanned, Src: logits, Word: clean},
			device.Op{Kind: device.Argmax, Dst: picked, Src: logits},
		)
		r.wantWords(fmt.Sprintf("verdicts on %d lanes", cols), scanned, verdicts...)
		r.wantWords(fmt.Sprintf("picks of %d lanes", cols), picked, picks...)
	}
}

func checkFeed(r *rig) {
	picks := r.words(99, 7, 7, 100, -1, device.Sentinel)
	verdicts := r.words(5, 0, -5, 5, 5, 5)
	ids := r.words(1, 1, 1, 1, 1, 1)
	var ops []device.Op
	for i := range ids.Rows {
		ops = append(ops, device.Op{
			Kind: device.Feed, Dst: ids.Slice(i, 1), Src: picks.Slice(i, 1), Arg: verdicts.Slice(i, 1),
			Lanes: device.Range{To: 100}, Word: 5,
		})
	}
	r.run(ops...)
	r.wantWords("ids", ids, 99, 7, 0, 0, 0, 0)
}

func checkRowOpsKeepPoison(r *rig) {
	const rows, cols, lane = 3, 48, 48 + 21
	clean := r.noise(rows * cols)
	other := r.floats(cols, clean)
	sameLane := func(i int) bool { return i == lane }
	for _, value := range nonFinite {
		src := r.floats(cols, with(clean, lane, value))
		check := func(what string, op device.Op, depends func(int) bool) {
			r.run(op)
			r.wantPoisoned(fmt.Sprintf("%g in %s", value, what), r.readFloats(op.Dst), depends)
		}
		check("norm", device.Op{Kind: device.Norm, Dst: r.blank(rows, cols), Src: src, Arg: other.Slice(0, 1), Eps: 1e-5},
			func(i int) bool { return i/cols == lane/cols })
		check("add", device.Op{Kind: device.Add, Dst: r.blank(rows, cols), Src: src, Addend: other}, sameLane)
		check("a gate", device.Op{Kind: device.SwiGLU, Dst: r.blank(rows, cols), Src: src, Arg: other}, sameLane)
		check("an up lane", device.Op{Kind: device.SwiGLU, Dst: r.blank(rows, cols), Src: other, Arg: src}, sameLane)
		check("rope", device.Op{Kind: device.Rope, Dst: src, Arg: other}, func(i int) bool { return i/2 == lane/2 })
	}
}

func dot(x, y []float32) (sum float64) {
	for i := range x {
		sum += float64(x[i]) * float64(y[i])
	}
	return sum
}

func checkScale(r *rig) {
	r.needLaterOps()
	for _, cols := range widths {
		src := r.noise(3 * cols)
		var want []float64
		for _, x := range src {
			want = append(want, 0.22*float64(x))
		}
		r.checkRowOp(src, want, func(dst, src device.View, _ int) device.Op {
			return device.Op{Kind: device.Scale, Dst: dst, Src: src, Value: 0.22}
		})
	}
}

func checkGeGLU(r *rig) {
	r.needLaterOps()
	for _, cols := range widths {
		gate, up := r.noise(3*cols), r.noise(3*cols)
		for i := range gate {
			gate[i] *= 5
		}
		copy(gate, []float32{0, 11, -11, 200, -200, 1e30, -1e30})
		var want []float64
		for i, lane := range gate {
			x := float64(lane)
			want = append(want, x/2*(1+math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))*float64(up[i]))
		}
		arg := r.floats(cols, up)
		r.checkRowOp(gate, want, func(dst, src device.View, row int) device.Op {
			return device.Op{Kind: device.GeGLU, Dst: dst, Src: src, Arg: arg.Slice(row, dst.Rows)}
		})
		for _, bad := range nonFinite {
			x := r.floats(cols, with(gate, 1, bad))
			r.run(device.Op{Kind: device.GeGLU, Dst: x, Src: x, Arg: arg})
			r.wantPoisoned(fmt.Sprint("a gate of ", bad), r.readFloats(x), func(lane int) bool { return lane == 1 })
		}
	}
}

func checkXor(r *rig) {
	r.needLaterOps()
	x, y := r.words(0, 5, -1), r.words(9, 9, 9)
	page := y
	page.Buffer, page.Offset = r.buffer(device.BufferSpec{Role: device.RoleKV, Size: 64}), 8
	r.run(
		device.Op{Kind: device.Xor, Dst: page, Src: x},
		device.Op{Kind: device.Xor, Dst: y, Src: page, Word: math.MinInt32 + 1},
		device.Op{Kind: device.Xor, Dst: x.Slice(1, 1), Src: x.Slice(1, 1), Word: 4},
	)
	r.wantWords("through a KV page", y, math.MinInt32+1, math.MinInt32+4, math.MaxInt32-1)
	r.wantWords("in place", x, 0, 1, -1)
}
