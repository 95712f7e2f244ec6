package model_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/sputter/sputter/engine/internal/builtin"
	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/engine/internal/model"
)

// An edit makes a file that is good GGUF, but no model that sputter can run.
type edit struct {
	key       string
	value     any
	drop, add string // tensors
}

func (e edit) apply(t *testing.T) *gguf.File {
	source, err := gguf.Parse(builtin.GGUF())
	if err != nil {
		t.Fatal(err)
	}
	entries := slices.DeleteFunc(slices.Clone(source.Entries()), func(entry gguf.Entry) bool { return entry.Key == e.key })
	if e.value != nil {
		entries = append(entries, gguf.Entry{Key: e.key, Value: e.value})
	}
	tensors := slices.DeleteFunc(slices.Clone(source.Tensors()), func(tensor gguf.Tensor) bool { return tensor.Name == e.drop })
	if e.add != "" {
		tensors = append(tensors, gguf.Tensor{Name: e.add, Dims: []int{8}, Data: make([]byte, 32)})
	}
	var data bytes.Buffer
	if err := gguf.Write(&data, entries, tensors); err != nil {
		t.Fatal(err)
	}
	edited, err := gguf.Parse(data.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return edited
}

func TestReadNamesWhatItCannotRun(t *testing.T) {
	for want, e := range map[string]edit{
		`architecture "mamba" is not supported`:    {key: "general.architecture", value: "mamba"},
		"llama.embedding_length":                   {key: "llama.embedding_length"},
		"head_count is 0":                          {key: "llama.attention.head_count", value: uint32(0)},
		"cannot share 3 key-value heads":           {key: "llama.attention.head_count_kv", value: uint32(3)},
		"block_count is 2000000000":                {key: "llama.block_count", value: uint32(2e9)},
		"the metadata calls for":                   {key: "llama.feed_forward_length", value: uint32(2e9)},
		"8 experts":                                {key: "llama.expert_count", value: uint32(8)},
		"RoPE over 8 lanes":                        {key: "llama.rope.dimension_count", value: uint32(8)},
		`RoPE scaling "longrope"`:                  {key: "llama.rope.scaling.type", value: "longrope"},
		"final_logit_softcapping is 2, and only 0": {key: "llama.final_logit_softcapping", value: float32(2)},
		"causal is false, and only true":           {key: "llama.attention.causal", value: false},
		"blk.2.ffn_up.weight is missing":           {drop: "blk.2.ffn_up.weight"},
		"blk.0.attn_q_norm.weight is no part":      {add: "blk.0.attn_q_norm.weight"},
		"which is no RoPE scale":                   {add: "rope_freqs.weight"},
	} {
		if _, err := model.Read("edited", e.apply(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error is %v, want one with %q", err, want)
		}
	}
}

func TestReadRefusesAFileWhoseTailIsZeros(t *testing.T) {
	for _, name := range []string{"builtin", "builtin-moe"} {
		for _, zeros := range []int{512, 5_000, 70_000, 400_000} {
			data := slices.Clone(builtin.Named(name))
			clear(data[len(data)-zeros:])
			source, err := gguf.Parse(data)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := model.Read(name, source); err == nil || !strings.Contains(err.Error(), "ends in zeros") {
				t.Errorf("%s with %d zeros at its end: the error is %v", name, zeros, err)
			}
		}
	}
}
