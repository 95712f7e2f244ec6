package arch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sputter/sputter/engine/internal/gguf"
)

// FromGGUF is the model that a file's metadata describes, but for the size of
// its vocabulary and [Rope.Divisors], which lie elsewhere in the file.
func FromGGUF(file *gguf.File) (*Spec, error) {
	name, err := file.String("general.architecture")
	if err != nil {
		return nil, err
	}
	s := &Spec{}
	if s.Architecture, err = Named(name); err != nil {
		return nil, err
	}
	m := &metadata{file: file, prefix: name + "."}
	if m.readSizes(s); m.err != nil {
		return nil, m.err
	}
	s.plain()
	if s.Imply != nil {
		s.Imply(s)
	}
	for _, scale := range s.scales() {
		*scale.value = cmp.Or(m.number(scale.key), *scale.value)
	}
	m.readRope(s)
	m.readSliding(s)
	m.readMixture(s)
	only(m, file.Bool, "attention.causal", true)
	only(m, file.Float, "attn_logit_softcapping", 0)
	only(m, file.Float, "final_logit_softcapping", 0)
	if m.err != nil {
		return nil, m.err
	}
	return s, s.settle()
}

// A scale is a number whose key in GGUF may be missing or 0.
type scale struct {
	key   string
	value *float64
}

func (s *Spec) scales() []scale {
	return []scale{
		{"embedding_scale", &s.EmbeddingScale}, {"attention.scale", &s.AttentionScale},
		{"residual_scale", &s.ResidualScale}, {"logit_scale", &s.LogitDivisor},
		{"rope.freq_base_swa", &s.SlidingBase},
	}
}

// metadata reads an architecture's keys and keeps the first error. After an
// error it returns 1, so that arithmetic on the results stays safe.
type metadata struct {
	file   *gguf.File
	prefix string
	err    error
}

func (m *metadata) readSizes(s *Spec) {
	s.Layers, s.Width = m.size("block_count"), m.size("embedding_length")
	s.FeedForward, s.TrainedWindow = m.size("feed_forward_length"), m.size("context_length")
	s.Heads = m.size("attention.head_count")
	s.KVHeads = m.sizeOr("attention.head_count_kv", s.Heads)
	s.HeadDim = m.sizeOr("attention.key_length", s.Width/s.Heads)
	s.Eps = required(m, m.file.Float, "attention.layer_norm_rms_epsilon")
	valueDim, ropeDim := m.sizeOr("attention.value_length", s.HeadDim), m.sizeOr("rope.dimension_count", s.HeadDim)
	if tensors := len(m.file.Tensors()); s.Layers > tensors {
		m.fail("%sblock_count is %d, but the file has only %d tensors", m.prefix, s.Layers, tensors)
	}
	if valueDim != s.HeadDim || ropeDim != s.HeadDim {
		m.fail("heads with keys of %d, values of %d and RoPE over %d lanes are not supported: they must be equal", s.HeadDim, valueDim, ropeDim)
	}
}

func (m *metadata) readRope(s *Spec) {
	r := &s.Rope
	r.Base, r.Magnitude = cmp.Or(m.number("rope.freq_base"), 10000), cmp.Or(m.number("rope.scaling.attn_factor"), 1)
	r.Factor = cmp.Or(m.number("rope.scaling.factor"), m.number("rope.scale_linear"), 1)
	switch kind := optional(m, m.file.String, "rope.scaling.type", "linear"); kind {
	case "linear":
	case "none":
		r.Factor = 1
	case "yarn":
		r.OriginalWindow = m.sizeOr("rope.scaling.original_context_length", s.TrainedWindow)
		r.BetaFast = cmp.Or(m.number("rope.scaling.yarn_beta_fast"), betaFast)
		r.BetaSlow = cmp.Or(m.number("rope.scaling.yarn_beta_slow"), betaSlow)
		r.Magnitude *= cmp.Or(m.number("rope.scaling.yarn_attn_factor"), yarnMagnitude(r.Factor, 1))
		only(m, m.file.Float, "rope.scaling.yarn_ext_factor", 1)
		only(m, m.file.Float, "rope.scaling.yarn_log_multiplier", 0)
	default:
		m.fail("RoPE scaling %q is not supported, only linear and yarn", kind)
	}
}

// slidingPattern holds a period for [Spec.allButEvery], or a flag for each layer.
const slidingPattern = "attention.sliding_window_pattern"

func (m *metadata) readSliding(s *Spec) {
	s.Sliding = bounded(m, m.file.Int, "attention.sliding_window")
	switch flags, err := m.file.Bools(m.prefix + slidingPattern); {
	case errors.Is(err, gguf.ErrMissing):
	case err != nil:
		s.Slides = s.allButEvery(bounded(m, m.file.Int, slidingPattern))
	case len(flags) != s.Layers:
		m.fail("%s%s has %d entries for %d layers", m.prefix, slidingPattern, len(flags), s.Layers)
	default:
		s.Slides = flags
	}
}

