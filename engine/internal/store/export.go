package store

import (
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/sputter/sputter/engine/internal/convert"
	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/internal/outfile"
)

// Export writes the model of that name to out. If it fails, out is as it was.
func Export(ctx context.Context, name, out string, precision convert.Precision, progress io.Writer) error {
	if err := outfile.Check(out, gguf.Parts(name)...); err != nil {
		return err
	}
	model, err := open(ctx, name, progress)
	if err != nil {
		return err
	}
	defer model.Close()
	return outfile.Write(out, func(w io.Writer) error {
		if err := model.Write(ctx, w, precision, progress); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

// open reads a folder in place, and so leaves no second copy in the cache.
func open(ctx context.Context, name string, progress io.Writer) (*convert.Model, error) {
	if !isFolder(name) {
		path, err := Locate(ctx, name, progress)
		if err != nil {
			return nil, err
		}
		return convert.FromGGUF(path)
	}
	folder, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	model, err := convert.FromCheckpoint(convert.Folder(folder), filepath.Base(folder))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return model, nil
}
