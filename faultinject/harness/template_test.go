package harness

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sputter/sputter/engine"
)

// withTemplate opens the built-in model with another, shorter chat template.
func withTemplate(t *testing.T, template string) *engine.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "m.gguf")
	if err := engine.Convert(t.Context(), "builtin", path, "", nil); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	_, value, _ := bytes.Cut(data, []byte("tokenizer.chat_template")) // a type, a length and the text
	copy(value[12:], fmt.Sprintf("%-*s", binary.LittleEndian.Uint64(value[4:]), template))
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	file, err := engine.Open(t.Context(), path, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestASlowChatTemplateStopsWithTheRun(t *testing.T) {
	file := withTemplate(t, "{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, held := range []int{0, 5} {
		r := Request{Prompt: "Hi", Chat: true}
		if _, err := r.TokensAfter(ctx, held, file); !errors.Is(err, context.Canceled) {
			t.Errorf("after %d tokens: got %v", held, err)
		}
	}
}
