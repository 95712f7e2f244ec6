package engine

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/sputter/sputter/engine/internal/builtin"
	"github.com/sputter/sputter/engine/internal/gguf"
)

// Describe is [File.Info] from a model's metadata alone, for a model that another
// engine will run. It may be of an architecture or a type that [Open] refuses.
func Describe(ctx context.Context, name string, progress io.Writer) (Info, error) {
	source, err := openMetadata(ctx, name, progress)
	if err != nil {
		return Info{}, err
	}
	defer source.Close()
	architecture, err := source.String("general.architecture")
	count := func(key string) int {
		n, missing := source.Int(architecture + "." + key)
		err = cmp.Or(err, missing)
		return n
	}
	tokens, missing := source.Strings("tokenizer.ggml.tokens")
	info := Info{
		Name: name, Architecture: architecture, Layers: count("block_count"), Width: count("embedding_length"),
		Vocabulary: len(tokens), Window: min(4096, count("context_length")),
	}
	// Most models have neither.
	info.Experts, _ = source.Int(architecture + ".expert_count")
	info.Sliding, _ = source.Int(architecture + ".attention.sliding_window")
	if err := cmp.Or(err, missing); err != nil {
		return Info{}, fmt.Errorf("%s: %w", name, err)
	}
	return info, nil
}

func openMetadata(ctx context.Context, name string, progress io.Writer) (*gguf.File, error) {
	if data := builtin.Named(name); data != nil {
		return gguf.Parse(data)
	}
	path, err := Locate(ctx, name, progress)
	if err != nil {
		return nil, err
	}
	return gguf.OpenMetadata(path)
}
