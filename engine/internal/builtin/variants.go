package builtin

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/x448/float16"

	"github.com/sputter/sputter/engine/internal/gguf"
)

// Named returns the built-in model of that name, as GGUF does, or nil if there is
// none. The others are made from the trained one, and write the same prose.
func Named(name string) []byte {
	switch name {
	case "builtin":
		return GGUF()
	case "builtin-moe":
		return mixture()
	case "builtin-sliding":
		return sliding()
	default:
		return nil
	}
}

// sliding has a window of 24 positions in its first and third layers.
var sliding = variant(func(trained *gguf.File) ([]gguf.Entry, []gguf.Tensor) {
	return append(slices.Clone(trained.Entries()),
		gguf.Entry{Key: "llama.attention.sliding_window", Value: uint32(24)},
		gguf.Entry{Key: "llama.attention.sliding_window_pattern", Value: uint32(2)},
	), trained.Tensors()
})

// The shape of the mixture. Its experts come in pairs.
const (
	pairs       = 8
	width       = 64
	feedForward = 192
	halfSize    = 2 // of an F16
)

// mixture has 16 experts a layer, and chooses 2. Each pair of experts deals the
// lanes of the trained feed-forward block out between them in its own way, and
// the router always chooses a pair. So the right experts add up to the trained
// block, and any other in the place of one does not.
var mixture = variant(func(trained *gguf.File) (entries []gguf.Entry, tensors []gguf.Tensor) {
	const name = "granitemoe"
	for _, e := range trained.Entries() {
		switch e.Key {
		case "general.architecture":
			e.Value = name
		case "llama.feed_forward_length":
			e.Value = uint32(feedForward / 2)
		}
		e.Key = strings.Replace(e.Key, "llama.", name+".", 1)
		entries = append(entries, e)
	}
	entries = append(entries,
		gguf.Entry{Key: name + ".expert_count", Value: uint32(2 * pairs)},
		gguf.Entry{Key: name + ".expert_used_count", Value: uint32(2)},
		gguf.Entry{Key: name + ".logit_scale", Value: float32(1)},
	)

	random := rand.New(rand.NewPCG(1, 1))
	var lanes []int // of the trained block, for each of each expert's
	for range pairs {
		lanes = append(lanes, random.Perm(feedForward)...)
	}
	for _, t := range trained.Tensors() {
		switch stem := strings.TrimSuffix(t.Name, ".weight"); {
		case strings.HasSuffix(stem, "ffn_gate"):
			tensors = append(tensors, router(stem, random), dealRows(stem, t, lanes))
		case strings.HasSuffix(stem, "ffn_up"):
			tensors = append(tensors, dealRows(stem, t, lanes))
		case strings.HasSuffix(stem, "ffn_down"):
			tensors = append(tensors, dealColumns(stem, t, lanes))
		default:
			tensors = append(tensors, t)
		}
	}
	return entries, tensors
})

// router has one random row for both experts of each pair.
func router(gate string, random *rand.Rand) gguf.Tensor {
	var data []byte
	for range pairs {
		for range width {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(random.Float32()-0.5))
		}
		data = append(data, data[len(data)-4*width:]...)
	}
	return gguf.Tensor{Name: gate + "_inp.weight", Type: gguf.F32, Dims: []int{width, 2 * pairs}, Data: data}
}

func dealRows(stem string, t gguf.Tensor, lanes []int) gguf.Tensor {
	var data []byte
	for _, lane := range lanes {
		data = append(data, t.Data[lane*width*halfSize:][:width*halfSize]...)
	}
	return gguf.Tensor{Name: stem + "_exps.weight", Type: gguf.F16, Dims: []int{width, feedForward / 2, 2 * pairs}, Data: data}
}

// dealColumns also doubles the weights, since each expert of a pair counts half.
func dealColumns(stem string, t gguf.Tensor, lanes []int) gguf.Tensor {
	var data []byte
	for own := range slices.Chunk(lanes, feedForward/2) {
		for row := range slices.Chunk(t.Data, feedForward*halfSize) {
			for _, lane := range own {
				weight := float16.Frombits(binary.LittleEndian.Uint16(row[lane*halfSize:])).Float32()
				data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(2*weight).Bits())
			}
		}
	}
	return gguf.Tensor{Name: stem + "_exps.weight", Type: gguf.F16, Dims: []int{feedForward / 2, width, 2 * pairs}, Data: data}
}

// variant makes a model from the trained one, the first time that it is asked for.
func variant(change func(trained *gguf.File) ([]gguf.Entry, []gguf.Tensor)) func() []byte {
	return sync.OnceValue(func() []byte {
		var file bytes.Buffer
		trained, err := gguf.Parse(GGUF())
		if err == nil {
			entries, tensors := change(trained)
			err = gguf.Write(&file, entries, tensors)
		}
		if err != nil {
			panic(err) // Its input is embedded, so a test would show this.
		}
		return align(file.Bytes())
	})
}
