// Package tokenizer turns text into a model's token ids, and ids into text.
//
// It implements the two schemes that the supported architectures use: byte-level
// BPE behind a named pre-tokenizer, and SentencePiece. Encoding n bytes takes
// O(n log n) time whatever they are, and they need not be valid UTF-8.
//
// Where its references differ:
//
//   - Qwen's text is put in Unicode normal form C, as its tokenizer.json says.
//     llama.cpp leaves it as it is.
//   - SentencePiece puts a space before each stretch of text between special
//     tokens, as llama.cpp does. A Metaspace pre-tokenizer puts fewer.
//   - Letters and digits are those of Go's Unicode tables, so a newer character
//     may split differently.
package tokenizer

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/sputter/sputter/engine/internal/gguf"
)

// Kinds of token, as tokenizer.ggml.token_type numbers them.
const (
	KindNormal      int32 = 1
	KindUnknown     int32 = 2
	KindControl     int32 = 3 // A special token: recognised only on request.
	KindUserDefined int32 = 4 // Always recognised, ahead of any merge.
	KindUnused      int32 = 5 // Padding up to the height of the embedding matrix.
	KindByte        int32 = 6
)

// none stands for a token that the vocabulary lacks.
const none int32 = -1

// Tokenizer is a model's vocabulary. It is safe for concurrent use, and
// outlives the file that it came from.
type Tokenizer struct {
	scheme scheme
	pieces []string
	added  addedTokens
	bos    int32
	eos    int32
	addBOS bool
	ends   []int32
}

// scheme handles the text between added tokens.
type scheme interface {
	// encode appends the ids of text, which is not empty.
	encode(ids []int32, text string, m *merger) []int32
	// appendPiece appends the bytes that an ordinary token stands for.
	appendPiece(b []byte, token string, kind int32) []byte
	// drops reports whether encode loses that byte.
	drops(b byte) bool
}

// vocabulary is the table of tokens, spelled as in the file.
type vocabulary struct {
	tokens []string
	kinds  []int32
	ids    map[string]int32
}

// FromGGUF builds the tokenizer that a model's metadata describes. A scheme or
// pre-tokenizer that it does not know is refused by name.
func FromGGUF(f *gguf.File) (*Tokenizer, error) {
	t, err := build(f)
	if err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	return t, nil
}

func build(f *gguf.File) (*Tokenizer, error) {
	model, err := f.String("tokenizer.ggml.model")
	if err != nil {
		return nil, err
	}
	v, err := readVocabulary(f)
	if err != nil {
		return nil, err
	}
	t := &Tokenizer{added: newAddedTokens(v)}
	defaultBOS, defaultEOS := none, none
	switch model {
	case "gpt2":
		var scheme *byteLevel
		if scheme, err = newByteLevel(f, v); err != nil {
			return nil, err
		}
		t.scheme, t.addBOS = scheme, scheme.pre.addBOS
	case "llama":
		if t.scheme, err = newSentencePiece(f, v); err != nil {
			return nil, err
		}
		t.addBOS, defaultBOS, defaultEOS = true, 1, 2
	default:
		return nil, fmt.Errorf("the scheme %q is not supported, only gpt2 (byte-level BPE) and llama (SentencePiece)", model)
	}
	if err := t.readMarkers(f, v, defaultBOS, defaultEOS); err != nil {
		return nil, err
	}
	t.pieces = spell(v, t.scheme)
	return t, nil
}

func readVocabulary(f *gguf.File) (*vocabulary, error) {
	tokens, err := f.Strings("tokenizer.ggml.tokens")
	if err != nil {
		return nil, err
	}
	kinds, err := gguf.Optional(f.Int32s, "tokenizer.ggml.token_type", slices.Repeat([]int32{KindNormal}, len(tokens)))
	switch {
	case err != nil:
		return nil, err
	case len(tokens) == 0:
		return nil, errors.New("the vocabulary is empty")
	case len(kinds) != len(tokens):
		return nil, fmt.Errorf("there are %d tokens but %d token types", len(tokens), len(kinds))
	}
	ids := make(map[string]int32, len(tokens))
	for id, token := range tokens {
		ids[token] = int32(id)
	}
	return &vocabulary{tokens, kinds, ids}, nil
}

// ordinary returns the id of a token that text may be merged into, or none.
// Without this test, text could spell its way to a control token.
func (v *vocabulary) ordinary(token string) int32 {
	if id, ok := v.ids[token]; ok && (v.kinds[id] == KindNormal || v.kinds[id] == KindUserDefined) {
		return id
	}
	return none
}

// marker reads the id of a token with a role, such as "bos".
func (v *vocabulary) marker(f *gguf.File, role string, fallback int32) (int32, error) {
	key := "tokenizer.ggml." + role + "_token_id"
	id, err := gguf.Optional(f.Int, key, int(fallback))
	if err == nil && (id < int(none) || id >= len(v.tokens)) {
		err = fmt.Errorf("%s is %d, outside the vocabulary of %d", key, id, len(v.tokens))
	}
	return int32(id), err
}

