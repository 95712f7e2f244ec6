package tokenizer

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sputter/sputter/engine/internal/gguf"
)

// byteLevel is GPT-2's scheme: split text into words, then merge the bytes of
// each word in a ranked order.
type byteLevel struct {
	*vocabulary
	pre    preTokenizer
	bytes  [256]int32
	merges map[[2]int32]merge
}

type merge struct {
	id   int32
	rank float32
}

// Tokens are spelled in an alphabet that gives each byte a printable letter. A
// byte that prints stands for itself, and the 68 others take U+0100 onwards.
var letterOf, byteOf = func() (letters [256]rune, bytes [256 + 68]byte) {
	spare := rune(256)
	for b := range rune(256) {
		letters[b] = b
		if b <= ' ' || 0x7F <= b && b <= 0xA0 || b == 0xAD {
			letters[b] = spare
			spare++
		}
		bytes[letters[b]] = byte(b)
	}
	return letters, bytes
}()

func newByteLevel(f *gguf.File, v *vocabulary) (*byteLevel, error) {
	name, err := f.String("tokenizer.ggml.pre")
	if err != nil {
		return nil, fmt.Errorf("%w, and a guess would give wrong ids; convert the model again", err)
	}
	s := &byteLevel{vocabulary: v}
	if s.pre, err = preTokenizerNamed(name); err != nil {
		return nil, err
	}
	for b, letter := range letterOf {
		s.bytes[b] = v.ordinary(string(letter))
	}
	merges, err := f.Strings("tokenizer.ggml.merges")
	if err != nil {
		return nil, err
	}
	return s, s.readMerges(merges)
}

func (s *byteLevel) readMerges(merges []string) error {
	s.merges = make(map[[2]int32]merge, len(merges))
	var joined []byte
	for rank, pair := range merges {
		left, right, _ := strings.Cut(pair, " ")
		joined = append(append(joined[:0], left...), right...)
		leftID, hasLeft := s.ids[left]
		rightID, hasRight := s.ids[right]
		id, hasJoined := s.ids[string(joined)]
		if !hasLeft || !hasRight || !hasJoined {
			return fmt.Errorf("merge %d, %.80q, does not fit the vocabulary", rank, pair)
		}
		if s.kinds[id] != KindControl {
			s.merges[[2]int32{leftID, rightID}] = merge{id, float32(rank)}
		}
	}
	return nil
}

func (s *byteLevel) encode(ids []int32, text string, m *merger) []int32 {
	if s.pre.compose {
		text = norm.NFC.String(text)
	}
	for word := range s.pre.words(text) {
		ids = s.encodeWord(ids, word, m)
	}
	return ids
}

func (s *byteLevel) encodeWord(ids []int32, word string, m *merger) []int32 {
	if s.pre.wholeWords {
		spelling := make([]byte, 0, 64)
		for i := range len(word) {
			spelling = utf8.AppendRune(spelling, letterOf[word[i]])
		}
		if id := s.ordinary(string(spelling)); id != none {
			return append(ids, id)
		}
	}
	return inWindows(ids, word, m.window, func(piece string) []symbol {
		m.reset()
		for i := range len(piece) {
			if id := s.bytes[piece[i]]; id != none {
				m.add(id, i, i+1)
			}
		}
		return m.merge(s.join)
	}, func(ids []int32, _ string, merged symbol) []int32 { return append(ids, merged.id) })
}

func (s *byteLevel) join(left, right symbol) (int32, float32) {
	if merge, ok := s.merges[[2]int32{left.id, right.id}]; ok {
		return merge.id, merge.rank
	}
	return none, 0
}

func (*byteLevel) appendPiece(b []byte, token string, _ int32) []byte {
	for _, letter := range token {
		if int(letter) < len(byteOf) && letterOf[byteOf[letter]] == letter {
			b = append(b, byteOf[letter])
		} else {
			b = utf8.AppendRune(b, letter)
		}
	}
	return b
}

func (s *byteLevel) drops(b byte) bool { return s.bytes[b] == none }
