package convert

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sputter/sputter/engine/internal/arch"
	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/engine/internal/safetensors"
)

// A shelf is a checkpoint's tensors, and which of them have been taken.
type shelf struct {
	spec   *arch.Spec
	stored map[string]safetensors.Tensor
	taken  map[string]bool
}

// take finds the architecture's tensors in a checkpoint's, and refuses any that is
// left over.
func (m *Model) take(stored map[string]safetensors.Tensor, spec *arch.Spec) error {
	s := newShelf(stored, spec)
	if spec.Tied {
		if err := m.untie(s); err != nil {
			return err
		}
	}
	for t := range spec.Tensors() {
		if t.Unconfigured {
			continue
		}
		found, err := s.find(&t)
		if err != nil {
			return err
		}
		m.tensors = append(m.tensors, found)
	}
	for _, name := range slices.Sorted(maps.Keys(s.stored)) {
		if !s.taken[name] {
			return fmt.Errorf("tensor %q is no part of the %s model that config.json describes", name, spec.ModelTypes[0])
		}
	}
	if spec.Rope.Divisors == nil {
		return nil
	}
	divisors, err := appendF32(nil, spec.Rope.Divisors)
	m.tensors = append(m.tensors, source{name: arch.RopeDivisors, typ: gguf.F32, dims: []int{spec.HeadDim / 2}, parts: section(divisors)})
	return err
}

func newShelf(stored map[string]safetensors.Tensor, spec *arch.Spec) *shelf {
	s := &shelf{spec, map[string]safetensors.Tensor{}, map[string]bool{}}
	for name, t := range stored {
		if spec.Rename != nil {
			name = spec.Rename(name)
		}
		// Old checkpoints saved RoPE's frequencies, which transformers ignores too.
		if name != "" && !strings.HasSuffix(name, "rotary_emb.inv_freq") {
			s.stored[name] = t
		}
	}
	return s
}

// untie deals with an output matrix in a checkpoint that claims to have none.
// If it is not the embeddings again, to drop it would give wrong tokens.
func (m *Model) untie(s *shelf) error {
	embeddingName, outputName := s.spec.Table[arch.Embedding][0], s.spec.Table[arch.Output][0]
	output, ok := s.stored[outputName]
	if !ok {
		return nil
	}
	if _, ok := s.stored[embeddingName]; !ok {
		s.stored[embeddingName] = output
	}
	var sums [2][]byte
	for i, data := range []*io.SectionReader{s.stored[embeddingName].Data, output.Data} {
		hash := sha256.New()
		if _, err := io.Copy(hash, io.NewSectionReader(data, 0, data.Size())); err != nil {
			return err
		}
		sums[i] = hash.Sum(nil)
	}
	if s.spec.Tied = bytes.Equal(sums[0], sums[1]); s.spec.Tied {
		s.taken[outputName] = true
	} else {
		m.warnings = append(m.warnings, "config.json sets tie_word_embeddings, but "+outputName+" differs from the embeddings: it is kept")
	}
	return nil
}

// find takes a tensor under the first of its names that the checkpoint has.
func (s *shelf) find(t *arch.Tensor) (source, error) {
	index := max(0, slices.IndexFunc(t.Sources, func(name string) bool {
		_, ok := s.stored[strings.Replace(name, "*", "0", 1)]
		return ok
	}))
	name := t.Sources[index]
	found := source{name: t.Name, dims: slices.Clone(t.Shape)}
	slices.Reverse(found.dims)
	if t.IsGain() {
		found.offset = s.spec.GainOffset
	}
	// transformers rotates lane i of a head with lane i + half. Where GGUF rotates
	// neighbours instead, the rows that make those lanes are reordered.
	if !s.spec.Halves && (t.Role == arch.Query || t.Role == arch.Key) {
		found.interleave = s.spec.HeadDim
	}

	var err error
	switch gates, ups := s.spec.Table[arch.GateExperts], s.spec.Table[arch.UpExperts]; {
	case strings.Contains(name, "*"):
		for expert := 0; expert < t.Shape[0] && err == nil; expert++ {
			err = s.appendTo(&found, strings.Replace(name, "*", strconv.Itoa(expert), 1), t.Shape[1:])
		}
	case t.IsStack() && t.Role != arch.DownExperts && gates[index] == ups[index]:
		if err = s.appendTo(&found, name, []int{t.Shape[0], 2 * t.Shape[1], t.Shape[2]}); err == nil {
			found.parts = halves(found.parts[0], t.Shape[0], t.Role == arch.UpExperts)
		}
	default:
		err = s.appendTo(&found, name, t.Shape)
	}
	return found, err
}

func (s *shelf) appendTo(found *source, name string, shape []int) error {
	t, ok := s.stored[name]
	switch {
	case !ok:
		return fmt.Errorf("the weights lack tensor %q", name)
	case !slices.Equal(t.Shape, shape):
		return fmt.Errorf("tensor %q has the shape %v, but config.json calls for %v", name, t.Shape, shape)
	case found.parts != nil && t.Type != found.typ:
		return fmt.Errorf("tensor %q is %s, but the experts before it are %s", name, t.Type, found.typ)
	}
	found.typ, found.parts, s.taken[name] = t.Type, append(found.parts, t.Data), true
	return nil
}

// halves is the first or the second half of each of n equal pieces of data.
func halves(data *io.SectionReader, n int, second bool) []*io.SectionReader {
	size, from := data.Size()/int64(2*n), int64(0)
	if second {
		from = size
	}
	parts := make([]*io.SectionReader, n)
	for i := range parts {
		parts[i] = io.NewSectionReader(data, from+2*size*int64(i), size)
	}
	return parts
}