// endOfTurn lists control tokens that end a reply even where the metadata names
// only one end-of-sequence token. llama.cpp stops at the same ones.
var endOfTurn = []string{"<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|end|>", "<end_of_turn>"}

func (t *Tokenizer) readMarkers(f *gguf.File, v *vocabulary, defaultBOS, defaultEOS int32) (err error) {
	if t.bos, err = v.marker(f, "bos", defaultBOS); err != nil {
		return err
	}
	if t.eos, err = v.marker(f, "eos", defaultEOS); err != nil {
		return err
	}
	t.ends = []int32{t.eos}
	for _, role := range []string{"eot", "eom"} {
		id, err := v.marker(f, role, none)
		if err != nil {
			return err
		}
		t.ends = append(t.ends, id)
	}
	for _, token := range endOfTurn {
		if id, ok := v.ids[token]; ok && v.kinds[id] == KindControl {
			t.ends = append(t.ends, id)
		}
	}
	t.addBOS, err = gguf.Optional(f.Bool, "tokenizer.ggml.add_bos_token", t.addBOS)
	t.addBOS = t.addBOS && t.bos != none
	return err
}

// spell returns the bytes of every token, as slices of one string.
func spell(v *vocabulary, s scheme) []string {
	var all []byte
	ends := make([]int, len(v.tokens))
	for id, token := range v.tokens {
		switch kind := v.kinds[id]; kind {
		case KindUnknown, KindControl, KindUserDefined:
			all = append(all, token...)
		case KindUnused:
		default:
			all = s.appendPiece(all, token, kind)
		}
		ends[id] = len(all)
	}
	text, start := string(all), 0
	pieces := make([]string, len(ends))
	for id, end := range ends {
		pieces[id], start = text[start:end], end
	}
	return pieces
}

// Size is the number of tokens.
func (t *Tokenizer) Size() int { return len(t.pieces) }

// Piece returns the bytes of a token, which may be part of a character. A
// control token gives its text, and an id out of range gives nothing.
func (t *Tokenizer) Piece(id int32) string {
	if id < 0 || int(id) >= len(t.pieces) {
		return ""
	}
	return t.pieces[id]
}

// BOS returns the beginning-of-sequence token, or -1, and whether a raw prompt
// should start with it.
func (t *Tokenizer) BOS() (id int32, add bool) { return t.bos, t.addBOS }

// EOS returns the end-of-sequence token, or -1. Others may end a reply too: see
// IsEnd.
func (t *Tokenizer) EOS() int32 { return t.eos }

// IsEnd reports whether the token ends a reply.
func (t *Tokenizer) IsEnd(id int32) bool { return id != none && slices.Contains(t.ends, id) }

// Encode returns the ids of text, never nil and with no BOS added. If special is
// set, the text of a control token becomes that token.
func (t *Tokenizer) Encode(text string, special bool) []int32 {
	return t.EncodeFunc(text, func(int) bool { return special })
}

// EncodeFunc is Encode for text of mixed trust. It recognises a control token
// only at a byte offset for which special returns true.
func (t *Tokenizer) EncodeFunc(text string, special func(offset int) bool) []int32 {
	ids := make([]int32, 0, len(text)/3+1)
	m := merger{window: maxWindow}
	start := 0
	for i := 0; i < len(text); {
		if !t.added.starts[text[i]] {
			i++
			continue
		}
		id, size := t.added.longest(text[i:], special(i))
		if size == 0 {
			i++
			continue
		}
		if start < i {
			ids = t.scheme.encode(ids, text[start:i], &m)
		}
		ids = append(ids, id)
		i += size
		start = i
	}
	if start < len(text) {
		ids = t.scheme.encode(ids, text[start:], &m)
	}
	return ids
}

// OpensControl reports whether a control token starts where text does, or could
// once more text follows it.
func (t *Tokenizer) OpensControl(text string) bool { return t.added.opensControl(text) }

// Dropped returns the distinct bytes of text that have no token, in order of
// appearance. Encode leaves them out, as Hugging Face's tokenizers does.
func (t *Tokenizer) Dropped(text string) []byte {
	var dropped []byte
	for i := range len(text) {
		if t.scheme.drops(text[i]) && !slices.Contains(dropped, text[i]) {
			dropped = append(dropped, text[i])
		}
	}
	return dropped
}

// WarnOfDropped tells [slog.Default] of the bytes of text that have no token.
func (t *Tokenizer) WarnOfDropped(text string) {
	if dropped := t.Dropped(text); len(dropped) > 0 {
		slog.Warn("dropped bytes that the model has no token for", "bytes", fmt.Sprintf("% #x", dropped))
	}
}
