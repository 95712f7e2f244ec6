//go:build generate

package main

import (
	"github.com/mmcloughlin/avo/operand"
)

// matMuls emits a routine for each type and each height up to those given.
func (x *x86) matMuls(quantised, unquantised int) {
	for _, p := range packings {
		for rows := 1; rows <= quantised; rows++ {
			x.panels(p, rows)
		}
	}
	for _, t := range []float{f32, f16, bf16} {
		for rows := 1; rows <= unquantised; rows++ {
			x.dots(t, rows)
		}
	}
}

// output adds the addend, if there is one, to sums, and stores them: size bytes
// from each. It moves the dst and addend arguments on to the next columns.
func (x *x86) output(sums [][]operand.Op, size int) {
	eachSum := func(name string, pointer general, do func(sum operand.Op, m memory)) {
		x.ADDQ(imm(size*len(sums[0])), x.address(name))
		stride := x.arg(name + "Stride")
		for _, row := range sums {
			for c, sum := range row {
				do(sum, at(pointer, c*size))
			}
			x.LEAQ(at(pointer, 0).Idx(stride, 4), pointer)
		}
	}
	addend := x.arg("addend")
	x.unlessNil(addend, func() {
		eachSum("addend", addend, func(sum operand.Op, m memory) { x.VADDPS(m, sum, sum) })
	})
	eachSum("dst", x.arg("dst"), func(sum operand.Op, m memory) { x.VMOVUPS(sum, m) })
}

// dots multiplies rows of f32 by four rows of weights at a time, as they lie in
// the model file.
func (x *x86) dots(t float, rows int) {
	x.begin("dots", t.name, height(rows))
	weights, quads := x.arg("weights"), x.arg("quads")
	weightStride, srcStride := x.times(x.arg("cols"), t.size), x.times(x.arg("cols"), 4)
	x.countDown(quads, 1, func() {
		sums := x.zeros(rows, 4)
		w, src := x.rows(weights, weightStride, 4), x.rows(x.arg("src"), srcStride, rows)
		ahead := x.GP64()
		x.LEAQ(at(weights, 0).Idx(weightStride, 4), weights)
		x.MOVQ(weights, ahead)
		x.countDown(x.arg("cols"), x.lanes, func() {
			in := grid(rows, 1, func(r, _ int) vector { return x.load(f32, src.row(r)) })
			for c := range 4 {
				weight := x.load(t, w.row(c))
				for r := range rows {
					x.VFMADD231PS(weight, in[r][0], sums[r][c])
				}
			}
			x.prefetch(ahead, lookahead, 4*x.lanes*t.size)
			x.advance(4*x.lanes*t.size, ahead)
			x.advance(x.lanes*t.size, w.bases...)
			x.advance(x.bytes(), src.bases...)
		})
		x.output(grid(rows, 1, func(r, _ int) operand.Op { return x.totals(sums[r]).AsX() }), 16)
	})
	x.end()
}

func (x *x86) prefetch(pointer general, offset, size int) {
	for i := 0; i < size; i += cacheLine {
		x.PREFETCHT0(at(pointer, offset+i))
	}
}

// totals sums the lanes of four vectors, into the first four lanes of one.
func (x *x86) totals(v []vector) vector {
	merge := func(low, high func(...operand.Op), a, b vector) vector {
		sum := x.vector()
		low(b, a, sum)
		high(b, a, a)
		x.VADDPS(a, sum, sum)
		return sum
	}
	first, second := merge(x.VUNPCKLPS, x.VUNPCKHPS, v[0], v[1]), merge(x.VUNPCKLPS, x.VUNPCKHPS, v[2], v[3])
	all := merge(x.VUNPCKLPD, x.VUNPCKHPD, first, second)
	x.fold(all, x.VADDPS)
	return all
}

