package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// A launcher starts one program under the interposers.
type launcher struct {
	Options
	ignore    []*regexp.Regexp
	libraries []interpose.Library
	// unbuilt says why an interposer is missing. That matters only if none attaches.
	unbuilt []error
	// first is nil until the program has run with no fault, and an interposer attached.
	first atomic.Pointer[cleanRun]
}

func newLauncher(ctx context.Context, options Options) (*launcher, error) {
	options.Args = slices.Clone(options.Args)
	l := &launcher{Options: options}
	for _, pattern := range options.Ignore {
		if _, err := regexp.Compile(pattern); err != nil {
			return nil, fmt.Errorf("--ignore: %w", err)
		}
		l.ignore = append(l.ignore, regexp.MustCompile("(?m)"+pattern))
	}
	switch {
	case options.URL != "" && len(options.Args) > 0:
		return nil, errors.New("give --url or a program, not both")
	case options.URL != "":
		var err error
		l.URL, err = baseURL(options.URL)
		return l, err
	case len(options.Args) == 0:
		return nil, errors.New("there is no program: give it after --")
	}
	if err := checkMarks(options.Args[1:]); err != nil {
		return nil, err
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

const stayInForeground = "a program must stay in the foreground, since its children end when it does"

// unattached is the error for a run in which no interposer said hello.
func (l *launcher) unattached() error {
	var causes []string
	likeliest := "it may have used no GPU"
	for _, err := range l.unbuilt {
		causes, likeliest = append(causes, err.Error()), "an interposer could not be built"
	}
	for _, library := range l.libraries {
		causes = append(causes, library.Advice)
	}
	causes = append(causes, "an engine on another API must join through sputter.h: see sputter exec --header", stayInForeground)
	return fmt.Errorf("%w to %s, so no fault can reach it: %s\n  %s",
		ErrUnattached, l.Args[0], likeliest, strings.Join(causes, "\n  "))
}

func (l *launcher) name() string {
	if l.URL != "" {
		return l.URL
	}
	return l.Args[0]
}

// remind says what is being waited for, unless stop is called within 20 seconds.
func (l *launcher) remind(what string) (stop func() bool) {
	return time.AfterFunc(20*time.Second, func() {
		if l.Progress != nil && l.attached() == nil {
			fmt.Fprintln(l.Progress, "waiting for", l.name(), what)
		}
	}).Stop
}

func (l *launcher) withoutIgnored(output []byte) []byte {
	for _, pattern := range l.ignore {
		output = pattern.ReplaceAll(output, nil)
	}
	return output
}

// Errors tells a search which values of error= the program can tell apart.
func (l *launcher) Errors() []string {
	names := []string{"oom"}
	for _, hello := range l.attached() {
		for _, library := range l.libraries {
			if library.Name == hello.API {
				names = append(names, slices.DeleteFunc(slices.Clone(library.Errors), func(e string) bool { return slices.Contains(names, e) })...)
			}
		}
	}
	return names
}

func (l *launcher) attached() interpose.Hellos {
	return cmp.Or(l.first.Load(), &cleanRun{}).hellos
}

// APIs names those through which faults reached the program, once it has run.
func (l *launcher) APIs() (names []string) {
	for _, hello := range l.attached() {
		names = append(names, hello.API)
	}
	slices.Sort(names)
	return names
}

// Versions names the device and the driver for a report, once the program has run.
func (l *launcher) Versions() []string { return cmp.Or(l.first.Load(), &cleanRun{}).versions }

// limit is how long a run may take under a scenario's faults, if a clean one takes
// this long and has so many sites.
func (l *launcher) limit(took time.Duration, sites int, s *harness.Scenario) time.Duration {
	limit, stalled := 10*took, false
	for _, f := range s.Faults {
		if f.Kind != faultinject.Stall {
			continue
		}
		stalled = true
		// A program is right to wait out each stall that is within the deadline.
		if times := f.Times; f.Harmless(s.Engine.GPUTimeout) && times != 1 {
			if times == faultinject.Forever || times > sites {
				times = sites
			}
			limit += f.For * time.Duration(times)
		}
	}
	if stalled {
		limit += s.Engine.GPUTimeout
	}
	return cmp.Or(l.Timeout, max(limit.Round(100*time.Millisecond), 10*time.Second))
}
