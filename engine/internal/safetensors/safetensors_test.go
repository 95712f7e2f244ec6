package safetensors_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/engine/internal/safetensors"
)

const header = `{"__metadata__":{"format":"pt"},
	"a":{"dtype":"BF16","shape":[2,1],"data_offsets":[4,8]},
	"b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}  `

func file(header string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"bbbbaaaa"...)
}

func edited(from, to string) []byte { return file(strings.Replace(header, from, to, 1)) }

func parse(data []byte) ([]safetensors.Tensor, error) {
	return safetensors.Parse(bytes.NewReader(data), int64(len(data)))
}

var corruptions = map[string][]byte{
	"truncated: it has 0 bytes":             {},
	"its header claims":                     file(header)[:20],
	`tensor "a" ends at`:                    file(header)[:len(file(header))-1],
	"Git LFS pointer":                       []byte("version https://git-lfs.github.com/spec/v1\n"),
	`not a safetensors file: it does not`:   []byte("<!DOCTYPE html>"),
	"header is corrupt":                     file("{"),
	`tensor "a": json`:                      edited("[2,1]", `"wide"`),
	`unsupported type "F8_E4M3"`:            edited("BF16", "F8_E4M3"),
	"impossible shape [-2 -1]":              edited("[2,1]", "[-2,-1]"),
	"impossible shape [4294967296 42949672": edited("[2,1]", "[4294967296,4294967296]"),
	"of shape [2 2] is at [4 8], not":       edited("[2,1]", "[2,2]"),
	"is at [2 6], not [4 8]":                edited("[4,8]", "[2,6]"),
}

func TestTensorsComeInTheOrderOfTheirData(t *testing.T) {
	tensors, err := parse(file(header))
	if err != nil || len(tensors) != 2 {
		t.Fatalf("got %v, %v", tensors, err)
	}
	last := tensors[1]
	data, err := io.ReadAll(last.Data)
	if err != nil || last.Name != "a" || last.Type != gguf.BF16 || !slices.Equal(last.Shape, []int{2, 1}) || string(data) != "aaaa" {
		t.Errorf("the last tensor is %v with the data %q, %v", last, data, err)
	}
}

func TestCorruptionIsNamed(t *testing.T) {
	for want, data := range corruptions {
		if _, err := parse(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}

// FuzzParse holds that a file is refused in one line, or has all that it promises.
func FuzzParse(f *testing.F) {
	f.Add(file(header))
	for _, data := range corruptions {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tensors, err := parse(data)
		if err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("the error %q has several lines", err)
		}
		for _, tensor := range tensors {
			want := tensor.Type.BlockBytes()
			for _, dim := range tensor.Shape {
				want *= dim
			}
			if got, err := io.ReadAll(tensor.Data); len(got) != want || err != nil {
				t.Errorf("tensor %q has %d bytes, %v; want %d", tensor.Name, len(got), err, want)
			}
		}
	})
}