func (m *metadata) readMixture(s *Spec) {
	if s.Experts = bounded(m, m.file.Int, "expert_count"); s.Experts == 0 {
		return
	}
	if s.Table[Router] == nil {
		m.fail("a mixture of %d experts is not supported in the %s architecture", s.Experts, s.Name)
	}
	s.Chosen, s.ExpertWidth = m.size("expert_used_count"), m.sizeOr("expert_feed_forward_length", s.FeedForward)
	s.Renormalise = optional(m, m.file.Bool, "expert_weights_norm", true)
	only(m, m.file.Float, "expert_weights_scale", 1)
	s.Mixes = s.layersWhere(func(i int) bool {
		_, dense := m.file.Tensor(s.tensor(i, Gate).Name)
		return !dense
	})
}

func (m *metadata) fail(format string, args ...any) {
	if m.err == nil {
		m.err = fmt.Errorf(format, args...)
	}
}

func (m *metadata) size(key string) int { return required(m, m.file.Int, key) }

func (m *metadata) sizeOr(key string, fallback int) int {
	if _, err := m.file.Int(m.prefix + key); errors.Is(err, gguf.ErrMissing) && fallback > 0 {
		return fallback
	}
	return m.size(key)
}

func (m *metadata) number(key string) float64 { return bounded(m, m.file.Float, key) }

func optional[T any](m *metadata, get func(string) (T, error), key string, fallback T) T {
	value, err := gguf.Optional(get, m.prefix+key, fallback)
	m.err = cmp.Or(m.err, err)
	return value
}

// bounded is a number that is not negative, and 0 if the key is missing.
func bounded[T int | float64](m *metadata, get func(string) (T, error), key string) T {
	value := optional(m, get, key, 0)
	if value < 0 || value > math.MaxInt32 || math.IsNaN(float64(value)) {
		m.fail("%s%s is %v, which is out of range", m.prefix, key, value)
	}
	if m.err != nil {
		return 1
	}
	return value
}

// required is a positive number that must be present.
func required[T int | float64](m *metadata, get func(string) (T, error), key string) T {
	value, err := get(m.prefix + key)
	if m.err = cmp.Or(m.err, err); value == 0 {
		m.fail("%s%s is 0, which is out of range", m.prefix, key)
	}
	return bounded(m, get, key)
}

// only refuses any other value of a key that changes the forward pass in
// llama.cpp. To ignore it would give wrong text and no error.
func only[T comparable](m *metadata, get func(string) (T, error), key string, supported T) {
	if value := optional(m, get, key, supported); value != supported {
		m.fail("%s%s is %v, and only %v is supported", m.prefix, key, value, supported)
	}
}

// Entries is the metadata that FromGGUF reads the spec back from.
func (s *Spec) Entries() []gguf.Entry {
	entries := []gguf.Entry{{Key: "general.architecture", Value: s.Name}}
	put := func(key string, value any) {
		switch v := value.(type) {
		case int:
			value = uint32(v)
		case float64:
			value = float32(v)
		}
		entries = append(entries, gguf.Entry{Key: s.Name + "." + key, Value: value})
	}
	put("block_count", s.Layers)
	put("context_length", s.TrainedWindow)
	put("embedding_length", s.Width)
	put("feed_forward_length", s.FeedForward)
	put("attention.head_count", s.Heads)
	put("attention.head_count_kv", s.KVHeads)
	put("attention.key_length", s.HeadDim)
	put("attention.value_length", s.HeadDim)
	put("attention.layer_norm_rms_epsilon", s.Eps)
	put("vocab_size", s.Vocabulary)
	for _, scale := range s.scales() {
		if *scale.value != 0 {
			put(scale.key, *scale.value)
		}
	}
	s.putRope(put)
	if s.Sliding > 0 {
		put("attention.sliding_window", s.Sliding)
		if period := slices.Index(s.Slides, false) + 1; slices.Equal(s.Slides, s.allButEvery(period)) {
			put(slidingPattern, period)
		} else {
			put(slidingPattern, s.Slides)
		}
	}
	if s.Experts > 0 {
		put("expert_count", s.Experts)
		put("expert_used_count", s.Chosen)
		put("expert_feed_forward_length", s.ExpertWidth)
		put("expert_weights_norm", s.Renormalise)
	}
	return entries
}

func (s *Spec) putRope(put func(key string, value any)) {
	r := &s.Rope
	put("rope.dimension_count", s.HeadDim)
	put("rope.freq_base", r.Base)
	switch {
	case r.OriginalWindow > 0:
		put("rope.scaling.type", "yarn")
		put("rope.scaling.factor", r.Factor)
		put("rope.scaling.original_context_length", r.OriginalWindow)
		put("rope.scaling.yarn_beta_fast", r.BetaFast)
		put("rope.scaling.yarn_beta_slow", r.BetaSlow)
		put("rope.scaling.attn_factor", r.Magnitude/yarnMagnitude(r.Factor, 1))
	case r.Factor != 1:
		put("rope.scaling.type", "linear")
		put("rope.scaling.factor", r.Factor)
	}
}
