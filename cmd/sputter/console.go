package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/sputter/sputter/internal/printable"
)

// A console is where a command reads and writes: results go to stdout, and logs,
// progress and closing counts to stderr. Its context is done on an interrupt.
type console struct {
	ctx    context.Context
	stdin  io.Reader
	stdout *output
	stderr io.Writer
	logger *slog.Logger
	// interactive means that stderr is a terminal.
	interactive bool
	// fallback logs why Metal is not in use, once for all the devices opened.
	fallback sync.Once
}

func newConsole() *console {
	ctx, interrupt := watchInterrupts()
	withoutTime := func(groups []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey && len(groups) == 0 {
			return slog.Attr{}
		}
		return attr
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	slog.SetDefault(logger)
	return &console{
		ctx:   ctx,
		stdin: os.Stdin, stdout: &output{file: os.Stdout, terminal: term.IsTerminal(int(os.Stdout.Fd())), interrupt: interrupt}, stderr: os.Stderr,
		logger:      logger,
		interactive: term.IsTerminal(int(os.Stderr.Fd())),
	}
}

// An output remembers a failed write, so that results lost to a full disk are no
// success even where a command did not check. A reader that has gone, as head
// does, interrupts the command.
type output struct {
	file *os.File
	// terminal escapes even a model's text and JSON, which a pipe gets as they are.
	terminal  bool
	interrupt func()
	err       error
}

func (o *output) Write(p []byte) (int, error) {
	shown := p
	if o.terminal {
		shown = []byte(printable.Text(string(p)))
	}
	n, err := o.file.Write(shown)
	o.err = cmp.Or(o.err, err)
	if errors.Is(err, syscall.EPIPE) {
		o.interrupt()
	}
	if err != nil {
		return min(n, len(p)), err
	}
	return len(p), nil
}

// printJSON writes a value as one line of stdout.
func (c *console) printJSON(value any) error {
	encoder := json.NewEncoder(c.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// progress is a bar of total steps, or a spinner if that is -1. It shows only on
// a terminal, and Finish clears it.
func (c *console) progress(what string, total int) *progressbar.ProgressBar {
	return progressbar.NewOptions(total,
		progressbar.OptionSetWriter(c.stderr),
		progressbar.OptionSetVisibility(c.interactive),
		progressbar.OptionSetDescription(what),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}
