package device_test

import (
	"errors"
	"testing"

	"github.com/sputter/sputter/engine/device"
)

func view(t device.Type, rows, cols int) device.View {
	return device.View{Shape: device.Shape{Type: t, Rows: rows, Cols: cols}}
}

// validOps has an op of each kind.
func validOps() map[device.Kind]device.Op {
	x, ids, word := view(device.F32, 2, 32), view(device.I32, 2, 1), view(device.I32, 1, 1)
	kv := device.KV{KVLayout: device.KVLayout{Mode: device.KVF16, Heads: 2, HeadDim: 16}}
	return map[device.Kind]device.Op{
		device.Fill:       {Dst: x, Lanes: device.Range{To: 32}},
		device.FillKV:     {KV: kv, Count: 1, Lanes: device.Range{To: 32}},
		device.Embed:      {Dst: x, Src: ids, Arg: view(device.Q4_0, 9, 32)},
		device.Norm:       {Dst: x, Src: x, Arg: x.Slice(0, 1)},
		device.MatMul:     {Dst: x, Src: x, Arg: view(device.Q8_0, 32, 32), Addend: x.Slice(0, 1)},
		device.Add:        {Dst: x, Src: x, Addend: x},
		device.SwiGLU:     {Dst: x, Src: x, Arg: x},
		device.Rope:       {Dst: x, Arg: view(device.F32, 2, 16)},
		device.Store:      {Src: x, Arg: x, KV: kv},
		device.Attention:  {Dst: x, Src: x, KV: kv},
		device.Scan:       {Dst: ids, Src: x},
		device.Argmax:     {Dst: ids, Src: x},
		device.Feed:       {Dst: word, Src: word, Arg: word},
		device.Receipt:    {Dst: word},
		device.Scale:      {Dst: x, Src: x},
		device.Xor:        {Dst: ids, Src: ids},
		device.GeGLU:      {Dst: x, Src: x, Arg: x},
		device.Route:      {Dst: ids, Src: x},
		device.Experts:    {Dst: x, Src: x, Arg: view(device.Q8_0, 96, 32), Addend: ids},
		device.Combine:    {Dst: x, Src: x, Arg: x, Addend: ids},
		device.LoadExpert: {Dst: view(device.Q8_0, 96, 32), Arg: word, Data: make([]byte, 32*34)},
	}
}

func TestValidateRefusesAnyOperandThatDoesNotFit(t *testing.T) {
	damages := map[string]func(*device.View){
		"an unknown type": func(v *device.View) { v.Type = 99 },
		"negative rows":   func(v *device.View) { v.Rows = -1 },
		"no columns":      func(v *device.View) { v.Cols = 0 },
		"an odd offset":   func(v *device.View) { v.Offset = 2 },
	}
	for _, kind := range device.Kinds() {
		op := validOps()[kind]
		op.Kind = kind
		if err := op.Validate(); err != nil {
			t.Error(err)
		}
		for i, operand := range op.Views() {
			for name, damage := range damages {
				damaged := op
				damage(damaged.Views()[i])
				if operand.Rows > 0 && damaged.Validate() == nil {
					t.Errorf("%v accepts operand %d with %s", kind, i, name)
				}
			}
		}
	}
	for _, kind := range []device.Kind{0, device.Kind(len(device.Kinds()) + 1)} {
		if err := (&device.Op{Kind: kind}).Validate(); !errors.Is(err, device.ErrUnsupported) {
			t.Errorf("kind %d: got %v, want ErrUnsupported", kind, err)
		}
	}
}

func TestPageRange(t *testing.T) {
	rows := view(device.F32, 2, 32)
	for _, c := range []struct {
		op   device.Op
		want device.Range
	}{
		{device.Op{Kind: device.Store, Src: rows, Pos: 62}, device.Range{From: 1, To: 2}},
		{device.Op{Kind: device.Store, Src: rows, Pos: 63}, device.Range{From: 1, To: 3}},
		{device.Op{Kind: device.Attention, Src: rows, Pos: 63}, device.Range{To: 3}},
		{device.Op{Kind: device.FillKV, Pos: 32, Count: 33}, device.Range{From: 1, To: 3}},
		{device.Op{Kind: device.Add, Src: rows, Pos: 63}, device.Range{}},
	} {
		if got := c.op.PageRange(); got != c.want {
			t.Errorf("%v at %d binds pages %v, want %v", c.op.Kind, c.op.Pos, got, c.want)
		}
	}
}
