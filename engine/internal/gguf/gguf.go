// Package gguf reads and writes GGUF, the model file format of llama.cpp.
//
// A file is not trusted. Every count is checked against the bytes that remain
// before anything is allocated, so memory stays in proportion to the file, and
// a File that opens has only tensors that lie inside it, of types that the
// engine runs.
package gguf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// File is a parsed model. It is safe for concurrent use until Close.
type File struct {
	// Embedded means that the data is part of the executable, and so mapped with it.
	Embedded bool

	entries  []Entry
	values   map[string]any
	tensors  []Tensor
	byName   map[string]int
	mappings []mapping
}

// Open maps a model into memory. Given any part of a split model, it opens all
// of the parts. Its errors start with the path at fault.
func Open(path string) (*File, error) {
	f, err := openPart(path)
	if err != nil {
		return nil, err
	}
	parts, err := f.Int(keySplitCount)
	if err != nil || parts <= 1 {
		return f, nil
	}
	if err := f.Close(); err != nil {
		return nil, err
	}
	return openSplit(path, parts)
}

// CheckWhole returns an error if the file at path is not GGUF, or is cut short.
// A whole file that Open refuses is no error: to fetch it again would not help.
func CheckWhole(path string) error {
	m, err := mapPath(path)
	if err != nil {
		return err
	}
	if _, err = Parse(m); !errors.Is(err, errNotGGUF) && !errors.Is(err, errTruncated) {
		err = nil
	}
	return cmp.Or(err, m.release())
}

// OpenMetadata is Open without the tensors, which may then be of any type.
func OpenMetadata(path string) (*File, error) {
	return openWith(path, func(data []byte) (*File, error) {
		f, _, _, err := parseMetadata(data)
		return f, err
	})
}

func openPart(path string) (*File, error) {
	return openWith(path, func(data []byte) (*File, error) {
		f, err := Parse(data)
		if err != nil {
			return nil, err
		}
		return f, f.checkTail()
	})
}

func openWith(path string, parse func([]byte) (*File, error)) (*File, error) {
	m, err := mapPath(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f, err := parse(m)
	if err != nil {
		_ = m.release() // The parse error is the one to report.
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.mappings = []mapping{m}
	return f, nil
}

func mapPath(path string) (mapping, error) {
	// Stat comes first because opening a named pipe would block.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file")
	case info.Size() == 0:
		return nil, errEmpty
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return mapFile(file, int(info.Size()))
}

// Tensor returns the tensor of that name.
func (f *File) Tensor(name string) (Tensor, bool) {
	i, ok := f.byName[name]
	if !ok {
		return Tensor{}, false
	}
	return f.tensors[i], true
}

// Tensors returns every tensor in the order of the file. The caller must not
// change the slice.
func (f *File) Tensors() []Tensor { return f.tensors }

// Mapped reports whether each tensor lies in a mapping of its file.
func (f *File) Mapped() bool { return len(f.mappings) > 0 || f.Embedded }

// Evict gives back the memory that reading t took, for a caller that now has
// its own copy. t.Data stays valid: touching it reads the file again. Evict does
// nothing to a File from Parse.
func (f *File) Evict(t Tensor) {
	for _, m := range f.mappings {
		m.evict(t.Data)
	}
}

// Close unmaps the file, after which no Tensor.Data may be touched. Metadata
// stays valid.
func (f *File) Close() error {
	var errs []error
	for _, m := range f.mappings {
		errs = append(errs, m.release())
	}
	f.mappings, f.tensors, f.byName = nil, nil, nil
	return errors.Join(errs...)
}

func (f *File) addTensor(t Tensor) error {
	if _, ok := f.byName[t.Name]; ok {
		return fmt.Errorf("tensor %q appears twice", t.Name)
	}
	f.byName[t.Name] = len(f.tensors)
	f.tensors = append(f.tensors, t)
	return nil
}
