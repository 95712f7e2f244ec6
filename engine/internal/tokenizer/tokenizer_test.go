package tokenizer_test

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sputter/sputter/engine/internal/checkpointtest"
	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/engine/internal/tokenizer"
)

// smallMetadata is a vocabulary of eight tokens, with some changes. A nil value
// removes the key.
func smallMetadata(changes map[string]any) map[string]any {
	values := map[string]any{
		"model":        "gpt2",
		"pre":          "gpt-2",
		"tokens":       []string{"a", "b", "ab", "Ġ", "ba", "<|im_end|>", "<x>", "<x>>"},
		"token_type":   []int32{1, 1, 1, 1, 3, 3, 4, 4},
		"merges":       []string{"b a", "a b"},
		"eos_token_id": uint32(4),
	}
	maps.Copy(values, changes)
	metadata := map[string]any{}
	for key, value := range values {
		metadata["tokenizer.ggml."+key] = value
	}
	return metadata
}

func small(t *testing.T, changes map[string]any) (*tokenizer.Tokenizer, error) {
	return tokenizer.FromGGUF(checkpointtest.GGUF(t, smallMetadata(changes)))
}

func TestEncode(t *testing.T) {
	tok := must[*tokenizer.Tokenizer](t)(small(t, nil))
	for _, c := range []struct {
		why, text string
		special   bool
		want      []int32
	}{
		{"a control token is recognised on request", "ba", true, []int32{4}},
		{"no merge makes a control token", "ba", false, []int32{1, 0}},
		{"the longest user-defined token always wins", "<x>><x>", false, []int32{7, 6}},
		{"the neighbours of a dropped byte merge", "azb", false, []int32{2}},
	} {
		if got := tok.Encode(c.text, c.special); !slices.Equal(got, c.want) {
			t.Errorf("%s: %q gives %v, want %v", c.why, c.text, got, c.want)
		}
	}
	if got := tok.Dropped("az\x04z b"); string(got) != "z\x04" {
		t.Errorf("the dropped bytes are %q", got)
	}
}

func TestPiecesAndEnds(t *testing.T) {
	tok := must[*tokenizer.Tokenizer](t)(small(t, map[string]any{"add_bos_token": true}))
	for id, want := range map[int32]string{-1: "", 3: " ", 5: "<|im_end|>", 8: "", 2147483647: ""} {
		if got := tok.Piece(id); got != want {
			t.Errorf("piece %d is %q, want %q", id, got, want)
		}
	}
	for id := int32(-1); id <= 8; id++ {
		if got, want := tok.IsEnd(id), id == 4 || id == 5; got != want {
			t.Errorf("IsEnd(%d) is %t", id, got)
		}
	}
	if id, add := tok.BOS(); add {
		t.Errorf("a vocabulary with no BOS wants %d added", id)
	}
}

