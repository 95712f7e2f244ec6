// Package model is the transformer: its shape and weights as a GGUF file gives
// them, and its forward pass as device ops. It has no guards and no state of
// its own, so the engine and its unguarded control share all of it.
package model

import (
	"sync"

	"github.com/sputter/sputter/engine/internal/arch"
	"github.com/sputter/sputter/engine/internal/builtin"
	"github.com/sputter/sputter/engine/internal/chat"
	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/engine/internal/tokenizer"
)

// A File is a model that has been parsed and checked, and is on no device yet.
// It is safe for concurrent use.
type File struct {
	name      string
	source    *gguf.File
	spec      *arch.Spec
	tokenizer *tokenizer.Tokenizer
	template  *chat.Template

	tensors     []tensor
	rotations   []rotation
	firstAngles sync.Map // device.Range to []float32
	prose       func() []int32
}

// Read checks that source is a whole model of a supported architecture.
func Read(name string, source *gguf.File) (*File, error) {
	f := &File{name: name, source: source}
	var err error
	if f.spec, err = arch.FromGGUF(source); err != nil {
		return nil, err
	}
	if f.tokenizer, err = tokenizer.FromGGUF(source); err != nil {
		return nil, err
	}
	f.spec.Vocabulary = f.tokenizer.Size()
	f.template = chat.FromGGUF(source, f.tokenizer)
	f.prose = sync.OnceValue(func() []int32 { return f.tokenizer.Encode(builtin.Prose(), false) })
	if err := f.findTensors(); err != nil {
		return nil, err
	}
	return f, f.findRotations()
}

// Name is the name given to Read.
func (f *File) Name() string { return f.name }

// Spec is the model's shape.
func (f *File) Spec() *arch.Spec { return f.spec }

// Tokenizer is the model's vocabulary.
func (f *File) Tokenizer() *tokenizer.Tokenizer { return f.tokenizer }

// Template is the model's chat template.
func (f *File) Template() *chat.Template { return f.template }

// Prose is a passage that can be repeated as filler. Do not change it.
func (f *File) Prose() []int32 { return f.prose() }

// PlainToken is a token of ordinary text. Unlike that of a padding token, its
// embedding is never zero.
func (f *File) PlainToken() int32 { return append(f.tokenizer.Encode("a", false), 0)[0] }

// Close unmaps the weights.
func (f *File) Close() error { return f.source.Close() }
