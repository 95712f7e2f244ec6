package arch

import (
	"cmp"

	"github.com/sputter/sputter/engine/device"
)

// Qwen 3's mixture is Qwen 3 with experts in some or all of its layers.
var _ = register(&Architecture{
	Name: "qwen3moe", ModelTypes: []string{"qwen3_moe"},
	Activation: device.SwiGLU, Halves: true,
	Table: qwen3.Table.with(Table{
		Router:      {"mlp.gate.weight"},
		GateExperts: {"mlp.experts.*.gate_proj.weight", "mlp.experts.gate_up_proj"},
		UpExperts:   {"mlp.experts.*.up_proj.weight", "mlp.experts.gate_up_proj"},
		DownExperts: {"mlp.experts.*.down_proj.weight", "mlp.experts.down_proj"},
	}),
	Defaults: `{"num_key_value_heads": 4, "intermediate_size": 6144, "sliding_window": 4096}`,
	Configure: func(c *Config, s *Spec) {
		c.attentionBias(s)
		if c.flag("use_sliding_window") {
			c.slide(s, s.allButEvery(0))
		}
		experts := cmp.Or(read[*int](c, "num_experts"), read[*int](c, "num_local_experts"), new(128))
		if *experts == 0 {
			return
		}
		s.Experts = c.within("num_experts", *experts, maxSize)
		s.Chosen, s.ExpertWidth = c.sizeOr("num_experts_per_tok", 8), c.sizeOr("moe_intermediate_size", 768)
		s.Renormalise = c.flag("norm_topk_prob")
		step := c.sizeOr("decoder_sparse_step", 1)
		s.Mixes = s.layersWhere(func(i int) bool { return (i+1)%step == 0 })
		for _, dense := range read[[]int](c, "mlp_only_layers") {
			if dense >= 0 && dense < s.Layers {
				s.Mixes[dense] = false
			}
		}
	},
})
