package gguf_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sputter/sputter/engine/internal/gguf"
)

var entries = []gguf.Entry{
	{Key: "name", Value: " padded\n"},
	{Key: "flag", Value: true},
	{Key: "u8", Value: uint8(200)},
	{Key: "i16", Value: int16(-3)},
	{Key: "u32", Value: uint32(1 << 31)},
	{Key: "u64", Value: uint64(1 << 63)},
	{Key: "f32", Value: float32(0.5)},
	{Key: "f64", Value: 0.1},
	{Key: "tokens", Value: []string{" a", "", "\xff\n"}},
	{Key: "kinds", Value: []int32{1, -2}},
	{Key: "none", Value: []float32{}},
}

// Neither size is a multiple of the alignment, and the second ends 30 bytes short.
var tensors = []gguf.Tensor{
	{Name: "norm", Type: gguf.F32, Dims: []int{3}, Data: []byte("twelve bytes")},
	{Name: "matrix", Type: gguf.Q8_0, Dims: []int{32, 1}, Data: bytes.Repeat([]byte{7}, 34)},
}

const lastPadding = 30

func encode(t testing.TB, entries []gguf.Entry, tensors []gguf.Tensor) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := gguf.Write(&out, entries, tensors); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func save(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t *testing.T, path string) *gguf.File {
	t.Helper()
	f, err := gguf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got the error %q, want one line with %q", fmt.Sprint(err), want)
	}
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	f := open(t, save(t, filepath.Join(t.TempDir(), "m.gguf"), encode(t, entries, tensors)))
	if !reflect.DeepEqual(f.Entries(), entries) {
		t.Errorf("entries are %v, want %v", f.Entries(), entries)
	}
	for _, want := range tensors {
		got, _ := f.Tensor(want.Name)
		f.Evict(got)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("after eviction the tensor is %v, want %v", got, want)
		}
	}
}

func TestEvictLeavesOtherMemoryAlone(t *testing.T) {
	f := open(t, save(t, filepath.Join(t.TempDir(), "m.gguf"), encode(t, entries, tensors)))
	heap := bytes.Repeat([]byte{1}, 1<<20)
	f.Evict(gguf.Tensor{Data: heap})
	f.Evict(gguf.Tensor{})
	if bytes.Contains(heap, []byte{0}) {
		t.Error("Evict zeroed memory that is not the file's")
	}
}

func TestGetters(t *testing.T) {
	f, err := gguf.Parse(encode(t, entries, nil))
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]int{"u8": 200, "i16": -3, "u32": 1 << 31, "absent": 9} {
		if got, err := gguf.Optional(f.Int, key, 9); got != want || err != nil {
			t.Errorf("%s is %d, %v; want %d", key, got, err, want)
		}
	}
	for key, want := range map[string]float64{"f32": 0.5, "f64": 0.1} {
		if got, err := f.Float(key); got != want || err != nil {
			t.Errorf("%s is %g, %v; want %g", key, got, err, want)
		}
	}
	_, err = f.String("absent")
	if wantError(t, err, "metadata absent is missing"); !errors.Is(err, gguf.ErrMissing) {
		t.Errorf("%v is not ErrMissing", err)
	}
	_, err = f.Int("u64")
	wantError(t, err, "u64 is too large")
	_, err = gguf.Optional(f.Int, "name", 0)
	wantError(t, err, "name is of type string, not an integer")
	_, err = f.Strings("kinds")
	wantError(t, err, "kinds is of type []int32, not []string")
}

