package arch

import "github.com/sputter/sputter/engine/device"

// Mistral is llama with a sliding window, and GGUF calls it llama.
var _ = register(&Architecture{
	Name: llama.Name, ModelTypes: []string{"mistral", "ministral"},
	Activation: device.SwiGLU,
	Table:      llama.Table,
	Defaults:   `{"num_key_value_heads": 8, "sliding_window": 4096, "max_position_embeddings": 131072}`,
	Configure:  func(c *Config, s *Spec) { c.slide(s, c.layerTypes(s, s.allButEvery(0))) },
})
