package arch

import "github.com/sputter/sputter/engine/device"

// Qwen 2 is llama with biases on queries, keys and values.
var _ = register(&Architecture{
	Name: "qwen2", ModelTypes: []string{"qwen2"},
	Activation: device.SwiGLU, Halves: true,
	Table:     llama.Table,
	Biased:    []Role{Query, Key, Value},
	Defaults:  `{"sliding_window": 4096, "max_window_layers": 28}`,
	Configure: slideLateLayers,
})

// slideLateLayers reads Qwen's sliding window, which its first layers do not have.
func slideLateLayers(c *Config, s *Spec) {
	if c.flag("use_sliding_window") {
		first := read[int](c, "max_window_layers")
		c.slide(s, c.layerTypes(s, s.layersWhere(func(i int) bool { return i >= first })))
	}
}
