package gguf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"reflect"
)

const (
	magic            = "GGUF"
	version          = 3
	keyAlignment     = "general.alignment"
	defaultAlignment = 32

	// The least that each item can take in a file.
	minStringBytes = 8
	minEntryBytes  = minStringBytes + 4 + 1
	minTensorBytes = minStringBytes + 4 + 8 + 4 + 8

	// Limits far above any real model. A corrupt count that still fits in a file
	// of many gigabytes must not become an allocation of that size.
	maxHeaderBytes = 256 << 20
	maxNameBytes   = 256
)

var (
	errNotGGUF   = errors.New("not a GGUF file")
	errEmpty     = fmt.Errorf("%w: it is empty", errNotGGUF)
	errTruncated = errors.New("the file is truncated")
)

// Parse reads a model from memory. Its tensors point into data; its metadata
// does not.
func Parse(data []byte) (*File, error) {
	f, r, tensorCount, err := parseMetadata(data)
	if err != nil {
		return nil, err
	}
	offsets, err := f.readTensors(r, tensorCount)
	if err != nil {
		return nil, err
	}
	if err := f.placeTensors(data, r.pos, offsets); err != nil {
		return nil, err
	}
	return f, nil
}

// parseMetadata leaves the reader at the list of tensors.
func parseMetadata(data []byte) (f *File, r *reader, tensorCount int, err error) {
	r = &reader{data: data[:min(len(data), maxHeaderBytes)]}
	if err := r.preamble(); err != nil {
		return nil, nil, 0, err
	}
	tensorCount = r.count("tensors", minTensorBytes)
	entryCount := r.count("metadata entries", minEntryBytes)
	if r.err != nil {
		return nil, nil, 0, r.err
	}
	f = &File{values: map[string]any{}, byName: map[string]int{}}
	return f, r, tensorCount, f.readEntries(r, entryCount)
}

func (f *File) readEntries(r *reader, count int) error {
	for i := range count {
		key := r.name()
		if r.err != nil {
			return fmt.Errorf("metadata entry %d: %w", i, r.err)
		}
		value := r.value()
		if r.err != nil {
			return fmt.Errorf("metadata %q: %w", key, r.err)
		}
		if _, ok := f.values[key]; ok {
			return fmt.Errorf("metadata %q appears twice", key)
		}
		f.values[key] = value
		f.entries = append(f.entries, Entry{key, value})
	}
	return nil
}

