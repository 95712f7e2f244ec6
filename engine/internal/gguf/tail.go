package gguf

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
)

// Stored is a tensor's bytes in a file of any format.
type Stored struct {
	Name   string
	Matrix bool
	Data   *io.SectionReader
}

// CheckTail refuses one file's tensors, given in its order, if all is zero from the
// last quarter of the last matrix on. A downloader that makes each part at its full
// size leaves it so. Less may be a bias, or rows that pad the vocabulary.
func CheckTail(tensors []Stored) error {
	for _, t := range slices.Backward(tensors) {
		size := t.Data.Size()
		if t.Matrix {
			size /= 4
		}
		if !onlyZeros(io.NewSectionReader(t.Data, t.Data.Size()-size, size)) {
			return nil
		}
		if t.Matrix && size > 0 {
			return fmt.Errorf("the file ends in zeros, in tensor %q: is its download unfinished?", t.Name)
		}
	}
	return nil
}

func onlyZeros(r io.Reader) bool {
	buffered := bufio.NewReader(r)
	for {
		if b, err := buffered.ReadByte(); err != nil || b != 0 {
			return err == io.EOF
		}
	}
}

func (f *File) checkTail() error {
	var stored []Stored
	for _, t := range f.tensors {
		stored = append(stored, Stored{t.Name, len(t.Dims) > 1, io.NewSectionReader(bytes.NewReader(t.Data), 0, int64(len(t.Data)))})
	}
	return CheckTail(stored)
}
