// Package checkpointtest writes small Hugging Face checkpoints for tests.
//
// Their weights follow from a formula that engine/testdata/reference/models.py
// repeats, so transformers' results on them can be committed without the weights.
package checkpointtest

import (
	"bytes"
	"embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"

	"github.com/sputter/sputter/engine/internal/convert"
	"github.com/sputter/sputter/engine/internal/gguf"
)

//go:embed tokenizers
var tokenizers embed.FS

// Model describes a checkpoint.
type Model struct {
	Config    map[string]any `json:"config"`    // config.json.
	Tokenizer string         `json:"tokenizer"` // A file in tokenizers, without .json.
	DType     string         `json:"dtype"`     // F32, F16 or BF16, which all hold the weights exactly.
	Shards    int            `json:"shards"`    // Below 2, there is one file and no index.
	// Shapes has every tensor. If it is nil, they are those of a llama or a qwen2.
	Shapes map[string][]int `json:"shapes"`
}

// Tiny returns a llama that is quick to write, for tests that do not run it.
func Tiny() Model {
	return Model{Tokenizer: "gpt-2", DType: "BF16", Config: map[string]any{
		"model_type":              "llama",
		"num_hidden_layers":       1,
		"hidden_size":             32,
		"intermediate_size":       48,
		"num_attention_heads":     2,
		"num_key_value_heads":     1,
		"head_dim":                16,
		"vocab_size":              640,
		"max_position_embeddings": 256,
	}}
}

// Write writes the checkpoint to a temporary folder, and returns that.
func (m Model) Write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range m.Files(t) {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Files returns the checkpoint's files by name.
func (m Model) Files(t testing.TB) map[string][]byte {
	t.Helper()
	tokenizer, err := tokenizers.ReadFile("tokenizers/" + m.Tokenizer + ".json")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string][]byte{"config.json": JSON(t, m.Config), "tokenizer.json": tokenizer}
	shapes := m.shapes(t)
	names := slices.Sorted(maps.Keys(shapes))
	if m.Shards < 2 {
		files["model.safetensors"] = m.safetensors(t, names, shapes)
		return files
	}
	index := map[string]string{}
	for i := range m.Shards {
		file := fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, m.Shards)
		share := names[i*len(names)/m.Shards : (i+1)*len(names)/m.Shards]
		files[file] = m.safetensors(t, share, shapes)
		for _, name := range share {
			index[name] = file
		}
	}
	files["model.safetensors.index.json"] = JSON(t, map[string]any{"weight_map": index})
	return files
}

// JSON is value as the text of a JSON file.
func JSON(t testing.TB, value any) []byte {
	data, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (m Model) shapes(t testing.TB) map[string][]int {
	if m.Shapes != nil {
		return m.Shapes
	}
	var c struct {
		Architecture string `json:"model_type"`
		Layers       int    `json:"num_hidden_layers"`
		Width        int    `json:"hidden_size"`
		FeedForward  int    `json:"intermediate_size"`
		Heads        int    `json:"num_attention_heads"`
		KVHeads      int    `json:"num_key_value_heads"`
		HeadSize     int    `json:"head_dim"`
		Vocabulary   int    `json:"vocab_size"`
		Tied         bool   `json:"tie_word_embeddings"`
	}
	if err := json.Unmarshal(JSON(t, m.Config), &c); err != nil {
		t.Fatal(err)
	}
	q, kv := c.Heads*c.HeadSize, c.KVHeads*c.HeadSize
	layer := map[string][]int{
		"input_layernorm.weight":          {c.Width},
		"self_attn.q_proj.weight":         {q, c.Width},
		"self_attn.k_proj.weight":         {kv, c.Width},
		"self_attn.v_proj.weight":         {kv, c.Width},
		"self_attn.o_proj.weight":         {c.Width, q},
		"post_attention_layernorm.weight": {c.Width},
		"mlp.gate_proj.weight":            {c.FeedForward, c.Width},
		"mlp.up_proj.weight":              {c.FeedForward, c.Width},
		"mlp.down_proj.weight":            {c.Width, c.FeedForward},
	}
	if c.Architecture == "qwen2" {
		layer["self_attn.q_proj.bias"] = []int{q}
		layer["self_attn.k_proj.bias"] = []int{kv}
		layer["self_attn.v_proj.bias"] = []int{kv}
	}
	shapes := map[string][]int{"model.embed_tokens.weight": {c.Vocabulary, c.Width}, "model.norm.weight": {c.Width}}
	if !c.Tied {
		shapes["lm_head.weight"] = []int{c.Vocabulary, c.Width}
	}
	for i := range c.Layers {
		for name, shape := range layer {
			shapes[fmt.Sprintf("model.layers.%d.%s", i, name)] = shape
		}
	}
	return shapes
}

func (m Model) safetensors(t testing.TB, names []string, shapes map[string][]int) []byte {
	table := map[string]any{"__metadata__": map[string]string{"format": "pt"}}
	var data []byte
	for _, name := range names {
		start, count := len(data), 1
		for _, dim := range shapes[name] {
			count *= dim
		}
		for _, weight := range Weights(name, count) {
			switch m.DType {
			case "F16":
				data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(weight).Bits())
			case "BF16":
				data = binary.LittleEndian.AppendUint16(data, uint16(math.Float32bits(weight)>>16))
			default:
				data = binary.LittleEndian.AppendUint32(data, math.Float32bits(weight))
			}
		}
		table[name] = map[string]any{"dtype": m.DType, "shape": shapes[name], "data_offsets": []int{start, len(data)}}
	}
	header := JSON(t, table)
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data)
}

// Weights returns the values of the tensor of that name. Each comes from one byte
// of a hash, scaled so that a layer of width 256 keeps the size of its input.
func Weights(name string, count int) []float32 {
	seed := uint64(crc32.ChecksumIEEE([]byte(name))) << 32
	norm := strings.Contains(name, "norm")
	weights := make([]float32, count)
	for i := range weights {
		x := (seed + uint64(i)) * 0x9E3779B97F4A7C15
		x = (x ^ x>>31) * 0xBF58476D1CE4E5B9
		if b := int(x >> 56); norm {
			weights[i] = float32(64+b/2) / 128
		} else {
			weights[i] = float32(b-128) / 1024
		}
	}
	return weights
}

// GGUF returns a parsed file that has the given metadata and no tensors.
func GGUF(t testing.TB, metadata map[string]any) *gguf.File {
	t.Helper()
	var entries []gguf.Entry
	for key, value := range metadata {
		if value != nil {
			entries = append(entries, gguf.Entry{Key: key, Value: value})
		}
	}
	var data bytes.Buffer
	if err := gguf.Write(&data, entries, nil); err != nil {
		t.Fatal(err)
	}
	f, err := gguf.Parse(data.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// Convert converts a folder at its own precision, without the cache.
func Convert(t testing.TB, dir string) (*gguf.File, error) {
	model, err := convert.FromCheckpoint(convert.Folder(dir), "test")
	if err != nil {
		return nil, err
	}
	defer model.Close()
	var data bytes.Buffer
	if err := model.Write(t.Context(), &data, convert.Precision{}, nil); err != nil {
		return nil, err
	}
	return gguf.Parse(data.Bytes())
}
