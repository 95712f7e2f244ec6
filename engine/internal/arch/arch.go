// Package arch knows the architectures, a file for each: which keys of
// config.json it reads, and which tensors it has.
//
// A layer is its tensors. The forward pass takes each step whose tensor the
// architecture lists, and the converter and the loader both walk [Spec.Tensors],
// so what loads from GGUF also loads from safetensors.
package arch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sputter/sputter/engine/device"
)

// An Architecture is a family of models.
type Architecture struct {
	// Name is general.architecture in GGUF. Of architectures that share one, the
	// first to be registered reads such files.
	Name string
	// ModelTypes are the values of model_type in config.json.
	ModelTypes []string

	// Table has its tensors, and Biased those that always have a bias.
	Table  Table
	Biased []Role
	// Rename, unless nil, gives the name that Table has for a checkpoint's tensor,
	// or "" for one that is no part of the text model.
	Rename func(name string) string
	// GainOffset is what a checkpoint's norms add to their gains, and GGUF has
	// added already.
	GainOffset float32

	// Activation is the op between the matrices of a feed-forward block.
	Activation device.Kind
	// Halves is the RoPE pairing in GGUF: see [device.Rope].
	Halves bool

	// Defaults is a JSON object of what transformers takes for missing keys.
	Defaults string
	// Configure reads the keys of config.json that not every architecture has.
	Configure func(*Config, *Spec)
	// Imply, unless nil, sets what llama.cpp takes for granted of a GGUF file,
	// once the sizes are known. The file's own keys then override it.
	Imply func(*Spec)
}

var architectures []*Architecture

func register(a *Architecture) *Architecture {
	architectures = append(architectures, a)
	return a
}

// Named is the architecture of a GGUF file.
func Named(name string) (*Architecture, error) {
	return find(name, func(a *Architecture) []string { return []string{a.Name} })
}

func find(name string, namesOf func(*Architecture) []string) (*Architecture, error) {
	var known []string
	for _, a := range architectures {
		if slices.Contains(namesOf(a), name) {
			return a, nil
		}
		known = append(known, namesOf(a)...)
	}
	slices.Sort(known)
	return nil, fmt.Errorf("the architecture %q is not supported, only %s", name, strings.Join(slices.Compact(known), ", "))
}