func TestWriterTakesDataInAnyPieces(t *testing.T) {
	data := slices.Concat(tensors[0].Data, tensors[1].Data)
	for _, size := range []int{1, 5, len(data)} {
		var out bytes.Buffer
		w, err := gguf.NewWriter(&out, entries, tensors)
		if err != nil {
			t.Fatal(err)
		}
		wantError(t, w.Close(), "only 0 of 2 tensors")
		for piece := range slices.Chunk(data, size) {
			if _, err := w.Write(piece); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Close(); err != nil || !bytes.Equal(out.Bytes(), encode(t, entries, tensors)) {
			t.Errorf("pieces of %d give another file, and the error %v", size, err)
		}
		_, err = w.Write([]byte{0})
		wantError(t, err, "more tensor data")
	}
	wantError(t, gguf.Write(io.Discard, []gguf.Entry{{Key: "n", Value: 1}}, nil), "cannot hold a value of type int")
}

func TestEveryTruncationIsRefused(t *testing.T) {
	whole := encode(t, entries, tensors)
	for size := len("GGUF"); size < len(whole)-lastPadding; size++ {
		_, err := gguf.Parse(whole[:size])
		wantError(t, err, "truncated")
	}
}

// corruptions maps the error that each damaged file must give to that file.
func corruptions(t testing.TB) map[string][]byte {
	whole := encode(t, entries, tensors)
	// patch overwrites what lies skip bytes after a landmark.
	patch := func(landmark string, skip int, value any) []byte {
		data := slices.Clone(whole)
		at := bytes.Index(data, []byte(landmark)) + len(landmark) + skip
		if _, err := binary.Encode(data[at:], binary.LittleEndian, value); err != nil {
			t.Fatal(err)
		}
		return data
	}
	alignment := encode(t, []gguf.Entry{{Key: "general.alignmenT", Value: uint32(0)}}, nil)
	return map[string][]byte{
		"it is empty":                           {},
		"looks like a web page":                 []byte("<html>"),
		"Git LFS pointer":                       []byte("version https://git-lfs.github.com/spec/v1\n"),
		"version 1 is not supported":            patch("GGUF", 0, uint32(1)),
		"big-endian":                            patch("GGUF", 0, uint32(3<<24)),
		"claims 1099511627776 tensors":          patch("GGUF", 4, uint64(1<<40)),
		"claims 18446744073709551615 metadata":  patch("GGUF", 12, ^uint64(0)),
		"claims 4294967296 bytes of text":       patch("name", 4, uint64(1<<32)),
		"claims 1000000000 strings":             patch("tokens", 8, uint64(1e9)),
		"claims 4611686018427387904 values":     patch("kinds", 8, uint64(1<<62)),
		"unknown type 13":                       patch("flag", 0, uint32(13)),
		"unknown type 9":                        patch("kinds", 4, uint32(9)),
		"4000000000 dimensions":                 patch("norm", 0, uint32(4e9)),
		"impossible shape [0]":                  patch("norm", 4, uint64(0)),
		"impossible shape [32 1152921504606846": patch("matrix", 12, uint64(1<<60)),
		"rows of 31, but Q8_0 needs":            patch("matrix", 4, uint64(31)),
		"unsupported type IQ4_XS":               patch("matrix", 20, uint32(23)),
		"unsupported type number 999":           patch("matrix", 20, uint32(999)),
		`"matrix" is at offset 0, not 32`:       patch("matrix", 24, uint64(0)),
		`metadata "name" appears twice`:         encode(t, slices.Concat(entries, entries), nil),
		`tensor "norm" appears twice`:           encode(t, nil, slices.Concat(tensors, tensors)),
		"general.alignment is 0":                bytes.Replace(alignment, []byte("T"), []byte("t"), 1),
	}
}

func TestCorruptionIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.gguf")
	for want, data := range corruptions(t) {
		_, err := gguf.Open(save(t, path, data))
		wantError(t, err, want)
		wantError(t, err, path+": ")
	}
	_, err := gguf.Open(filepath.Dir(path))
	wantError(t, err, "not a regular file")
}

func TestSplitModel(t *testing.T) {
	paths := gguf.Parts(filepath.Join(t.TempDir(), "m-00002-of-00002.gguf"))
	part := func(index int, tensors []gguf.Tensor, more ...gguf.Entry) []byte {
		return encode(t, slices.Concat(more, []gguf.Entry{
			{Key: "split.no", Value: uint16(index)},
			{Key: "split.count", Value: uint16(2)},
			{Key: "split.tensors.count", Value: int32(2)},
		}), tensors)
	}
	save(t, paths[0], part(0, tensors[:1], entries...))
	_, err := gguf.Open(paths[0])
	wantError(t, err, "part 2 of a split model: "+paths[1])

	for want, data := range map[string][]byte{
		"does not say that it is part 2":      part(0, tensors[1:]),
		`tensor "norm" appears twice`:         part(1, tensors[:1]),
		"hold 1 tensors, but the model has 2": part(1, nil),
	} {
		_, err = gguf.Open(save(t, paths[1], data))
		wantError(t, err, want)
	}
	_, err = gguf.Open(save(t, filepath.Join(t.TempDir(), "renamed.gguf"), part(0, nil)))
	wantError(t, err, "its name must end like -00001-of-00002.gguf")

	save(t, paths[1], part(1, tensors[1:]))
	for _, path := range paths {
		if f := open(t, path); !reflect.DeepEqual(f.Tensors(), tensors) || !reflect.DeepEqual(f.Entries(), entries) {
			t.Errorf("%s opens as %v and %v", path, f.Entries(), f.Tensors())
		}
	}
}

func TestAnyPartThatEndsInZerosIsRefused(t *testing.T) {
	paths := gguf.Parts(filepath.Join(t.TempDir(), "m-00001-of-00002.gguf"))
	// A part is a matrix of 128 bytes, and then a bias of 32.
	write := func(index, zeros int) {
		data := bytes.Repeat([]byte{1}, 160)
		clear(data[len(data)-zeros:])
		split := []gguf.Entry{{Key: "split.no", Value: uint16(index)}, {Key: "split.count", Value: uint16(2)}}
		save(t, paths[index], encode(t, split, []gguf.Tensor{
			{Name: "matrix" + strconv.Itoa(index), Type: gguf.F32, Dims: []int{4, 8}, Data: data[:128]},
			{Name: "bias" + strconv.Itoa(index), Type: gguf.F32, Dims: []int{8}, Data: data[128:]},
		}))
	}
	for i, path := range paths {
		write(1-i, 0)
		write(i, 32+16) // The bias and a row of padding
		open(t, paths[0])
		write(i, 32+32)
		_, err := gguf.Open(paths[0])
		wantError(t, err, path+": the file ends in zeros")
	}
}

// FuzzParse holds that a file is refused in one line, or can be written again.
func FuzzParse(f *testing.F) {
	f.Add(encode(f, entries, tensors))
	for _, data := range corruptions(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := gguf.Parse(data)
		if err != nil {
			wantError(t, err, "")
			return
		}
		second, err := gguf.Parse(encode(t, first.Entries(), first.Tensors()))
		if err != nil || !reflect.DeepEqual(first.Tensors(), second.Tensors()) {
			t.Errorf("the tensors changed on being written again, with the error %v", err)
		}
	})
}
