package arch

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sputter/sputter/engine/device"
)

// A Role is what the forward pass does with a tensor.
type Role int

// The roles. Those from AttentionNorm on are a layer's, in the order of their use.
const (
	Embedding Role = iota
	OutputNorm
	Output

	AttentionNorm
	Query
	Key
	Value
	QueryNorm
	KeyNorm
	AttentionOutput
	AfterAttentionNorm
	FeedNorm
	Gate
	Up
	Down
	Router
	GateExperts
	UpExperts
	DownExperts
	AfterFeedNorm

	// Roles is how many there are.
	Roles
)

// describe is a role's name in GGUF, and its shape with the length of a row last.
func (s *Spec) describe(role Role) (name string, shape []int) {
	queries, keys := s.Heads*s.HeadDim, s.KVHeads*s.HeadDim
	d := [Roles]struct {
		name  string
		shape []int
	}{
		Embedding:          {"token_embd", []int{s.Vocabulary, s.Width}},
		OutputNorm:         {"output_norm", []int{s.Width}},
		Output:             {"output", []int{s.Vocabulary, s.Width}},
		AttentionNorm:      {"attn_norm", []int{s.Width}},
		Query:              {"attn_q", []int{queries, s.Width}},
		Key:                {"attn_k", []int{keys, s.Width}},
		Value:              {"attn_v", []int{keys, s.Width}},
		QueryNorm:          {"attn_q_norm", []int{s.HeadDim}},
		KeyNorm:            {"attn_k_norm", []int{s.HeadDim}},
		AttentionOutput:    {"attn_output", []int{s.Width, queries}},
		AfterAttentionNorm: {"post_attention_norm", []int{s.Width}},
		FeedNorm:           {"ffn_norm", []int{s.Width}},
		Gate:               {"ffn_gate", []int{s.FeedForward, s.Width}},
		Up:                 {"ffn_up", []int{s.FeedForward, s.Width}},
		Down:               {"ffn_down", []int{s.Width, s.FeedForward}},
		Router:             {"ffn_gate_inp", []int{s.Experts, s.Width}},
		GateExperts:        {"ffn_gate_exps", []int{s.Experts, s.ExpertWidth, s.Width}},
		UpExperts:          {"ffn_up_exps", []int{s.Experts, s.ExpertWidth, s.Width}},
		DownExperts:        {"ffn_down_exps", []int{s.Experts, s.Width, s.ExpertWidth}},
		AfterFeedNorm:      {"post_ffw_norm", []int{s.Width}},
	}[role]
	return d.name, d.shape
}

// A Table gives the names that each of an architecture's tensors may have in a
// checkpoint, without the "model.layers.N." of a layer's. In the name of a stack
// of experts, * stands for each expert's number. A name that both GateExperts and
// UpExperts have holds the rows of each expert's gate and then those of its up.
type Table map[Role][]string

// with is t with some entries added or replaced.
func (t Table) with(changes Table) Table {
	merged := maps.Clone(t)
	maps.Copy(merged, changes)
	return merged
}

// A Tensor is one that a model has, or may have.
type Tensor struct {
	// Name is its name in GGUF, and Sources those that it may have in a checkpoint.
	Name    string
	Sources []string
	// Shape has the length of a row last.
	Shape []int

	Role  Role
	Layer int
	Bias  bool
	// Optional means that a GGUF file may lack it, and Unconfigured that a
	// checkpoint with this config.json does.
	Optional, Unconfigured bool
}

// IsGain reports whether the tensor is that of a norm.
func (t *Tensor) IsGain() bool { return len(t.Shape) == 1 && !t.Bias }

// IsStack reports whether the tensor has a matrix for each expert.
func (t *Tensor) IsStack() bool { return len(t.Shape) == 3 }

// Tensors yields the model's tensors, each matrix followed by its bias.
func (s *Spec) Tensors() iter.Seq[Tensor] {
	return func(yield func(Tensor) bool) {
		for layer := device.NoLayer; layer < s.Layers; layer++ {
			for role := range Roles {
				if !s.has(layer, role) {
					continue
				}
				t := s.tensor(layer, role)
				if !yield(t) || len(t.Shape) == 2 && role != Embedding && !yield(s.biasOf(t)) {
					return
				}
			}
		}
	}
}

func (s *Spec) has(layer int, role Role) bool {
	if s.Table[role] == nil || (role < AttentionNorm) != (layer == device.NoLayer) {
		return false
	}
	switch role {
	case Gate, Up, Down:
		return !s.Mixes[layer]
	case Router, GateExperts, UpExperts, DownExperts:
		return s.Mixes[layer]
	default:
		return true
	}
}

func (s *Spec) tensor(layer int, role Role) Tensor {
	name, shape := s.describe(role)
	t := Tensor{Name: name + ".weight", Shape: shape, Role: role, Layer: layer, Sources: slices.Clone(s.Table[role])}
	t.Optional, t.Unconfigured = role == Output, role == Output && s.Tied
	if layer != device.NoLayer {
		t.Name = fmt.Sprintf("blk.%d.%s", layer, t.Name)
		for i, source := range t.Sources {
			t.Sources[i] = fmt.Sprintf("model.layers.%d.%s", layer, source)
		}
	}
	return t
}

func (s *Spec) biasOf(matrix Tensor) Tensor {
	rename := func(name string) string { return strings.TrimSuffix(name, "weight") + "bias" }
	t := Tensor{Name: rename(matrix.Name), Shape: matrix.Shape[:1], Role: matrix.Role, Layer: matrix.Layer, Bias: true}
	t.Optional = !slices.Contains(s.Biased, t.Role)
	t.Unconfigured = t.Optional && !slices.Contains(s.biases, t.Role)
	for _, source := range matrix.Sources {
		t.Sources = append(t.Sources, rename(source))
	}
	return t
}

// RopeDivisors is the tensor that holds [Rope.Divisors] in GGUF.
const RopeDivisors = "rope_freqs.weight"