// readTensors reads the table of tensors, and returns where each says it starts.
func (f *File) readTensors(r *reader, count int) ([]uint64, error) {
	var offsets []uint64
	for i := range count {
		t := Tensor{Name: r.name()}
		dims := r.uint32()
		if dims > maxDims {
			r.fail("it has %d dimensions, not 1 to %d", dims, maxDims)
		}
		for range min(dims, maxDims) {
			t.Dims = append(t.Dims, int(r.uint64()))
		}
		t.Type = Type(r.uint32())
		offsets = append(offsets, r.uint64())
		if r.err != nil {
			return nil, fmt.Errorf("tensor %d: %w", i, r.err)
		}
		if err := f.addTensor(t); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}

// placeTensors points each tensor at its bytes. Like llama.cpp it wants them
// back to back, so no two overlap and their total is bounded by the file.
func (f *File) placeTensors(data []byte, headerBytes int, offsets []uint64) error {
	alignment, err := Optional(f.Int, keyAlignment, defaultAlignment)
	if err != nil {
		return err
	}
	// Kernels read weights as words, which must not straddle their alignment.
	if alignment < 8 || alignment > 1<<20 || bits.OnesCount(uint(alignment)) != 1 {
		return fmt.Errorf("metadata %s is %d, not a power of two from 8 to 2^20", keyAlignment, alignment)
	}
	base := alignUp(headerBytes, alignment)
	start := base
	for i := range f.tensors {
		t := &f.tensors[i]
		size, err := t.Size()
		if err != nil {
			return err
		}
		if offsets[i] != uint64(start-base) {
			return fmt.Errorf("the file is corrupt: tensor %q is at offset %d, not %d", t.Name, offsets[i], start-base)
		}
		end := start + size
		if end > len(data) {
			return fmt.Errorf("%w: it has %d bytes, but tensor %q ends at %d", errTruncated, len(data), t.Name, end)
		}
		t.Data = data[start:end:end]
		start = alignUp(end, alignment)
	}
	return nil
}

func alignUp(n, alignment int) int { return (n + alignment - 1) &^ (alignment - 1) }

// reader walks a header. Its first error sticks, and later reads give zeros.
type reader struct {
	data []byte
	pos  int
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func (r *reader) preamble() error {
	switch {
	case len(r.data) == 0:
		return errEmpty
	case bytes.HasPrefix(r.data, []byte("version https://git-lfs")):
		return fmt.Errorf("%w, but a Git LFS pointer to one; run git lfs pull", errNotGGUF)
	case r.data[0] == '<':
		return fmt.Errorf("%w, but looks like a web page; download it again", errNotGGUF)
	case !bytes.HasPrefix(r.data, []byte(magic)):
		// A stranger's scenario may name any file, so its contents are never shown.
		return errNotGGUF
	}
	r.take(len(magic))
	switch v := r.uint32(); {
	case v == 2 || v == version:
	case bits.ReverseBytes32(v) == version:
		r.fail("big-endian GGUF files are not supported")
	default:
		r.fail("GGUF version %d is not supported, only 2 and 3", v)
	}
	return r.err
}

func (r *reader) take(n int) []byte {
	if n > len(r.data)-r.pos {
		r.fail("%w: its header breaks off at byte %d", errTruncated, len(r.data))
	}
	if r.err != nil {
		return make([]byte, n)
	}
	r.pos += n
	return r.data[r.pos-n : r.pos]
}

func (r *reader) uint32() uint32 { return binary.LittleEndian.Uint32(r.take(4)) }

func (r *reader) uint64() uint64 { return binary.LittleEndian.Uint64(r.take(8)) }

// count reads how many items follow, and refuses more than there is room for.
func (r *reader) count(items string, itemBytes int) int {
	n := r.uint64()
	if left := len(r.data) - r.pos; n > uint64(left/itemBytes) {
		r.fail("%w or corrupt: its header claims %d %s, with room for %d", errTruncated, n, items, left/itemBytes)
		return 0
	}
	return int(n)
}

func (r *reader) text() []byte { return r.take(r.count("bytes of text", 1)) }

func (r *reader) name() string {
	name := r.text()
	if len(name) > maxNameBytes {
		r.fail("the file is corrupt: a name is %d bytes long", len(name))
		return ""
	}
	return string(name)
}

func (r *reader) value() any {
	tag := r.uint32()
	array := tag == tagArray
	if array {
		tag = r.uint32()
	}
	switch {
	case tag >= uint32(len(valueTypes)) || tag == tagArray:
		r.fail("the file is corrupt: a value is of the unknown type %d", tag)
		return nil
	case tag == tagString && array:
		return r.strings()
	case tag == tagString:
		return string(r.text())
	case array:
		return r.numbers(valueTypes[tag], r.count("values", int(valueTypes[tag].Size()))).Interface()
	default:
		return r.numbers(valueTypes[tag], 1).Index(0).Interface()
	}
}

func (r *reader) numbers(element reflect.Type, count int) reflect.Value {
	slice := reflect.MakeSlice(reflect.SliceOf(element), count, count)
	if _, err := binary.Decode(r.take(count*int(element.Size())), binary.LittleEndian, slice.Interface()); err != nil {
		r.fail("%w", err)
	}
	return slice
}

// strings reads an array of strings as slices of one copy, because a vocabulary
// has 150,000 of them.
func (r *reader) strings() []string {
	count := r.count("strings", minStringBytes)
	start := r.pos
	for i := 0; i < count && r.err == nil; i++ {
		r.text()
	}
	if r.err != nil {
		return nil
	}
	all := string(r.data[start:r.pos])
	r.pos = start
	values := make([]string, count)
	for i := range values {
		size := len(r.text())
		end := r.pos - start
		values[i] = all[end-size : end]
	}
	return values
}
