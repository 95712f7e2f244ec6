package engine

import (
	"cmp"
	"math"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/sample"
)

// MaxTemperature bounds [Request.Temperature].
const MaxTemperature = 100

// maxAlternatives bounds [Request.Alternatives].
const maxAlternatives = 20

// A Request asks for a reply. With only a Prompt it is greedy, and runs to the
// end of the sequence or of the window.
type Request struct {
	// Prompt is appended to what the session holds.
	Prompt []int32
	// MaxTokens, unless 0, is the most tokens in the reply.
	MaxTokens int
	// IgnoreEOS emits an end-of-sequence token like any other.
	IgnoreEOS bool

	// Temperature 0 is greedy. Above it, each draw is a function of Seed and
	// the position, among the tokens that pass MinP, then TopK, then TopP. Each
	// of those is off at 0.
	Temperature float64
	Seed        uint64
	TopK        int
	TopP, MinP  float64

	// PresencePenalty is taken from the logit of each token already in the
	// reply, and FrequencyPenalty once for each time that it is there.
	PresencePenalty, FrequencyPenalty float64
	// LogitBias is added to the logits of some tokens. -Inf bans one.
	LogitBias map[int32]float32
	// Forced, unless nil, is the reply, which ends in [FinishStop] after it. Each
	// token is decoded and its row checked like any other: only the draw is
	// replaced. With Logprobs, that scores a given text.
	Forced []int32
	// Resumed says that the last so many tokens of Prompt are the start of this
	// reply, for the penalties and for a character left unfinished.
	Resumed int

	// Logprobs fills in [Token.Logprob], and Alternatives, up to 20, is the
	// length of [Token.Alternatives].
	Logprobs     bool
	Alternatives int

	// Path, if set, overrides [Config.Path].
	Path device.Path
	// Isolated keeps the request out of other requests' command buffers, and
	// out of the prompt cache. If KV memory is short it fails at once, since
	// waiting would hold up the requests behind it.
	Isolated bool
}

// A Token is one token of a reply.
type Token struct {
	ID int32
	// Text is the characters that the token completes, which may be none.
	Text string
	// Logprob is the natural logarithm of the token's probability under the
	// model, before any temperature, penalty or bias.
	Logprob float64
	// Alternatives are the likeliest tokens in its place, likeliest first.
	Alternatives []Alternative
}

// An Alternative is a token that the model might have given.
type Alternative struct {
	ID      int32
	Logprob float64
}

// Finish says how a reply ended.
type Finish string

// The ways in which a reply ends.
const (
	// FinishStop is the end of the sequence. That token is not emitted.
	FinishStop Finish = "stop"
	// FinishLength is MaxTokens or, with [ErrContextLength], a full window.
	FinishLength    Finish = "length"
	FinishError     Finish = "error"
	FinishCancelled Finish = "cancelled"
)

func (m *Model) checkRequest(r *Request) error {
	for id, bias := range r.LogitBias {
		if !m.loaded.InVocabulary(id) {
			return errorf(ErrInvalid, "logit bias for id %d, outside the vocabulary of %d", id, m.info.Vocabulary)
		}
		if !(bias <= math.MaxFloat32) {
			return errorf(ErrInvalid, "logit bias for id %d is %v", id, bias)
		}
	}
	return cmp.Or(
		checkNotEmpty(len(r.Prompt)),
		m.checkTokens(r.Prompt),
		m.checkTokens(r.Forced),
		checkPath(cmp.Or(r.Path, m.config.Path)),
		checkRange("max tokens", r.MaxTokens, 0, math.MaxInt),
		checkRange("temperature", r.Temperature, 0, MaxTemperature),
		checkRange("top-k", r.TopK, 0, math.MaxInt),
		checkRange("top-p", r.TopP, 0, 1),
		checkRange("min-p", r.MinP, 0, 1),
		checkRange("presence penalty", r.PresencePenalty, -100, 100),
		checkRange("frequency penalty", r.FrequencyPenalty, -100, 100),
		checkRange("resumed tokens", r.Resumed, 0, len(r.Prompt)),
		checkRange("alternatives", r.Alternatives, 0, maxAlternatives),
	)
}

func checkRange[T int | float64](name string, value, low, high T) error {
	switch {
	case value < low:
		return errorf(ErrInvalid, "%s is %v, below %v", name, value, low)
	case value > high || math.IsNaN(float64(value)):
		return errorf(ErrInvalid, "%s is %v, outside %v to %v", name, value, low, high)
	}
	return nil
}

func (r *Request) sampler() sample.Sampler {
	return sample.Sampler{
		Temperature: r.Temperature, Seed: r.Seed, TopK: r.TopK, TopP: r.TopP, MinP: r.MinP,
		PresencePenalty: r.PresencePenalty, FrequencyPenalty: r.FrequencyPenalty, Bias: r.LogitBias,
	}
}
