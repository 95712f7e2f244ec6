package arch

import (
	"cmp"
	"math"
)

// Rope says how fast each pair of a head's lanes turns.
type Rope struct {
	Base float64
	// Factor slows every pair or, with YaRN, those that turn rarely.
	Factor float64
	// Divisors, unless nil, slow each pair further. They are Llama 3's scaling.
	Divisors []float32
	// Magnitude multiplies every cosine and sine.
	Magnitude float64

	// YaRN is on if OriginalWindow is not 0. Pairs that turn BetaFast times in that
	// many positions keep their pace, and those that turn BetaSlow times are
	// slowed by the whole Factor.
	OriginalWindow     int
	BetaFast, BetaSlow float64
}

// Ropes lists the model's rotations: that of its layers, and then that of its
// sliding layers if they have their own.
func (s *Spec) Ropes() []Rope {
	if s.SlidingBase == 0 {
		return []Rope{s.Rope}
	}
	return []Rope{s.Rope, {Base: s.SlidingBase, Factor: 1, Magnitude: 1}}
}

// RopeOf is the index in Ropes of a layer's rotation.
func (s *Spec) RopeOf(layer int) int {
	if s.SlidingBase != 0 && s.Slides[layer] {
		return 1
	}
	return 0
}

// Frequencies is the angle that each pair turns by from one position to the next.
func (r *Rope) Frequencies(pairs int) []float32 {
	frequencies := make([]float32, pairs)
	for i := range frequencies {
		plain := 1 / float32(math.Pow(r.Base, float64(i)/float64(pairs)))
		slowed := plain / float32(r.Factor)
		if r.OriginalWindow > 0 {
			share := r.yarnShare(i, pairs)
			slowed = float32(share*float64(slowed) + (1-share)*float64(plain))
		}
		if r.Divisors != nil {
			slowed /= r.Divisors[i]
		}
		frequencies[i] = slowed
	}
	return frequencies
}

// yarnShare is how much of the slowing a pair gets, from 0 to 1.
func (r *Rope) yarnShare(pair, pairs int) float64 {
	pairTurning := func(times float64) float64 {
		return float64(pairs) * math.Log(float64(r.OriginalWindow)/(2*math.Pi*times)) / math.Log(r.Base)
	}
	from := max(math.Floor(pairTurning(r.BetaFast)), 0)
	to := min(math.Ceil(pairTurning(r.BetaSlow)), float64(2*pairs-1))
	return min(max((float64(pair)-from)/cmp.Or(to-from, 0.001), 0), 1)
}

// yarnMagnitude is what YaRN raises cosines and sines by, with its usual weight of 1.
func yarnMagnitude(factor, weight float64) float64 { return 1 + 0.1*weight*math.Log(max(factor, 1)) }

// The usual BetaFast and BetaSlow.
const betaFast, betaSlow = 32, 1

// ropeParameters is rope_parameters in config.json, or the older rope_scaling.
type ropeParameters struct {
	Type           string  `json:"rope_type"`
	OldType        string  `json:"type"`
	Theta          float64 `json:"rope_theta"`
	Partial        float64 `json:"partial_rotary_factor"`
	Factor         float64 `json:"factor"`
	OriginalWindow int     `json:"original_max_position_embeddings"`

	LowFactor  float64 `json:"low_freq_factor"`
	HighFactor float64 `json:"high_freq_factor"`

	BetaFast    float64 `json:"beta_fast"`
	BetaSlow    float64 `json:"beta_slow"`
	Magnitude   float64 `json:"attention_factor"`
	Scale       float64 `json:"mscale"`
	ScaleAllDim float64 `json:"mscale_all_dim"`
	Truncate    *bool   `json:"truncate"`

	// An architecture may have parameters for each type of layer instead.
	Full    *ropeParameters `json:"full_attention"`
	Sliding *ropeParameters `json:"sliding_attention"`
}

func (p *ropeParameters) kind() string { return cmp.Or(p.Type, p.OldType, "default") }

