package arch

import (
	"fmt"
	"math"
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// A Spec is the shape of one model.
type Spec struct {
	*Architecture

	Layers, Width, FeedForward int
	Heads, KVHeads, HeadDim    int
	Vocabulary                 int
	// TrainedWindow is the longest context that the model was trained on.
	TrainedWindow int
	Eps           float64
	Rope          Rope

	// The layers that Slides marks attend to only their last Sliding positions.
	// If SlidingBase is not 0, their RoPE has that base and no scaling.
	Sliding     int
	Slides      []bool
	SlidingBase float64

	// The layers that Mixes marks send each row to Chosen of their Experts, which
	// are ExpertWidth wide. Renormalise is that of [device.Combine].
	Mixes                        []bool
	Experts, Chosen, ExpertWidth int
	Renormalise                  bool

	// These multiply the embeddings, the attention scores and what each block
	// adds to the hidden state, and divide the logits.
	EmbeddingScale, AttentionScale, ResidualScale, LogitDivisor float64

	// Only a checkpoint has to say these. A GGUF file just has the tensors.
	Tied   bool
	biases []Role
}

// KVLayout is the shape of the model's KV pages in a mode.
func (s *Spec) KVLayout(mode device.KVMode) device.KVLayout {
	return device.KVLayout{Mode: mode, Heads: s.KVHeads, HeadDim: s.HeadDim}
}

// QueryScale is what queries must be multiplied by for [device.Attention], which
// has a scale of its own, to come to AttentionScale.
func (s *Spec) QueryScale() float64 {
	if float32(s.AttentionScale) == float32(s.plainAttentionScale()) {
		return 1
	}
	return s.AttentionScale / s.plainAttentionScale()
}

func (s *Spec) plainAttentionScale() float64 { return 1 / math.Sqrt(float64(s.HeadDim)) }

// plain gives a spec that has its sizes no scaling, sliding window or mixture.
func (s *Spec) plain() {
	s.EmbeddingScale, s.AttentionScale, s.ResidualScale, s.LogitDivisor = 1, s.plainAttentionScale(), 1, 1
	s.Slides, s.Mixes = make([]bool, s.Layers), make([]bool, s.Layers)
}

// layersWhere marks the layers that pass a test.
func (s *Spec) layersWhere(test func(layer int) bool) []bool {
	marked := make([]bool, s.Layers)
	for i := range marked {
		marked[i] = test(i)
	}
	return marked
}

// allButEvery marks all layers but the last of each period. A period of 0 never ends.
func (s *Spec) allButEvery(period int) []bool {
	return s.layersWhere(func(i int) bool { return period == 0 || (i+1)%period != 0 })
}

// settle drops what no layer uses, and refuses sizes that do not go together.
func (s *Spec) settle() error {
	if s.Sliding == 0 || !slices.Contains(s.Slides, true) {
		s.Sliding, s.Slides, s.SlidingBase = 0, make([]bool, s.Layers), 0
	}
	if !slices.Contains(s.Mixes, true) {
		s.Experts, s.Chosen, s.ExpertWidth = 0, 0, 0
	}
	switch {
	case s.Heads%s.KVHeads != 0:
		return fmt.Errorf("%d attention heads cannot share %d key-value heads evenly", s.Heads, s.KVHeads)
	case s.HeadDim%4 != 0:
		return fmt.Errorf("heads of %d lanes are not supported, only multiples of 4", s.HeadDim)
	case s.Chosen > s.Experts:
		return fmt.Errorf("a token cannot choose %d of %d experts", s.Chosen, s.Experts)
	}
	return nil
}
