package devicetest

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// needLaterOps skips the subtest on a device that lacks the ops from Scale on.
func (r *rig) needLaterOps() {
	cb, x := r.encode(), r.blank(1, 1)
	defer cb.Release()
	if err := cb.Dispatch(&device.Op{Kind: device.Scale, Dst: x, Src: x}); errors.Is(err, device.ErrUnsupported) {
		r.Skip(err)
	}
}

// choices is rows of k words.
func (r *rig) choices(k int, values ...int32) device.View {
	return r.view(device.Shape{Type: device.I32, Rows: len(values) / k, Cols: k}, values)
}

func checkRoute(r *rig) {
	const none = device.Sentinel
	r.needLaterOps()
	chosen := r.choices(3, make([]int32, 15)...)
	r.run(device.Op{Kind: device.Route, Dst: chosen, Src: r.floats(5, []float32{
		1, 5, -2, 7, 6,
		0, 0, 3, 0, 0,
		9, 8, 7, 6, nan,
		inf, 1, 2, 3, 4,
		1, 2, -inf, 3, 4,
	})})
	r.wantWords("choices", chosen, 3, 4, 1, 2, 0, 1, none, none, none, none, none, none, none, none, none)
}

func checkCombine(r *rig) {
	const rows, k, lanes = 4, 2, 5
	r.needLaterOps()
	chosen := []int32{4, 0, 1, 3, 2, device.Sentinel, -1, 0}
	for _, renormalise := range []bool{false, true} {
		for _, cols := range widths {
			parts, logits, dst := r.noise(rows*k*cols), r.noise(rows*lanes), r.floats(cols, r.noise(rows*cols))
			r.run(device.Op{
				Kind: device.Combine, Dst: dst, Src: r.floats(k*cols, parts), Arg: r.floats(lanes, logits),
				Addend: r.choices(k, chosen...), Renormalise: renormalise,
			})
			want := make([]float64, 2*cols)
			for row := range 2 {
				total := 0.0
				for lane, x := range logits[row*lanes:][:lanes] {
					if !renormalise || slices.Contains(chosen[row*k:][:k], int32(lane)) {
						total += math.Exp(float64(x))
					}
				}
				for i, x := range parts[row*k*cols:][:k*cols] {
					want[row*cols+i%cols] += float64(x) * math.Exp(float64(logits[row*lanes+int(chosen[row*k+i/cols])])) / total
				}
			}
			what, got := fmt.Sprintf("width %d, renormalised %t", cols, renormalise), r.readFloats(dst)
			r.wantNear(what, got, want, rowTolerance)
			r.wantPoisoned(what, got, func(lane int) bool { return lane >= len(want) })
		}
	}
}

// checkExperts holds a stack to MatMul, and slots to the stack.
func checkExperts(r *rig, t device.Type) {
	const experts, k, untouched = 3, 2, 7
	r.needLaterOps()
	chosen := []int32{2, 0, 0, -1, 1, 2, experts, 0, 0, 2, 0, 1, 0, device.Sentinel, 0, 2, 1, 0}
	rows := len(chosen) / k
	lanes, _ := t.Block()
	for _, shape := range []device.Shape{{Type: t, Rows: 32, Cols: max(64, lanes)}, {Type: t, Rows: 5, Cols: max(22, lanes)}} {
		whole := device.Shape{Type: t, Rows: experts * shape.Rows, Cols: shape.Cols}
		data := r.randomWeights(whole)
		spec := device.BufferSpec{Role: device.RoleExpert, Size: len(data), Matrix: whole, Stack: experts}
		slots := device.View{Buffer: r.buffer(spec), Shape: whole}
		spec.Data = data
		stack := device.View{Buffer: r.buffer(spec), Shape: whole}
		receipts, matrices := r.words(0, 0, 0), slices.Collect(slices.Chunk(data, shape.Size()))
		for i, matrix := range matrices {
			r.run(device.Op{Kind: device.LoadExpert, Dst: slots, Pos: i, Data: matrix, Arg: receipts.Slice(i, 1), Word: int32(5 + i)})
		}
		r.wantWords("the receipts", receipts, 5, 6, 7)

		for _, parts := range []int{1, k} {
			what, src := fmt.Sprintf("%v, %d parts", shape, parts), r.floats(parts*shape.Cols, r.noise(rows*parts*shape.Cols))
			multiply := func(by device.View, step int) []float32 {
				dst, choices := r.floats(k*shape.Rows, slices.Repeat([]float32{untouched}, rows*k*shape.Rows)), r.choices(k, chosen...)
				for row := 0; row < rows; row += step {
					r.run(device.Op{Kind: device.Experts, Dst: dst.Slice(row, step), Src: src.Slice(row, step), Arg: by, Addend: choices.Slice(row, step)})
				}
				return r.readFloats(dst)
			}
			want := slices.Repeat([]float64{untouched}, rows*k*shape.Rows)
			for matrix, data := range matrices {
				inputs, dst := src, r.blank(rows*parts, shape.Rows)
				inputs.Rows, inputs.Cols = rows*parts, shape.Cols
				r.run(device.Op{Kind: device.MatMul, Dst: dst, Src: inputs, Arg: r.matrix(shape, data)})
				products := r.readFloats(dst)
				for i := range want {
					if choice := i / shape.Rows; int(chosen[choice]) == matrix {
						want[i] = float64(products[choice*parts/k*shape.Rows+i%shape.Rows])
					}
				}
			}
			got := multiply(stack, rows)
			r.wantNear(what, got, want, rowTolerance)
			r.wantSameBits(what+", from slots and in threes", multiply(slots, 3), got)
		}
	}
}
