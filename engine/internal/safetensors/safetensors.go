// Package safetensors reads the table of contents of a safetensors file.
//
// A file is not trusted: a Tensor that Parse returns lies inside it, and has
// exactly the bytes that its type and shape call for.
package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sputter/sputter/engine/internal/gguf"
)

const (
	prefixBytes    = 8           // The length of the header comes first.
	maxHeaderBytes = 100_000_000 // The format's own limit.
)

var types = map[string]gguf.Type{"F32": gguf.F32, "F16": gguf.F16, "BF16": gguf.BF16}

// Tensor is one array of weights, still on disk.
type Tensor struct {
	Name  string
	Type  gguf.Type
	Shape []int // In PyTorch's order: the last is the length of a row.
	Data  *io.SectionReader
}

type entry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
	name    string
}

// Parse lists the tensors of a file of that size, in the order of their data.
func Parse(file io.ReaderAt, size int64) ([]Tensor, error) {
	header, err := readHeader(file, size)
	if err != nil {
		return nil, err
	}
	entries, err := decodeHeader(header)
	if err != nil {
		return nil, fmt.Errorf("the safetensors header is corrupt: %w", err)
	}
	start := prefixBytes + int64(len(header))
	tensors := make([]Tensor, len(entries))
	var next int64
	for i, e := range entries {
		typ, ok := types[e.DType]
		if !ok {
			return nil, fmt.Errorf("tensor %q has the unsupported type %q; sputter converts F32, F16 and BF16", e.name, e.DType)
		}
		bytes, err := gguf.Tensor{Name: e.name, Type: typ, Dims: e.Shape}.Size()
		if err != nil {
			return nil, err
		}
		want := [2]int64{next, next + int64(bytes)}
		if e.Offsets != want {
			return nil, fmt.Errorf("the file is corrupt: tensor %q of shape %v is at %v, not %v", e.name, e.Shape, e.Offsets, want)
		}
		if next = want[1]; start+next > size {
			return nil, fmt.Errorf("the file is truncated: it has %d bytes, but tensor %q ends at %d", size, e.name, start+next)
		}
		tensors[i] = Tensor{e.name, typ, e.Shape, io.NewSectionReader(file, start+want[0], int64(bytes))}
	}
	return tensors, nil
}

func readHeader(file io.ReaderAt, size int64) ([]byte, error) {
	if size < prefixBytes {
		return nil, fmt.Errorf("the file is truncated: it has %d bytes", size)
	}
	prefix := make([]byte, prefixBytes)
	if _, err := file.ReadAt(prefix, 0); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(prefix)
	switch {
	case string(prefix) == "version ":
		return nil, errors.New("not a safetensors file, but a Git LFS pointer to one; run git lfs pull")
	case length > maxHeaderBytes:
		return nil, errors.New("not a safetensors file: it does not start with the length of a header")
	case int64(length) > size-prefixBytes:
		return nil, fmt.Errorf("the file is truncated: it has %d bytes, but its header claims %d", size, length)
	}
	return io.ReadAll(io.NewSectionReader(file, prefixBytes, int64(length)))
}

func decodeHeader(header []byte) ([]entry, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(header, &fields); err != nil {
		return nil, err
	}
	delete(fields, "__metadata__")
	var entries []entry
	for name, field := range fields {
		e := entry{name: name}
		if err := json.Unmarshal(field, &e); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Offsets[0], b.Offsets[0]), cmp.Compare(a.name, b.name))
	})
	return entries, nil
}
