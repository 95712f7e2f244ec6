package tokenizer

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sputter/sputter/engine/internal/gguf"
)

// sentencePiece is the scheme of Llama 2 and Mistral: merge characters into the
// tokens of highest score, and spell what has no token in bytes.
type sentencePiece struct {
	*vocabulary
	scores      []float32
	bytes       [256]int32 // The unknown token where there is no byte token.
	spacePrefix bool
}

const visibleSpace = "▁"

func newSentencePiece(f *gguf.File, v *vocabulary) (*sentencePiece, error) {
	scores, err := f.Float32s("tokenizer.ggml.scores")
	if err != nil {
		return nil, err
	}
	if len(scores) != len(v.tokens) {
		return nil, fmt.Errorf("there are %d tokens but %d scores", len(v.tokens), len(scores))
	}
	unknown, err := v.marker(f, "unknown", 0)
	if err != nil {
		return nil, err
	}
	s := &sentencePiece{vocabulary: v, scores: scores}
	for b := range s.bytes {
		id, ok := v.ids[fmt.Sprintf("<0x%02X>", b)]
		if !ok {
			id = unknown
		}
		s.bytes[b] = id
	}
	s.spacePrefix, err = gguf.Optional(f.Bool, "tokenizer.ggml.add_space_prefix", true)
	return s, err
}

func (s *sentencePiece) encode(ids []int32, text string, m *merger) []int32 {
	if s.spacePrefix {
		text = " " + text
	}
	text = strings.ReplaceAll(text, " ", visibleSpace)
	return inWindows(ids, text, m.window, func(piece string) []symbol { return s.merge(piece, m) }, s.emit)
}

func (s *sentencePiece) merge(text string, m *merger) []symbol {
	m.reset()
	for i := 0; i < len(text); {
		_, size := utf8.DecodeRuneInString(text[i:])
		m.add(s.ordinary(text[i:i+size]), i, i+size)
		i += size
	}
	return m.merge(func(left, right symbol) (int32, float32) {
		if id := s.ordinary(text[left.start:right.end]); id != none {
			return id, -s.scores[id]
		}
		return none, 0
	})
}

func (s *sentencePiece) emit(ids []int32, text string, merged symbol) []int32 {
	if merged.id != none {
		return append(ids, merged.id)
	}
	for _, b := range []byte(text[merged.start:merged.end]) {
		if !s.drops(b) {
			ids = append(ids, s.bytes[b])
		}
	}
	return ids
}

func (*sentencePiece) appendPiece(b []byte, token string, kind int32) []byte {
	if kind == KindByte {
		// A byte token is spelled <0x0A>.
		if value, err := strconv.ParseUint(strings.Trim(token, "<>"), 0, 8); err == nil {
			return append(b, byte(value))
		}
	}
	return append(b, strings.ReplaceAll(token, visibleSpace, " ")...)
}

func (s *sentencePiece) drops(b byte) bool { return s.bytes[b] == none }