// readRope sets the rotations. transformers 4 writes rope_theta and rope_scaling,
// and transformers 5 rope_parameters.
func (c *Config) readRope(s *Spec) {
	all := read[ropeParameters](c, "rope_parameters")
	p := *cmp.Or(all.Full, &all)
	if scaling := read[ropeParameters](c, "rope_scaling"); scaling != (ropeParameters{}) {
		p = scaling
		if all.Full != nil {
			p.Theta = cmp.Or(p.Theta, all.Full.Theta)
		}
	}
	if own := all.Sliding; own != nil || all.Full != nil || p.Full != nil {
		c.refuseIf(s.SlidingBase == 0 || p.Full != nil, "RoPE parameters for each type of layer are not supported here")
		if own != nil {
			c.refuseIf(own.kind() != "default" || cmp.Or(own.Partial, 1) != 1, "RoPE scaling is not supported for sliding_attention")
			s.SlidingBase = cmp.Or(own.Theta, s.SlidingBase)
		}
	}
	partial := cmp.Or(p.Partial, read[float64](c, "partial_rotary_factor"), 1)
	c.refuseIf(partial != 1, "a partial_rotary_factor of %v is not supported", partial)
	p.OriginalWindow = cmp.Or(read[int](c, "original_max_position_embeddings"), p.OriginalWindow, s.TrainedWindow)

	s.Rope = Rope{Base: cmp.Or(p.Theta, read[float64](c, "rope_theta"), 10000), Factor: 1, Magnitude: 1}
	c.refuseIf(min(s.Rope.Base, cmp.Or(s.SlidingBase, 2)) <= 1, "rope_theta must be above 1")
	switch p.kind() {
	case "default":
	case "linear":
		c.refuseIf(p.Factor <= 0, "linear RoPE scaling needs a positive factor")
		s.Rope.Factor = p.Factor
	case "llama3":
		c.refuseIf(p.Factor <= 0 || p.LowFactor <= 0 || p.HighFactor < p.LowFactor || p.OriginalWindow <= 0,
			"llama3 RoPE scaling needs a positive factor, low_freq_factor, high_freq_factor and original_max_position_embeddings")
		s.Rope.Divisors = p.llama3Divisors(s.Rope.Base, s.HeadDim/2)
	case "yarn":
		c.refuseIf(p.Truncate != nil && !*p.Truncate, "YaRN with truncate set to false is not supported")
		c.refuseIf(min(p.Factor, p.BetaFast, p.BetaSlow, p.Magnitude) < 0 || p.OriginalWindow < 0 || p.OriginalWindow > math.MaxInt32,
			"YaRN's factor, beta_fast, beta_slow, attention_factor or original_max_position_embeddings is out of range")
		s.Rope = p.yarn(s)
	default:
		c.refuseIf(true, "RoPE scaling of type %q is not supported, only linear, llama3 and yarn", p.kind())
	}
}

func (p *ropeParameters) yarn(s *Spec) Rope {
	r := Rope{Base: s.Rope.Base, OriginalWindow: p.OriginalWindow}
	r.BetaFast, r.BetaSlow = cmp.Or(p.BetaFast, betaFast), cmp.Or(p.BetaSlow, betaSlow)
	r.Factor = cmp.Or(p.Factor, float64(s.TrainedWindow)/float64(p.OriginalWindow))
	r.Magnitude = yarnMagnitude(r.Factor, 1)
	if p.Scale != 0 && p.ScaleAllDim != 0 {
		r.Magnitude = yarnMagnitude(r.Factor, p.Scale) / yarnMagnitude(r.Factor, p.ScaleAllDim)
	}
	r.Magnitude = cmp.Or(p.Magnitude, r.Magnitude)
	return r
}

// llama3Divisors lets pairs that turn often within the original window keep their
// pace, slows those that turn rarely by the whole factor, and blends between.
func (p *ropeParameters) llama3Divisors(base float64, pairs int) []float32 {
	divisors := make([]float32, pairs)
	for i := range divisors {
		frequency := math.Pow(base, -float64(i)/float64(pairs))
		switch turns := float64(p.OriginalWindow) * frequency / (2 * math.Pi); {
		case turns >= p.HighFactor:
			divisors[i] = 1
		case turns <= p.LowFactor:
			divisors[i] = float32(p.Factor)
		default:
			blend := (turns - p.LowFactor) / (p.HighFactor - p.LowFactor)
			divisors[i] = float32(1 / (blend + (1-blend)/p.Factor))
		}
	}
	return divisors
}