// A panelTile is the state of a routine that multiplies quantised rows by
// panels. A panel is two vectors wide, with a lane for each row of weights.
type panelTile struct {
	*x86
	packing
	weights, ahead, src general
	nibble, tops, one   operand.Op
	// sums are on the stack if registers are short.
	sums    [][]operand.Op
	spilled bool
	// nibbles is the plane whose low nibbles were used last.
	nibbles [2]vector
	ints    [][]vector
}

func (x *x86) panels(p packing, rows int) {
	x.begin("panels", p.name, height(rows))
	t := &panelTile{x86: x, packing: p, weights: x.arg("weights"), ahead: x.arg("ahead")}
	x.ADDQ(t.weights, t.ahead)
	if p.bits < 8 {
		t.nibble = x.bits(0x0f0f0f0f)
	}
	if p.bits == 5 || p.bits == 6 {
		t.tops = x.bits(p.topMask())
	}
	if !x.wide() {
		t.one = x.bits(0x00010001)
	}
	// AVX2 has a register left for the constant that it uses most.
	if t.paired() {
		t.nibble = x.load(f32, t.nibble)
	} else if !x.wide() && p.bits == 8 {
		t.one = x.load(f32, t.one)
	}
	t.makeSums(rows)
	x.countDown(x.arg("panels"), 1, func() {
		t.clearSums()
		t.prefetchOutput()
		t.src = x.arg("src")
		x.countDown(x.arg("blocks"), 1, t.block)
		x.output(grid(rows, 2, func(r, c int) operand.Op { return t.inRegister(t.sums[r][c]) }), x.bytes())
	})
	x.end()
}

func (t *panelTile) makeSums(rows int) {
	t.ints = grid(rows, 2, func(int, int) vector { return t.vector() })
	if t.spilled = !t.wide() && rows > 1; !t.spilled {
		t.sums = grid(rows, 2, func(int, int) operand.Op { return t.vector() })
		return
	}
	frame := t.GP64()
	t.LEAQ(t.AllocLocal((2*rows+1)*t.bytes()).Offset(t.bytes()), frame)
	t.ANDQ(imm(-t.bytes()), frame)
	t.sums = grid(rows, 2, func(r, c int) operand.Op { return at(frame, (2*r+c)*t.bytes()) })
}

func (t *panelTile) clearSums() {
	zero := t.zero()
	for _, row := range t.sums {
		for _, sum := range row {
			t.VMOVUPS(zero, sum)
		}
	}
}

// prefetchOutput fetches the rows of dst while their sums are made. They are too
// far apart for the processor to foresee.
func (t *panelTile) prefetchOutput() {
	dst, stride := t.arg("dst"), t.arg("dstStride")
	for range t.sums {
		t.prefetch(dst, 0, 2*t.bytes())
		t.LEAQ(at(dst, 0).Idx(stride, 4), dst)
	}
}

func (t *panelTile) inRegister(sum operand.Op) operand.Op {
	if !t.spilled {
		return sum
	}
	return t.load(f32, sum)
}

// accumulate is sum += a × b. It may overwrite a.
func (t *panelTile) accumulate(a, b vector, sum operand.Op) {
	if !t.spilled {
		t.VFMADD231PS(a, b, sum)
		return
	}
	t.VFMADD213PS(sum, b, a)
	t.VMOVUPS(a, sum)
}

func (t *panelTile) field(row, offset int) memory { return at(t.src, row*blockSize+offset) }

func (t *panelTile) plane(index, c int) memory { return at(t.weights, (2*index+c)*t.bytes()) }

// halves loads one of the two f16 values that each row of weights has.
func (t *panelTile) halves(index, c int) vector {
	return t.load(f16, t.plane(t.packing.bits, 0).Offset((2*index+c)*t.bytes()/2))
}

func (t *panelTile) blockBytes() int { return 2 * t.lanes * t.size() }

