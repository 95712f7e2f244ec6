package arch

import "github.com/sputter/sputter/engine/device"

// Granite's mixture is llama with experts in every layer, and four multipliers.
var _ = register(&Architecture{
	Name: "granitemoe", ModelTypes: []string{"granitemoe"},
	Activation: device.SwiGLU,
	Table: llama.Table.with(Table{
		Router:      {"block_sparse_moe.router.layer.weight", "block_sparse_moe.router.weight"},
		GateExperts: {"block_sparse_moe.input_linear.weight", "block_sparse_moe.experts.gate_up_proj"},
		UpExperts:   {"block_sparse_moe.input_linear.weight", "block_sparse_moe.experts.gate_up_proj"},
		DownExperts: {"block_sparse_moe.output_linear.weight", "block_sparse_moe.experts.down_proj"},
	}),
	Configure: func(c *Config, s *Spec) {
		c.attentionBias(s)
		s.Experts, s.Chosen = c.sizeOr("num_local_experts", 8), c.sizeOr("num_experts_per_tok", 2)
		s.ExpertWidth, s.Renormalise = s.FeedForward, true
		s.Mixes = s.allButEvery(0)
		s.EmbeddingScale, s.AttentionScale = c.positiveOr("embedding_multiplier", 1), c.positiveOr("attention_multiplier", 1)
		s.ResidualScale, s.LogitDivisor = c.positiveOr("residual_multiplier", 1), c.positiveOr("logits_scaling", 1)
	},
})