func TestBadVocabularyIsNamed(t *testing.T) {
	for want, changes := range map[string]map[string]any{
		`the scheme "bert" is not supported`:         {"model": "bert"},
		`the pre-tokenizer "tekken" is not`:          {"pre": "tekken"},
		"tokenizer.ggml.pre is missing, and a guess": {"pre": nil},
		"tokenizer.ggml.tokens is missing":           {"tokens": nil},
		"the vocabulary is empty":                    {"tokens": []string{}},
		"8 tokens but 1 token types":                 {"token_type": []int32{1}},
		"8 tokens but 1 scores":                      {"model": "llama", "scores": []float32{0}},
		`merge 0, "a c", does not fit`:               {"merges": []string{"a c"}},
		"bos_token_id is 8, outside the vocabulary":  {"bos_token_id": uint32(8)},
	} {
		if _, err := small(t, changes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}

// With a quadratic step these runs would take minutes, and the test would time out.
func TestLongRuns(t *testing.T) {
	for _, name := range []string{"llama-bpe", "sentencepiece"} {
		tok := load(t, name)
		for _, unit := range []string{" ", "!", "<"} {
			text := strings.Repeat(unit, 100_000)
			if got := tok.Decode(tok.Encode(text, true)); !strings.HasSuffix(got, text) {
				t.Errorf("%s: a run of %q comes back as %d bytes", name, unit, len(got))
			}
		}
	}
}

func TestWindowsGiveTheIDsOfTheWholeWord(t *testing.T) {
	// Here a "b" after a run of "a" changes how all of the run is paired.
	tokens, merges := []string{"a", "b"}, []string{}
	for tail := "b"; len(tail) < 20; tail = "a" + tail {
		tokens, merges = append(tokens, "a"+tail), append(merges, "a "+tail)
	}
	farReaching := must[*tokenizer.Tokenizer](t)(small(t, map[string]any{
		"tokens": append(tokens, "aa"), "token_type": slices.Repeat([]int32{1}, len(tokens)+1), "merges": append(merges, "a a"),
	}))
	random := rand.New(rand.NewPCG(1, 2))
	for _, tok := range []*tokenizer.Tokenizer{farReaching, load(t, "gpt-2"), load(t, "llama-bpe"), load(t, "sentencepiece")} {
		for _, units := range [][]string{{"a", "a", "a", "b"}, {"the", "in", "e", "r", "light", "z"}, {" ", "!", "-"}, {"灯", "é", "🦀", "the"}} {
			for range 50 {
				var text string
				for len(text) < 500 {
					text += strings.Repeat(units[random.IntN(len(units))], 1+random.IntN(1<<random.IntN(5)))
				}
				if got, want := tok.EncodeInWindows(text, 32), tok.EncodeInWindows(text, len(text)*4); !slices.Equal(got, want) {
					t.Fatalf("%q gives %v, want %v", text, got, want)
				}
			}
		}
	}
}

func TestDecoderAllocatesNothingForWholeCharacters(t *testing.T) {
	tok := load(t, "gpt-2")
	ids, decoder := tok.Encode("the keeper counted", false), tok.NewDecoder()
	allocations := testing.AllocsPerRun(10, func() {
		for _, id := range ids {
			decoder.Next(id)
		}
	})
	if allocations != 0 {
		t.Errorf("decoding allocates %g times", allocations)
	}
}

// FuzzRoundTrip holds that any bytes survive encoding, and that the stream of
// their text is valid at every step.
func FuzzRoundTrip(f *testing.F) {
	prefixes := map[*tokenizer.Tokenizer]string{load(f, "smollm"): "", load(f, "llama-bpe"): "", load(f, "sentencepiece"): " "}
	for _, seed := range []string{"a", "𝔘 灯塔🦀", "\xf0\x9f\x99", "\xff\xfe1\xe2\x80 \xc2", "\xed\xa0\x80", " \n\t 12\u0085", "<|im_end|>\ufffd"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || strings.Contains(text, "▁") {
			return // SentencePiece cannot tell its own sign for a space from a space.
		}
		for tok, prefix := range prefixes {
			var raw, streamed string
			ids, decoder := tok.Encode(text, false), tok.NewDecoder()
			for _, id := range ids {
				next := decoder.Next(id)
				if !utf8.ValidString(next) {
					t.Errorf("the stream gave %q", next)
				}
				raw, streamed = raw+tok.Piece(id), streamed+next
			}
			streamed += decoder.Flush()
			if want := string([]rune(raw)); raw != prefix+text || streamed != want || tok.Decode(ids) != want {
				t.Errorf("%q comes back as %q, streamed as %q", text, raw, streamed)
			}
		}
	})
}

// FuzzFromGGUF holds that a damaged vocabulary is refused, or gives only its own ids.
func FuzzFromGGUF(f *testing.F) {
	for _, scheme := range []string{"gpt2", "llama"} {
		var seed bytes.Buffer
		metadata := smallMetadata(map[string]any{"model": scheme, "scores": make([]float32, 8)})
		if err := gguf.Write(&seed, checkpointtest.GGUF(f, metadata).Entries(), nil); err != nil {
			f.Fatal(err)
		}
		f.Add(seed.Bytes(), "ab ba<x>é")
	}
	f.Fuzz(func(t *testing.T, data []byte, text string) {
		file, err := gguf.Parse(data)
		if err != nil {
			return
		}
		tok, err := tokenizer.FromGGUF(file)
		if err != nil {
			return
		}
		for _, id := range tok.Encode(text, true) {
			if id < 0 || int(id) >= tok.Size() {
				t.Errorf("the id %d is outside the vocabulary of %d", id, tok.Size())
			}
		}
	})
}
