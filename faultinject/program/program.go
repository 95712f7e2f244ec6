// Package program makes any program a [harness.Target], with no change to it.
//
// Faults enter at the GPU's own API, below every check that the program has:
// through a Vulkan layer, through the Objective-C runtime for Metal, or through a
// few calls of [Header] in an engine on any other API. A reply is the program's
// standard output and how it ended, or a server's text, judged against a clean run.
//
// The program and all its children end when its run does, even if the caller is
// killed. The supervisor that sees to this is the caller's own executable, run
// again; it stops in this package's initialisation, before main.
package program

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// Options say which program to run, and how to judge it.
type Options struct {
	// Args is the program and its arguments. No shell is involved. {prompt},
	// {max_tokens}, {ctx} and {model} are replaced inside an argument, for each request.
	// With {port} it is a server with OpenAI's API, which must listen there.
	Args []string
	// URL, in place of Args, is such a server that is already running. It gets no faults.
	URL string
	// Ignore is regular expressions whose matches are removed from the output. In
	// them, ^ and $ match at each line.
	Ignore []string
	// AllowAbort accepts death by SIGABRT as a report of a fault.
	AllowAbort bool
	// Timeout is how long a run, a start or a reply may take. The default is ten times the clean run,
	// plus the scenario's GPU timeout under a stall, and 10 s at least.
	Timeout time.Duration
	// Progress, if set, shows the download of a model, and says when a first run is slow.
	Progress io.Writer
}

// Header is sputter.h, the C client of the interposer protocol.
func Header() string { return interpose.Header }

// ErrUnattached is in the error for a program that no fault can reach.
var ErrUnattached = errors.New("no interposer attached")

// New returns the target named "openai" for a server, and "command" for any other
// program. The first call compiles the interposers with $CC, or else cc, into
// [engine.CacheDir].
//
// A server's window is taken to be the scenario's ctx, if that is set.
func New(ctx context.Context, options Options) (harness.Target, error) {
	l, err := newLauncher(ctx, options)
	if err != nil {
		return nil, err
	}
	if l.URL != "" || l.takes(portMark) {
		return newOpenAI(l), nil
	}
	return &command{launcher: l, references: map[string]*reference{}}, nil
}
