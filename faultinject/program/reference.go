package program

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// cleanLimit is how long a clean run may take without [Options.Timeout].
const cleanLimit = 10 * time.Minute

// A reference is the clean runs of one command line. They are costly, so each is
// made once for the target, whatever number of cases it serves.
type reference struct {
	args []string

	mu sync.Mutex
	// best is nil until the first run, and never changes once it is confirmed.
	best      *cleanRun
	confirmed bool
	err       error
}

type cleanRun struct {
	*run
	hellos             interpose.Hellos
	warnings, versions []string
}

func (c *command) reference(args []string) *reference {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := strings.Join(args, "\x00")
	if c.references[key] == nil {
		c.references[key] = &reference{args: args}
	}
	return c.references[key]
}

// clean returns the clean run of a command line. With confirm, it has run twice
// and given the same output.
func (c *command) clean(ctx context.Context, args []string, confirm bool) (*cleanRun, error) {
	ref := c.reference(args)
	ref.mu.Lock()
	defer ref.mu.Unlock()
	for ref.err == nil && (ref.best == nil || (confirm && !ref.confirmed)) {
		next, err := c.runClean(ctx, args, cmp.Or(c.Timeout, cleanLimit))
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		ref.add(next, err)
	}
	return ref.best, ref.err
}

func (ref *reference) add(next *cleanRun, err error) {
	switch first := ref.best; {
	case err != nil:
		ref.err = err
	case first == nil:
		ref.best = next
	case first.output != next.output:
		line, a, b := difference(first.output, next.output)
		ref.err = fmt.Errorf("two clean runs of %s differ, so none can be judged: line %d is %s, and then %s; fix its seed, or remove what varies with --ignore REGEX",
			ref.args[0], line, a, b)
	default:
		// The second run has warm caches, so its time is the truer. Where threads
		// make the counts vary, the shorter list of sites is the one that is met.
		if len(first.sites) < len(next.sites) {
			next.sites = first.sites
		}
		ref.best, ref.confirmed = next, true
	}
}

// runClean returns a [*harness.Error] inside its error, if the program failed.
func (l *launcher) runClean(ctx context.Context, args []string, limit time.Duration) (*cleanRun, error) {
	defer l.remind("to end its clean run; a server needs {port} in its arguments")()
	injector := interpose.NewInjector(0)
	r, err := l.run(ctx, attempt{args: args, injector: injector, limit: limit, keep: maxSites, clean: true})
	switch {
	case err != nil:
		return nil, err
	case r.flooded:
		return nil, fmt.Errorf("%s floods its output: it wrote more than the limit of %d MiB with no fault", args[0], maxOutput>>20)
	case r.Killed:
		return nil, fmt.Errorf("%s was still running after %v with no fault: it must end by itself, within --timeout", args[0], limit)
	case r.Status != 0:
		return nil, fmt.Errorf("%s fails even with no fault: it %w", args[0], &harness.Error{Code: codeOf(r), Message: r.accountAlone()})
	case len(injector.Hellos()) == 0:
		return nil, l.unattached()
	case len(r.sites) == 0:
		return nil, fmt.Errorf("%s gave the GPU no work that the %s interposer saw, so no fault can reach it%s",
			args[0], injector.Hellos()[0].API, strings.Join(append([]string{""}, injector.Warnings()...), "\n  "))
	}
	return &cleanRun{r, injector.Hellos(), injector.Warnings(), injector.Versions()}, nil
}
