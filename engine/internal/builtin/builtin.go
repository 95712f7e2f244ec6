// Package builtin embeds a tiny trained llama model, so that the first run and
// the tests need no download. Its good output is readable prose, which lets a
// person tell it from the output of a fault.
//
// It has 4 layers of width 64, a feed-forward width of 192, 4 heads of 16 over 2
// KV heads, RoPE base 100,000, a window of 4,096, an untied output and F16
// matrices. Its template is ChatML. Of its 512 tokens, the first 256 are the bytes
// in GPT-2's order, and the last three are BOS, <|im_start|> and <|im_end|>, which
// is also end-of-sequence. llama.cpp loads the file, and gives the same replies.
//
// go generate trains it again, in about 3.5 minutes on one core with AVX, from
// the text folder:
//
//   - stories.txt has a story a line, each followed by end-of-sequence;
//   - prose.txt is the filler, learned as a loop;
//   - chat.txt has a question and its answer on two lines, then a blank one.
//
// Another processor may round differently, and give other weights. Transcripts
// quote the model's text and ids, so after training update the file's SHA-256 in
// builtin_test.go, and the transcripts in the golden folder.
package builtin

import (
	_ "embed" // for the model and its prose
	"sync"
	"unsafe"
)

//go:generate go run ./train

// alignment is that of tensor data within a GGUF file.
const alignment = 32

var (
	//go:embed model.gguf
	model []byte

	//go:embed text/prose.txt
	prose string

	// The linker makes no promise about where embedded data starts.
	alignedModel = sync.OnceValue(func() []byte { return align(model) })
)

// GGUF returns the model file. It starts on a 32-byte boundary, so tensors can
// be used in place, as in a mapped file. Every call returns the same memory,
// which callers must not change.
func GGUF() []byte {
	return alignedModel()
}

// Embedded reports whether data is the model as it lies in the executable.
func Embedded(data []byte) bool { return &data[0] == &model[0] }

// Prose returns a few kilobytes of the training text, with no special tokens.
// The model has learned it as a loop, so it can be repeated to make a prompt of
// any length that the model will continue.
func Prose() string {
	return prose
}

// align returns data itself if it is aligned, and otherwise an aligned copy.
func align(data []byte) []byte {
	if padding(data) == 0 {
		return data
	}
	room := make([]byte, len(data)+alignment)
	start := padding(room)
	aligned := room[start : start+len(data)]
	copy(aligned, data)
	return aligned
}

// padding is the distance from the start of data to the next boundary.
func padding(data []byte) int {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	return int(-address % alignment)
}
