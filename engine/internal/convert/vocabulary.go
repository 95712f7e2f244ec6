package convert

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/engine/internal/tokenizer"
)

// tokenizerFile is what matters of tokenizer.json.
type tokenizerFile struct {
	Added []struct {
		ID         int    `json:"id"`
		Content    string `json:"content"`
		Special    bool   `json:"special"`
		SingleWord bool   `json:"single_word"`
		StripLeft  bool   `json:"lstrip"`
		StripRight bool   `json:"rstrip"`
	} `json:"added_tokens"`
	Normalizer    *stage `json:"normalizer"`
	PreTokenizer  *stage `json:"pre_tokenizer"`
	PostProcessor *stage `json:"post_processor"`
	Model         struct {
		Type         string          `json:"type"`
		Vocabulary   json.RawMessage `json:"vocab"` // Its form depends on Type.
		Merges       []mergePair     `json:"merges"`
		Unknown      string          `json:"unk_token"`
		ByteFallback bool            `json:"byte_fallback"`
	} `json:"model"`
}

// mergePair is "a b", which newer files write as ["a", "b"].
type mergePair string

func (p *mergePair) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, (*string)(p))
	}
	var parts [2]string
	err := json.Unmarshal(data, &parts)
	*p = mergePair(parts[0] + " " + parts[1])
	return err
}

// readTokenizer returns the tokenizer's metadata, having built a tokenizer from it.
func readTokenizer(files Checkpoint, size int) ([]gguf.Entry, error) {
	var t tokenizerFile
	if err := files.decode("tokenizer.json", &t); err != nil {
		return nil, err
	}
	entries, tokens, err := t.entries(size)
	if err != nil {
		return nil, fmt.Errorf("tokenizer.json: %w", err)
	}
	markers, err := readMarkers(files, tokens, t.PostProcessor.addsBOS())
	if err != nil {
		return nil, err
	}
	entries = append(entries, markers...)

	var header bytes.Buffer
	if err := gguf.Write(&header, entries, nil); err != nil {
		return nil, err
	}
	f, err := gguf.Parse(header.Bytes())
	if err != nil {
		return nil, err
	}
	_, err = tokenizer.FromGGUF(f)
	return entries, err
}

func (t *tokenizerFile) entries(size int) (entries []gguf.Entry, tokens []string, err error) {
	if cmp.Or(t.Model.Type, "BPE") != "BPE" {
		return nil, nil, fmt.Errorf("the model type %q is not supported, only BPE", t.Model.Type)
	}
	tokens, kinds, err := t.table(size)
	if err != nil {
		return nil, nil, err
	}
	scheme := t.byteLevelEntries
	if t.Model.ByteFallback {
		scheme = t.sentencePieceEntries
	}
	entries, err = scheme(tokens)
	return append(entries,
		gguf.Entry{Key: "tokenizer.ggml.tokens", Value: tokens},
		gguf.Entry{Key: "tokenizer.ggml.token_type", Value: kinds},
	), tokens, err
}

var byteToken = regexp.MustCompile(`^<0x[0-9A-F]{2}>$`)

// table lists the tokens by id, padded to the height of the embedding matrix.
func (t *tokenizerFile) table(size int) ([]string, []int32, error) {
	var ids map[string]int
	if err := json.Unmarshal(t.Model.Vocabulary, &ids); err != nil || len(ids) == 0 {
		return nil, nil, fmt.Errorf("model.vocab is not a map of tokens to ids: %.40q", []byte(t.Model.Vocabulary))
	}
	tokens, kinds := make([]string, size), make([]int32, size)
	for token, id := range ids {
		if id < 0 || id >= size || kinds[id] != 0 {
			return nil, nil, fmt.Errorf("the ids in model.vocab are not distinct and below %d, the vocab_size of config.json", size)
		}
		tokens[id], kinds[id] = token, tokenizer.KindNormal
		if t.Model.ByteFallback && byteToken.MatchString(token) {
			kinds[id] = tokenizer.KindByte
		}
	}
	for _, added := range t.Added {
		switch {
		case added.ID >= size && added.Content == "<image_soft_token>":
			continue // Gemma's text models have no embedding for it.
		case added.ID < 0 || added.ID >= size:
			return nil, nil, fmt.Errorf("the added token %q has id %d, but vocab_size in config.json is %d", added.Content, added.ID, size)
		case added.SingleWord || added.StripLeft || added.StripRight:
			return nil, nil, fmt.Errorf("the added token %q sets single_word, lstrip or rstrip, which GGUF cannot express", added.Content)
		case added.Content == t.Model.Unknown:
			kinds[added.ID] = tokenizer.KindUnknown
		case added.Special:
			kinds[added.ID] = tokenizer.KindControl
		default:
			kinds[added.ID] = tokenizer.KindUserDefined
		}
		tokens[added.ID] = added.Content
	}
	for id, kind := range kinds {
		if kind == 0 {
			tokens[id], kinds[id] = fmt.Sprintf("[PAD%d]", id), tokenizer.KindUnused
		}
	}
	return tokens, kinds, nil
}

func (t *tokenizerFile) byteLevelEntries([]string) ([]gguf.Entry, error) {
	name, err := recognise(preTokenizerNames, t.Normalizer, t.PreTokenizer)
	merges := make([]string, len(t.Model.Merges))
	for i, pair := range t.Model.Merges {
		merges[i] = string(pair)
	}
	return []gguf.Entry{
		{Key: "tokenizer.ggml.model", Value: "gpt2"},
		{Key: "tokenizer.ggml.pre", Value: name},
		{Key: "tokenizer.ggml.merges", Value: merges},
	}, err
}

// sentencePieceEntries recovers scores from the merges, which were written in
// the order of the scores. Only that order matters.
func (t *tokenizerFile) sentencePieceEntries(tokens []string) ([]gguf.Entry, error) {
	spacePrefix, err := recognise(spacePrefixes, t.Normalizer, t.PreTokenizer)
	ranks := make(map[string]int, len(tokens))
	for rank, pair := range slices.Backward(t.Model.Merges) {
		ranks[strings.Replace(string(pair), " ", "", 1)] = rank
	}
	scores := make([]float32, len(tokens))
	for id, token := range tokens {
		scores[id] = -math.MaxFloat32
		if rank, ok := ranks[token]; ok {
			scores[id] = -float32(rank)
		}
	}
	entries := []gguf.Entry{
		{Key: "tokenizer.ggml.model", Value: "llama"},
		{Key: "tokenizer.ggml.pre", Value: "default"},
		{Key: "tokenizer.ggml.scores", Value: scores},
		{Key: "tokenizer.ggml.add_space_prefix", Value: spacePrefix},
	}
	if id := slices.Index(tokens, t.Model.Unknown); id >= 0 {
		entries = append(entries, gguf.Entry{Key: "tokenizer.ggml.unknown_token_id", Value: uint32(id)})
	}
	return entries, err
}