// block adds 32 columns to the sums.
func (t *panelTile) block() {
	if t.split() {
		t.words(0, 4, blockLow, 0)
		t.words(4, 8, blockHigh, 1)
	} else {
		t.words(0, 8, blockStart, 0)
	}
	if t.affine {
		t.addMinimums()
	}
	t.advance(t.blockBytes(), t.weights)
	t.ADDQ(t.address("pace"), t.ahead)
	t.advance(len(t.sums)*blockSize, t.src)
}

// words multiplies a run of four-column words in integers, and scales the result.
func (t *panelTile) words(from, to, start, scale int) {
	// Eight products of nibbles fit in 16 bits, which saves AVX2 a step.
	short := !t.wide() && t.packing.bits == 4
	signed := !t.wide() && t.packing.bits == 8
	begun := !t.affine && !short && !signed
	if begun {
		for r, row := range t.ints {
			t.VBROADCASTSS(t.field(r, start), row[0])
			t.VMOVUPS(row[0], row[1])
		}
	}
	for turn := from; turn < to; turn++ {
		j := turn
		if t.paired() {
			j = turn/2 + turn%2*4
		}
		// Prefetches in a burst would wait for each other, and out of order they
		// would hide the stream from the processor's own prefetcher.
		lines := (t.blockBytes() + cacheLine - 1) / cacheLine
		first, end := turn*lines/8, (turn+1)*lines/8
		t.prefetch(t.ahead, first*cacheLine, (end-first)*cacheLine)
		codes := []vector{t.codes(j, 0), t.codes(j, 1)}
		if t.wide() {
			t.dotVNNI(j, codes, !begun && j == from)
		} else {
			t.dotAVX2(j, codes, !begun && j == from)
		}
	}
	scales := []vector{t.halves(scale, 0), t.halves(scale, 1)}
	for r, row := range t.ints {
		rowScale := t.splat(t.field(r, blockScale))
		for c, ints := range row {
			if short {
				t.VPMADDWD(t.one, ints, ints)
			}
			if short && !t.affine {
				t.VPADDD(t.splat(t.field(r, start)), ints, ints)
			}
			both := t.vector()
			t.VCVTDQ2PS(ints, ints)
			t.VMULPS(rowScale, scales[c], both)
			t.accumulate(ints, both, t.sums[r][c])
		}
	}
}

// paired reports whether the two words of a plane are taken in turn, from one load:
// AVX2 would else wait for loads. Sums of integers are the same in any order.
func (t *panelTile) paired() bool { return !t.wide() && t.packing.bits == 4 }

// codes unpacks word j of each row in one half of the panel to four bytes.
func (t *panelTile) codes(j, c int) vector {
	if t.packing.bits == 8 {
		return t.load(f32, t.plane(j, c))
	}
	var codes vector
	switch {
	case !t.paired():
		codes = t.load(f32, t.plane(j%4, c))
	case j < 4:
		t.nibbles[c], codes = t.load(f32, t.plane(j, c)), t.vector()
		t.VANDPS(t.nibble, t.nibbles[c], codes)
		return codes
	default:
		codes = t.nibbles[c]
	}
	if j >= 4 {
		t.VPSRLD(imm(4), codes, codes)
	}
	t.VANDPS(t.nibble, codes, codes)
	if t.packing.bits == 4 {
		return codes
	}
	plane, shift := t.top(j)
	top := t.load(f32, t.plane(plane, c))
	if shift > 0 {
		t.VPSRLD(imm(shift), top, top)
	} else if shift < 0 {
		t.VPSLLD(imm(-shift), top, top)
	}
	t.VANDPS(t.tops, top, top)
	t.VORPS(top, codes, codes)
	return codes
}

func (t *panelTile) dotVNNI(j int, codes []vector, first bool) {
	for r, row := range t.ints {
		in := t.splat(t.field(r, 4*j))
		for c, ints := range row {
			if first {
				t.VXORPS(ints, ints, ints)
			}
			t.VPDPBUSD(in, codes[c], ints)
		}
	}
}

