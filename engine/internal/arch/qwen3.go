package arch

import "github.com/sputter/sputter/engine/device"

// Qwen 3 is llama with a norm on each head's query and key.
var qwen3 = register(&Architecture{
	Name: "qwen3", ModelTypes: []string{"qwen3"},
	Activation: device.SwiGLU, Halves: true,
	Table: llama.Table.with(Table{
		QueryNorm: {"self_attn.q_norm.weight"},
		KeyNorm:   {"self_attn.k_norm.weight"},
	}),
	Defaults: `{"head_dim": 128, "sliding_window": 4096, "max_window_layers": 28}`,
	Configure: func(c *Config, s *Spec) {
		c.attentionBias(s)
		slideLateLayers(c, s)
	},
})
