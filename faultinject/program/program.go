// Package program makes any program a [harness.Target], with no change to it.
//
// Faults enter at the GPU's own API, below every check that the program has:
// through a Vulkan layer, through the Objective-C runtime for Metal, or through a
// few calls of [Header] in an engine on any other API. A reply is the program's
// standard output and how it ended, judged against a clean run.
//
// The program and all its children end when its run does, even if the caller is
// killed. The supervisor that sees to this is the caller's own executable, run
// again; it stops in this package's initialisation, before main.
package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// Options say which program to run, and how to judge it.
type Options struct {
	// Args is the program and its arguments. No shell is involved. {prompt},
	// {max_tokens}, {ctx} and {model} are replaced inside an argument, for each request.
	Args []string
	// Ignore is regular expressions whose matches are removed from the output. In
	// them, ^ and $ match at each line.
	Ignore []string
	// AllowAbort accepts death by SIGABRT as a report of a fault.
	AllowAbort bool
	// Timeout is how long a run may take. The default is ten times the clean run,
	// plus the scenario's GPU timeout under a stall, and 10 s at least.
	Timeout time.Duration
	// Progress, if set, shows the download of a model.
	Progress io.Writer
}

// Header is sputter.h, the C client of the interposer protocol.
func Header() string { return interpose.Header }

// New returns the target named "command". The first call compiles the interposers
// with $CC, or else cc, into [engine.CacheDir].
func New(ctx context.Context, options Options) (harness.Target, error) {
	l, err := newLauncher(ctx, options)
	if err != nil {
		return nil, err
	}
	return &command{launcher: l, references: map[string]*reference{}}, nil
}

// A launcher starts one program under the interposers.
type launcher struct {
	Options
	ignore    []*regexp.Regexp
	libraries []interpose.Library
	// unbuilt says why an interposer is missing. That matters only if none attaches.
	unbuilt []error
}

func newLauncher(ctx context.Context, options Options) (*launcher, error) {
	if len(options.Args) == 0 {
		return nil, errors.New("there is no program: give it after --")
	}
	options.Args = slices.Clone(options.Args)
	l := &launcher{Options: options}
	for _, pattern := range options.Ignore {
		if _, err := regexp.Compile(pattern); err != nil {
			return nil, fmt.Errorf("--ignore: %w", err)
		}
		l.ignore = append(l.ignore, regexp.MustCompile("(?m)"+pattern))
	}
	if _, err := interpose.Find(options.Args[0]); err != nil {
		return nil, err
	}
	for _, interposer := range wanted() {
		if library, err := interposer.Build(ctx); err != nil {
			l.unbuilt = append(l.unbuilt, err)
		} else {
			l.libraries = append(l.libraries, library)
		}
	}
	return l, ctx.Err()
}

// unattached is the error for a run in which no interposer said hello.
func (l *launcher) unattached() error {
	var causes []string
	for _, err := range l.unbuilt {
		causes = append(causes, err.Error())
	}
	for _, library := range l.libraries {
		causes = append(causes, library.Advice)
	}
	causes = append(causes, "an engine on another API must join through sputter.h: see sputter exec --header")
	return fmt.Errorf("no interposer attached to %s, so no fault can reach it: it may have used no GPU\n  %s",
		l.Args[0], strings.Join(causes, "\n  "))
}