// dotAVX2 multiplies unsigned by signed bytes. The sum of two such products
// saturates at 16 bits, so an 8-bit weight gives its sign to the activation.
func (t *panelTile) dotAVX2(j int, codes []vector, first bool) {
	unsigned := codes
	if t.packing.bits == 8 {
		unsigned = []vector{t.vector(), t.vector()}
		t.VPABSB(codes[0], unsigned[0])
		t.VPABSB(codes[1], unsigned[1])
	}
	for r, row := range t.ints {
		in := t.splat(t.field(r, 4*j))
		for c, ints := range row {
			product, signed, add := t.vector(), in, t.VPADDW
			if first {
				product = ints
			}
			if t.packing.bits == 8 {
				t.VPSIGNB(codes[c], in, product)
				signed = product
			}
			t.VPMADDUBSW(signed, unsigned[c], product)
			if t.packing.bits > 4 {
				t.VPMADDWD(t.one, product, product)
				add = t.VPADDD
			}
			if !first {
				add(product, ints, ints)
			}
		}
	}
}

// addMinimums adds each row's minimum times the sum of the activations.
func (t *panelTile) addMinimums() {
	for r, row := range t.sums {
		total := t.splat(t.field(r, blockStart))
		t.VCVTDQ2PS(total, total)
		t.VMULPS(t.splat(t.field(r, blockScale)), total, total)
		for c, sum := range row {
			t.accumulate(t.halves(1, c), total, sum)
		}
	}
}

// quantise is AVX2 only: a block is too short to gain from wider vectors.
func (x *x86) quantise() {
	x.begin("quantise")
	dst, src, stride, factor := x.arg("dst"), x.arg("src"), x.times(x.arg("stride"), blockSize), x.splatArg("factor")
	limit, order := x.load(f32, x.constant(127)), x.load(f32, x.table("unpacked", 0, 4, 1, 5, 2, 6, 3, 7))
	x.countDown(x.arg("blocks"), 1, func() {
		v := grid(1, 4, func(_, c int) vector { return x.load(f32, at(src, c*x.bytes())) })[0]
		// As integers, the magnitudes order NaN above Inf above every number.
		largest, other := x.zero(), x.vector()
		for _, lanes := range v {
			x.VANDPS(x.bits(0x7fffffff), lanes, other)
			x.VPMAXUD(other, largest, largest)
		}
		x.reduce(largest, x.VPMAXUD)
		x.VMULPS(x.constant(1.0/127), largest, other)
		x.VMOVSS(other.AsX(), at(dst, blockScale))
		x.VMAXPS(x.constant(leastScaled), largest, largest)
		x.VDIVPS(largest, limit, largest)
		for _, lanes := range v {
			x.VMULPS(largest, lanes, lanes)
			x.VCVTPS2DQ(lanes, lanes)
		}
		x.storeStarts(dst, v, factor)
		x.VPACKSSDW(v[1], v[0], v[0])
		x.VPACKSSDW(v[3], v[2], v[2])
		x.VPACKSSWB(v[2], v[0], v[0])
		x.VPERMD(v[0], order, v[0])
		x.VMOVUPS(v[0], at(dst, 0))
		x.ADDQ(stride, dst)
		x.advance(4*x.bytes(), src)
	})
	x.end()
}

// storeStarts sums the codes of each half of a block, and of both.
func (x *x86) storeStarts(dst general, codes []vector, factor vector) {
	low, high := x.vector(), x.vector()
	x.VPADDD(codes[0], codes[1], low)
	x.VPADDD(codes[2], codes[3], high)
	x.VPHADDD(high, low, low)
	x.fold(low, x.VPADDD)
	x.VPHADDD(low, low, low)
	x.VPMULLD(factor, low, low)
	x.VMOVQ(low.AsX(), at(dst, blockLow))
	x.VPHADDD(low, low, low)
	x.VMOVSS(low.AsX(), at(dst, blockStart))
}
