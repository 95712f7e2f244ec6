package kernel

import (
	"math"

	"github.com/x448/float16"
)

// Norm is RMS normalisation of one row.
func (s *Set) Norm(dst, src, weight []float32, eps float32) {
	if n := len(src); s.takes(n) {
		// A sum that overflows f32 is left to the code below.
		if squares := s.squares(&src[0], n); squares <= math.MaxFloat32 {
			scale := 1 / float32(math.Sqrt(float64(squares/float32(n)+eps)))
			s.scale(first(dst, n), &src[0], first(weight, n), n, scale)
			return
		}
	}
	var squares float64
	for _, x := range src {
		squares += float64(x) * float64(x)
	}
	scale := float32(1 / math.Sqrt(squares/float64(len(src))+float64(eps)))
	if math.IsInf(squares, 0) {
		// A scale of 0 would give every other lane a plausible value.
		scale = float32(math.NaN())
	}
	for i, x := range src {
		dst[i] = x * scale * weight[i]
	}
}

// Blend is dst = a×x + b×y.
func (s *Set) Blend(dst, x, y []float32, a, b float32) {
	n := s.body(len(dst))
	if n > 0 {
		s.blend(&dst[0], first(x, n), first(y, n), n, a, b)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = a*x[i] + b*y[i]
	}
}

// SwiGLU is dst = silu(gate) × up.
func (s *Set) SwiGLU(dst, gate, up []float32) {
	n := s.body(len(dst))
	if n > 0 {
		s.swiglu(&dst[0], first(gate, n), first(up, n), n)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = gate[i] / (1 + Exp(-gate[i])) * up[i]
	}
}

// GeGLU is dst = gelu(gate) × up. The tanh form of gelu(x) is x × sigmoid(cx),
// with c a quadratic in x, and that is silu(cx) / c. It overwrites spare, which
// is as long as dst.
func (s *Set) GeGLU(dst, gate, up, spare []float32) {
	const (
		linear = 2 * math.Sqrt2 / math.SqrtPi
		cubic  = 0.044715 * linear
		// Beyond flat the sigmoid is 0 or 1, and c could overflow.
		flat = 100
	)
	for i, x := range gate {
		c := linear + cubic*min(x*x, flat*flat)
		dst[i], spare[i] = c*x, up[i]/c
	}
	s.SwiGLU(dst, dst, spare)
}

// Rope rotates each head of row by angles, which is cos, sin, cos, sin and so on.
func (s *Set) Rope(row, angles []float32, halves bool) {
	if !halves && s.takes(len(angles)) {
		s.rotate(&row[0], &angles[0], len(row)/len(angles), len(angles))
		return
	}
	step, gap := 2, 1
	if halves {
		step, gap = 1, len(angles)/2
	}
	for ; len(row) > 0; row = row[len(angles):] {
		for i := range len(angles) / 2 {
			cos, sin := angles[2*i], angles[2*i+1]
			x, y := row[i*step], row[i*step+gap]
			row[i*step], row[i*step+gap] = x*cos-y*sin, x*sin+y*cos
		}
	}
}

// Peak returns the greatest value that is not NaN, or -Inf if there is none,
// and whether there is a NaN.
func (s *Set) Peak(src []float32) (peak float32, hasNaN bool) {
	peak = float32(math.Inf(-1))
	n := s.body(len(src))
	if n > 0 {
		var magnitude uint32
		peak, magnitude = s.peak(&src[0], n)
		hasNaN = magnitude > math.Float32bits(float32(math.Inf(1)))
	}
	for _, x := range src[n:] {
		if x > peak {
			peak = x
		}
		hasNaN = hasNaN || x != x
	}
	return peak, hasNaN
}

// Softmax replaces each score by exp(score - peak), and returns the greatest
// score and the sum. A NaN or +Inf among the scores makes the sum NaN. The
// scores are those of whole pages.
func (s *Set) Softmax(scores []float32) (peak, sum float32) {
	if s.takes(len(scores)) {
		return s.softmax(&scores[0], len(scores))
	}
	peak, _ = s.Peak(scores)
	for i, x := range scores {
		scores[i] = Exp(x - peak)
		sum += scores[i]
	}
	return peak, sum
}

// Narrow rounds to f16.
func (s *Set) Narrow(dst []float16.Float16, src []float32) {
	n := s.body(len(src))
	if n > 0 {
		s.narrow(first(As[byte](dst), 2*n), &src[0], n)
	}
	for i := n; i < len(src); i++ {
		dst[i] = float16.Fromfloat32(src[i])
	}
}

// Exp is [math.Exp] in float32.
func Exp(x float32) float32 { return float32(math.Exp(float64(x))) }
