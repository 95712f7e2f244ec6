package arch

import "github.com/sputter/sputter/engine/device"

var llama = register(&Architecture{
	Name: "llama", ModelTypes: []string{"llama"},
	Activation: device.SwiGLU,
	Table: Table{
		Embedding:       {"model.embed_tokens.weight"},
		AttentionNorm:   {"input_layernorm.weight"},
		Query:           {"self_attn.q_proj.weight"},
		Key:             {"self_attn.k_proj.weight"},
		Value:           {"self_attn.v_proj.weight"},
		AttentionOutput: {"self_attn.o_proj.weight"},
		FeedNorm:        {"post_attention_layernorm.weight"},
		Gate:            {"mlp.gate_proj.weight"},
		Up:              {"mlp.up_proj.weight"},
		Down:            {"mlp.down_proj.weight"},
		OutputNorm:      {"model.norm.weight"},
		Output:          {"lm_head.weight"},
	},
	Configure: func(c *Config, s *Spec) {
		c.attentionBias(s)
		c.biasIf(s, "mlp_bias", Gate, Up, Down)
	},
	// A llama file that has a sliding window is a Mistral.
	Imply: func(s *Spec) { s.Slides = s.allButEvery(0) },
})
