package engine

import (
	"context"
	"fmt"
	"io"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/builtin"
	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/engine/internal/model"
)

// A File is a parsed model: its vocabulary, and weights that are on no device
// yet. It is safe for concurrent use, and may be loaded any number of times.
type File model.File

// Open parses the model that name stands for: "builtin", "builtin-moe",
// "builtin-sliding", or anything that [Locate] finds. Progress of a download goes to progress, which may be nil.
func Open(ctx context.Context, name string, progress io.Writer) (*File, error) {
	source, err := openGGUF(ctx, name, progress)
	if err != nil {
		return nil, err
	}
	parsed, err := model.Read(name, source)
	if err != nil {
		source.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return (*File)(parsed), nil
}

func openGGUF(ctx context.Context, name string, progress io.Writer) (*gguf.File, error) {
	if data := builtin.Named(name); data != nil {
		source, err := gguf.Parse(data)
		if err == nil {
			source.Embedded = builtin.Embedded(data)
		}
		return source, err
	}
	path, err := Locate(ctx, name, progress)
	if err != nil {
		return nil, err
	}
	return gguf.Open(path)
}

func (f *File) parsed() *model.File { return (*model.File)(f) }

// Close unmaps the weights. Close every device that they were loaded on first.
func (f *File) Close() error { return f.parsed().Close() }

// Info describes a model.
type Info struct {
	// Name is the name given to [Open].
	Name         string
	Architecture string
	Layers       int
	// Width is the length of an embedding.
	Width int
	// Vocabulary is the number of token ids, and of lanes in a row of logits.
	Vocabulary int
	// Window is the default window: 4096, or the trained window if smaller.
	Window int
	// Experts is how many a layer has, or 0 if the model is no mixture.
	Experts int
	// Sliding is the positions that a sliding layer attends to, or 0 if none slides.
	Sliding int
}

// Info describes the model.
func (f *File) Info() Info {
	spec := f.parsed().Spec()
	return Info{
		Name:         f.parsed().Name(),
		Architecture: spec.Name,
		Layers:       spec.Layers,
		Width:        spec.Width,
		Vocabulary:   spec.Vocabulary,
		Window:       min(4096, spec.TrainedWindow),
		Experts:      spec.Experts,
		Sliding:      spec.Sliding,
	}
}

// KVSize is the KV memory that one position takes in a mode, in bytes. Sliding
// layers give their part back once it has left their window.
func (f *File) KVSize(mode device.KVMode) float64 {
	spec := f.parsed().Spec()
	return float64(spec.Layers*spec.KVLayout(mode).PageSize()) / device.PagePositions
}
