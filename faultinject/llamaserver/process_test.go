//go:build unix

package llamaserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAnInterruptStopsTheServer(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "alive")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	// The script and the server both hold the pipe, which ends when both have.
	target := newTarget(t, Options{Binary: script(t, fmt.Sprintf("exec 9>'%s'\nllama-server \"$@\"", fifo))})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	gone := make(chan error)
	go func() {
		alive, err := os.Open(fifo)
		interrupt()
		if err == nil {
			_, err = io.ReadAll(alive)
			alive.Close()
		}
		gone <- err
	}()
	if result, err := runner.Run(ctx, target, scenario(t, keeper, "fail")); !errors.Is(err, context.Canceled) {
		t.Errorf("%+v, %v", result, err)
	}
	if err := <-gone; err != nil {
		t.Error(err)
	}
}

func TestAServerThatCannotBeDrivenIsNoVerdict(t *testing.T) {
	for _, c := range []struct{ lines, want string }{
		{"unset LD_PRELOAD DYLD_INSERT_LIBRARIES\nexec llama-server \"$@\"", "hooks never ran"},
		{"printf 'one\\ntwo\\n\\nthree\\n0.00.1 E four'; exit 3", `exited with status 3; its log ends "two | three | four"`},
		{"sleep 600 &\necho no model; exit 3", `exited with status 3; its log ends "no model"`},
		{"kill -SEGV $$", "died of SIGSEGV; it logged nothing"},
	} {
		target := newTarget(t, Options{Binary: script(t, c.lines)})
		if result, err := runner.Run(t.Context(), target, scenario(t, keeper, "fail")); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %+v, %v", c.lines, result, err)
		}
	}
}

// With its hook renamed, the interposer is as in a server that calls llama_process.
func TestAServerThatDecodesAnotherWayIsNamed(t *testing.T) {
	t.Setenv("SPUTTER_CACHE", t.TempDir())
	t.Setenv("CC", "cc -Wall -Wextra -Werror -Dllama_decode=never_called")
	result, err := runner.Run(t.Context(), newTarget(t, Options{}), scenario(t, keeper, "fail"))
	if err == nil || !strings.Contains(err.Error(), "llama_process") || !strings.Contains(err.Error(), "such as 9222") {
		t.Errorf("%+v, %v", result, err)
	}
}
