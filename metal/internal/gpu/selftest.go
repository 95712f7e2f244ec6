package gpu

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"syscall"

	"github.com/sputter/sputter/engine/device"
)

// The self-test's sizes. A row is wider than a SIMD group, so that reductions
// cross threadgroup memory.
const (
	testWidth = 64
	testWord  = 7
)

// testResults is what the self-test reads back. Row 0 is clean, and row 1 has a NaN.
type testResults struct {
	Logits   [2][2]float32
	Verdicts [2]int32
	Picks    [2]int32
	Receipt  int32
	// Lent is the sum of two numbers in memory that the GPU was lent.
	Lent float32
}

// selfTest runs two rows through a tiny forward pass. A GPU's name and family
// say little: a virtual one may compile every kernel and then write zeros, and
// a compiler may optimise NaN away. It has no deadline, because a device that
// gave up on a command buffer would still have to wait for it to close.
func selfTest(g *gpu) error {
	lent, err := syscall.Mmap(-1, 0, shareFrom, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return err
	}
	defer syscall.Munmap(lent) //nolint:errcheck // it is a whole mapping
	binary.LittleEndian.PutUint32(lent[len(lent)-wordSize:], math.Float32bits(testWord))

	t := testBench{device: g}
	defer t.release()
	results := t.buffer(device.BufferSpec{Role: device.RoleResult, Size: binary.Size(testResults{})})
	ops := t.forward(results, lent)
	if t.err != nil {
		return t.err
	}
	got, err := runOps(g, ops, results)
	if err != nil {
		return err
	}
	g.lends = got.Lent == testWord // if not, weights are copied

	near := func(x, want float32) bool { return math.Abs(float64(x-want)) < 0.01 }
	switch {
	case got.Receipt != testWord:
		return fmt.Errorf("the receipt is %d, not %d", got.Receipt, testWord)
	case !near(got.Logits[0][0], -testWidth) || !near(got.Logits[0][1], 2*testWidth):
		return fmt.Errorf("the logits are %v, not [%d %d]", got.Logits[0], -testWidth, 2*testWidth)
	case !math.IsNaN(float64(got.Logits[1][0])):
		return fmt.Errorf("a NaN came out as %v", got.Logits[1][0])
	case got.Verdicts != [2]int32{testWord, -testWord}:
		return fmt.Errorf("the scan judged a clean row and a NaN row %v, not [%d %d]", got.Verdicts, testWord, -testWord)
	case got.Picks != [2]int32{1, device.Sentinel}:
		return fmt.Errorf("the picks are %v, not [1 %d]", got.Picks, device.Sentinel)
	}
	return nil
}

// A testBench keeps the self-test's buffers, and the first failure to make one.
type testBench struct {
	device  device.Device
	buffers []device.Buffer
	err     error
}

func (t *testBench) buffer(spec device.BufferSpec) device.Buffer {
	if t.err != nil {
		return nil
	}
	var b device.Buffer
	if b, t.err = t.device.NewBuffer(spec); t.err == nil {
		t.buffers = append(t.buffers, b)
	}
	return b
}

func (t *testBench) rows(n int) device.View {
	shape := device.Shape{Type: device.F32, Rows: n, Cols: testWidth}
	return device.View{Buffer: t.buffer(device.BufferSpec{Role: device.RoleScratch, Size: shape.Size()}), Shape: shape}
}

func (t *testBench) release() {
	for _, b := range t.buffers {
		b.Release()
	}
}

// forward norms rows of 3 to rows of 1, attends over them through a page
// table, and multiplies by a row of -1 and a row of 2. It also adds the first
// and last numbers of lent.
func (t *testBench) forward(results device.Buffer, lent []byte) []device.Op {
	x, values, gain, attended, matrix := t.rows(2), t.rows(2), t.rows(1), t.rows(2), t.rows(2)
	kv := device.KV{KVLayout: device.KVLayout{Mode: device.KVF16, Heads: 1, HeadDim: testWidth}}
	kv.Pages = []device.Buffer{t.buffer(device.BufferSpec{Role: device.RoleKV, Size: kv.PageSize()})}

	next := 0
	field := func(typ device.Type, rows, cols int) device.View {
		v := device.View{Buffer: results, Offset: next, Shape: device.Shape{Type: typ, Rows: rows, Cols: cols}}
		next += v.Size()
		return v
	}
	logits, verdicts, picks, receipt := field(device.F32, 2, 2), field(device.I32, 2, 1), field(device.I32, 2, 1), field(device.I32, 1, 1)
	sum := field(device.F32, 1, 1)
	first := device.View{Shape: sum.Shape}
	first.Buffer = t.buffer(device.BufferSpec{Role: device.RoleWeights, Size: len(lent), Data: lent, Mapped: true})

	all := device.Range{To: testWidth}
	return []device.Op{
		{Kind: device.Fill, Dst: gain, Lanes: all, Value: 1},
		{Kind: device.Fill, Dst: matrix.Slice(0, 1), Lanes: all, Value: -1},
		{Kind: device.Fill, Dst: matrix.Slice(1, 1), Lanes: all, Value: 2},
		{Kind: device.Fill, Dst: x, Lanes: all, Value: 3},
		{Kind: device.Fill, Dst: x.Slice(1, 1), Lanes: device.Range{From: testWidth - 1, To: testWidth}, Value: float32(math.NaN())},
		{Kind: device.Norm, Dst: values, Src: x, Arg: gain},
		{Kind: device.Norm, Dst: x, Src: x, Arg: gain},
		{Kind: device.Store, Src: x, Arg: values, KV: kv},
		{Kind: device.Attention, Dst: attended, Src: x, KV: kv},
		{Kind: device.MatMul, Dst: logits, Src: attended, Arg: matrix},
		{Kind: device.Scan, Dst: verdicts, Src: logits, Word: testWord},
		{Kind: device.Argmax, Dst: picks, Src: logits},
		{Kind: device.Add, Dst: sum, Src: first, Addend: first.Slice(len(lent)/wordSize-1, 1)},
		{Kind: device.Receipt, Dst: receipt, Word: testWord},
	}
}

func runOps(d device.Device, ops []device.Op, results device.Buffer) (got testResults, err error) {
	cb, err := d.NewCommandBuffer(device.Label{Phase: device.PhaseLoad, Path: device.PathStep})
	if err != nil {
		return got, err
	}
	defer cb.Release()
	for i := range ops {
		if err := cb.Dispatch(&ops[i]); err != nil {
			return got, err
		}
	}
	cb.Commit()
	if err := device.Await(context.Background(), cb); err != nil {
		return got, err
	}
	raw := make([]byte, results.Size())
	if err := results.Read(0, raw); err != nil {
		return got, err
	}
	_, err = binary.Decode(raw, binary.LittleEndian, &got)
	return got, err
}
