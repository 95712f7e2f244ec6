package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// stage is a normalizer, pre-tokenizer or post-processor of tokenizer.json.
type stage struct {
	Type          string   `json:"type"`
	Normalizers   []*stage `json:"normalizers"`
	PreTokenizers []*stage `json:"pretokenizers"`
	Processors    []*stage `json:"processors"`

	Pattern       struct{ Regex, String string } `json:"pattern"`
	Behavior      string                         `json:"behavior"`
	Invert        bool                           `json:"invert"`
	Content       string                         `json:"content"`
	Prepend       string                         `json:"prepend"`
	PrependScheme string                         `json:"prepend_scheme"`
	Replacement   string                         `json:"replacement"`
	Split         bool                           `json:"split"`
	PrefixSpace   bool                           `json:"add_prefix_space"`
	UseRegex      *bool                          `json:"use_regex"`
	Individual    bool                           `json:"individual_digits"`
	Single        []struct{ SpecialToken any }   `json:"single"`
}

// GGUF holds only a name for all that happens to text before the merges. These
// tables give the name of each pipeline that the tokenizer implements, in the
// notation of describe.
var (
	preTokenizerNames = map[string]string{
		"ByteLevel(regex)":                    "gpt-2",
		"Digits(individual) ByteLevel(regex)": "smollm",
		splitWords(`\p{N}{1,3}`):              "llama-bpe",
		"NFC() " + splitWords(`\p{N}`):        "qwen2",
	}
	spacePrefixes = map[string]bool{
		"Prepend(▁) Replace( ,▁)":                  true,
		"Metaspace(▁,first)":                       true,
		"Metaspace(▁,always)":                      true,
		"Replace( ,▁)":                             false,
		"Replace( ,▁) Split( ,MergedWithPrevious)": false, // Gemma's, whose split finds no space left
		"Metaspace(▁,never)":                       false,
	}
)

func splitWords(number string) string {
	return `Split((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|` + number +
		`| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+,Isolated) ByteLevel()`
}

func recognise[T any](known map[string]T, normalizer, preTokenizer *stage) (T, error) {
	var steps []string
	for _, s := range append(normalizer.flatten(), preTokenizer.flatten()...) {
		steps = append(steps, s.describe())
	}
	pipeline := strings.Join(steps, " ")
	value, ok := known[pipeline]
	if !ok {
		return value, fmt.Errorf("the pre-tokenizer %#q is not supported", pipeline)
	}
	return value, nil
}

func (s *stage) flatten() []*stage {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*stage{s}
	}
	var stages []*stage
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors) {
		stages = append(stages, inner.flatten()...)
	}
	return stages
}

// describe names a stage with each of its settings that can change an id.
func (s *stage) describe() string {
	settings := []string{
		cmp.Or(s.Pattern.Regex, s.Pattern.String), s.Behavior, s.Content, s.Prepend, s.Replacement, s.PrependScheme,
	}
	flag := func(set bool, name string) {
		if set {
			settings = append(settings, name)
		}
	}
	flag(s.Type == "ByteLevel" && (s.UseRegex == nil || *s.UseRegex), "regex")
	flag(s.PrefixSpace && s.PrependScheme == "", "prefix space")
	flag(s.Individual, "individual")
	flag(s.Invert, "invert")
	flag(s.Split, "split")
	settings = slices.DeleteFunc(settings, func(setting string) bool { return setting == "" })
	return s.Type + "(" + strings.Join(settings, ",") + ")"
}

// addsBOS reports whether a post-processor puts a special token before the text.
func (s *stage) addsBOS() bool {
	return slices.ContainsFunc(s.flatten(), func(s *stage) bool {
		return len(s.Single) > 0 && s.Single[0].SpecialToken != nil
	})
}
