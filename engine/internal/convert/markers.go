package convert

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/sputter/sputter/engine/internal/gguf"
)

// markerIDs is in both config.json and generation_config.json.
type markerIDs struct {
	BOS idList `json:"bos_token_id"`
	EOS idList `json:"eos_token_id"`
}

// idList is null, one id or a list.
type idList []int

func (l *idList) UnmarshalJSON(data []byte) error {
	if string(data) != "null" && !bytes.HasPrefix(data, []byte("[")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]int)(l))
}

// tokenizerSettings is what matters of tokenizer_config.json.
type tokenizerSettings struct {
	BOS    tokenText `json:"bos_token"`
	EOS    tokenText `json:"eos_token"`
	AddBOS *bool     `json:"add_bos_token"`
}

// tokenText is a string, or an object that has it as its content.
type tokenText struct{ Content string }

func (t *tokenText) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, (*struct{ Content string })(t))
	}
	return json.Unmarshal(data, &t.Content)
}

// readMarkers gathers the tokens that begin and end a text, and the chat
// template, from the several optional files that may hold them.
func readMarkers(files Checkpoint, tokens []string, addBOS bool) ([]gguf.Entry, error) {
	var settings tokenizerSettings
	if err := files.decode("tokenizer_config.json", &settings); err != nil && !isMissing(err) {
		return nil, err
	}
	var c, generation markerIDs
	if err := files.decode("config.json", &c); err != nil {
		return nil, err
	}
	if err := files.decode("generation_config.json", &generation); err != nil && !isMissing(err) {
		return nil, err
	}
	if settings.AddBOS != nil {
		addBOS = *settings.AddBOS
	}

	entries := []gguf.Entry{{Key: "tokenizer.ggml.add_bos_token", Value: addBOS}}
	// assign gives each role the next of the distinct ids that the files name.
	assign := func(roles []string, text tokenText, ids ...int) {
		var used []int
		for _, id := range append([]int{slices.Index(tokens, text.Content)}, ids...) {
			if id >= 0 && id < len(tokens) && len(used) < len(roles) && !slices.Contains(used, id) {
				entries = append(entries, gguf.Entry{Key: "tokenizer.ggml." + roles[len(used)] + "_token_id", Value: uint32(id)})
				used = append(used, id)
			}
		}
	}
	assign([]string{"bos"}, settings.BOS, slices.Concat(generation.BOS, c.BOS)...)
	assign([]string{"eos", "eot", "eom"}, settings.EOS, slices.Concat(generation.EOS, c.EOS)...)
	forChat, err := readChat(files)
	return append(entries, forChat...), err
}
