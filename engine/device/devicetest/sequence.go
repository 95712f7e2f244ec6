package devicetest

import (
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/sputter/sputter/engine/device"
)

// A sequence is the input of one layer's attention, and the reference for it.
type sequence struct {
	device.KVLayout
	group, positions      int
	sliding               int
	queries, keys, values []float32
	// keptKeys and keptValues are what the mode's pages give back.
	keptKeys, keptValues []float32
}

func (r *rig) sequence(layout device.KVLayout, group, positions int) sequence {
	dim, cols := layout.HeadDim, layout.Heads*layout.HeadDim
	s := sequence{
		KVLayout: layout, group: group, positions: positions,
		queries: r.noise(positions * group * cols), keys: r.noise(positions * cols), values: r.noise(positions * cols),
	}
	for i := range s.queries {
		s.queries[i] *= 8 // a few positions then carry most of the weight
	}
	s.keptKeys, s.keptValues = slices.Clone(s.keys), slices.Clone(s.values)
	switch layout.Mode {
	case device.KVF16:
		roundToHalves(s.keptKeys)
		roundToHalves(s.keptValues)
	case device.KVInt8:
		for from := 0; from < len(s.keys); from += dim {
			lanes{s.keys[from:], s.keptKeys[from:], dim, 1}.int8()
			lanes{s.values[from:], s.keptValues[from:], dim, 1}.int8()
		}
	case device.KVKivi:
		roundToHalves(s.keys)
		roundToHalves(s.values)
		for from := 0; from < len(s.values); from += dim {
			lanes{s.values[from:], s.keptValues[from:], dim, 1}.kivi()
		}
		for page := range positions / pagePositions {
			for channel := range cols {
				from := page*pagePositions*cols + channel
				lanes{s.keys[from:], s.keptKeys[from:], pagePositions, cols}.kivi()
			}
		}
	}
	return s
}

func roundToHalf(x float32) float32 { return float16.Fromfloat32(x).Float32() }

func roundToHalves(values []float32) {
	for i, x := range values {
		values[i] = roundToHalf(x)
	}
}

// lanes are n values, stride apart, that are quantised together.
type lanes struct {
	given, kept []float32
	n, stride   int
}

func (l lanes) extremes() (low, high float32) {
	low, high = inf, -inf
	for i := range l.n {
		low, high = min(low, l.given[i*l.stride]), max(high, l.given[i*l.stride])
	}
	return low, high
}

func (l lanes) int8() {
	low, high := l.extremes()
	l.snap(0, max(-low, high)/127)
}

func (l lanes) kivi() {
	low, high := l.extremes()
	l.snap(low, roundToHalf((high-low)/3))
}

// snap keeps the nearest point of a grid. It moves a given value that lies close
// to a tie, where a device's last bit would choose the code.
func (l lanes) snap(origin, step float32) {
	for i := range l.n {
		at := i * l.stride
		steps := float64((l.given[at] - origin) / step)
		l.kept[at] = origin + step*float32(math.Round(steps))
		if math.Abs(steps-math.Round(steps)) > 0.48 {
			l.given[at] = roundToHalf((l.given[at] + l.kept[at]) / 2)
		}
	}
}

// attend returns the attention of the rows from pos to the end.
func (s sequence) attend(pos int) []float64 {
	var out []float64
	for ; pos < s.positions; pos++ {
		for head := range s.Heads * s.group {
			out = append(out, s.attendHead(pos, head)...)
		}
	}
	return out
}

func (s sequence) attendHead(pos, head int) []float64 {
	dim := s.HeadDim
	query := s.queries[(pos*s.Heads*s.group+head)*dim:][:dim]
	out, total := make([]float64, dim), 0.0
	for p := range pos + 1 {
		if s.sliding > 0 && pos-p >= s.sliding {
			continue
		}
		keys, values := s.keptKeys, s.keptValues
		if s.Mode == device.KVKivi && p/pagePositions == pos/pagePositions {
			keys, values = s.keys, s.values
		}
		at := (p*s.Heads + head/s.group) * dim
		weight := math.Exp(dot(query, keys[at:]) / math.Sqrt(float64(dim)))
		total += weight
		for i := range out {
			out[i] += weight * float64(values[at+i])
		}
	}
	for i := range out {
		out[i] /= total
	}
	return out
}
