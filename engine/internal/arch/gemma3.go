package arch

import (
	"math"
	"strings"

	"github.com/sputter/sputter/engine/device"
)

// Gemma 3 is Qwen 3 with a norm after each block too, and mostly sliding layers.
var _ = register(&Architecture{
	Name: "gemma3", ModelTypes: []string{"gemma3", "gemma3_text"},
	Activation: device.GeGLU, Halves: true, GainOffset: 1,
	Table: qwen3.Table.with(Table{
		AfterAttentionNorm: {"post_attention_layernorm.weight"},
		FeedNorm:           {"pre_feedforward_layernorm.weight"},
		AfterFeedNorm:      {"post_feedforward_layernorm.weight"},
	}),
	Rename: func(name string) string {
		if strings.Contains(name, "vision_tower.") || strings.Contains(name, "multi_modal_projector.") {
			return ""
		}
		return strings.Replace(name, "language_model.", "", 1)
	},
	Defaults: `{
		"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
		"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072,
		"tie_word_embeddings": true, "sliding_window": 4096, "rope_theta": 1000000}`,
	Configure: func(c *Config, s *Spec) {
		c.oneOf("hidden_activation", "gelu_pytorch_tanh", "gelu_new", "gelu_fast")
		c.refuseIf(c.flag("use_bidirectional_attention"), "use_bidirectional_attention is not supported")
		for _, key := range []string{"attn_logit_softcapping", "final_logit_softcapping"} {
			c.refuseIf(c.has(key), "%s is not supported", key)
		}
		c.attentionBias(s)
		c.slide(s, c.layerTypes(s, s.allButEvery(c.sizeOr("sliding_window_pattern", 6))))
		c.refuseIf(!c.has("sliding_window"), "a sliding_window of null is not supported")
		s.SlidingBase = c.positiveOr("rope_local_base_freq", 10000)
		s.EmbeddingScale, s.AttentionScale = math.Sqrt(float64(s.Width)), 1/math.Sqrt(c.positiveOr("query_pre_attn_scalar", 256))
	},
	Imply: func(s *Spec) {
		s.Slides, s.SlidingBase, s.EmbeddingScale = s.allButEvery(6), 10000, math.Sqrt(float64(s.Width))
		const layersOf27B = 62
		if s.Layers == layersOf27B {
			s.AttentionScale = 1 / math.Sqrt(float64(s.Width/s.Heads))
		}
	},
})
