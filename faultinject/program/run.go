package program

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// What is kept of a run.
const (
	maxOutput = 16 << 20
	maxLog    = 64 << 10
	maxSites  = 1 << 20
)

// A run is what one process did.
type run struct {
	interpose.Ending
	took, limit time.Duration
	// output is without what is to be ignored, and log is the end of standard error.
	output, log string
	// flooded means that the output passed maxOutput.
	flooded bool
	sites   []interpose.Site
}

// An attempt says how to make a run.
type attempt struct {
	args     []string
	injector *interpose.Injector
	limit    time.Duration
	// keep and locate are for [interpose.Injector.Record].
	keep   int
	locate func(index int) interpose.Place
	// clean ends the run as soon as it floods, and cut once it has more sites than are kept.
	clean, cut bool
}

// run gives the program an empty standard input, so that every run has the same.
func (l *launcher) run(ctx context.Context, a attempt) (*run, error) {
	limited, kill := context.WithTimeout(ctx, a.limit)
	defer kill()
	stdout, stderr := &head{full: func() {}}, &tail{}
	if a.clean {
		stdout.full = kill
	}
	if a.cut {
		a.locate = func(index int) interpose.Place {
			if index >= a.keep {
				kill()
			}
			return interpose.Place{}
		}
	}
	a.injector.Record(a.keep, a.locate)
	start := time.Now()
	process, err := interpose.Start(limited, interpose.Command{
		Args: a.args, Libraries: l.libraries, Serve: a.injector.Serve, Stdout: stdout, Stderr: stderr,
	})
	if err != nil {
		return nil, err
	}
	ending, err := process.Wait()
	if err = cmp.Or(ctx.Err(), err, a.injector.Err()); err != nil {
		return nil, err
	}
	output := l.withoutIgnored(stdout.kept)
	return &run{ending, time.Since(start), a.limit, string(output), string(stderr.kept), stdout.flooded, a.injector.Record(0, nil)}, nil
}

// A head keeps the first maxOutput bytes.
type head struct {
	kept    []byte
	flooded bool
	full    func()
}

func (h *head) Write(p []byte) (int, error) {
	room := maxOutput - len(h.kept)
	if h.kept = append(h.kept, p[:min(room, len(p))]...); len(p) > room {
		h.flooded = true
		h.full()
	}
	return len(p), nil
}

// A tail keeps at least the last maxLog bytes.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	if t.kept = append(t.kept, p...); len(t.kept) > 2*maxLog {
		t.kept = bytes.Clone(t.kept[len(t.kept)-maxLog:])
	}
	return len(p), nil
}

var complaint = regexp.MustCompile(`(?i)error|failed|failure|panic|abort|assert|exception|fatal`)

// account says how a run ended, with the likeliest reason from its log: the first
// complaint that usual does not have, or else the last new line. An indented line
// is a piece of a traceback, unless a complaint introduces it.
func (r *run) account(usual string) string {
	if r.Killed {
		return fmt.Sprintf("was still running after %v", r.limit)
	}
	reason, whole := "", false
	for line := range strings.Lines(r.log) {
		indented := line[0] == ' ' || line[0] == '\t'
		switch line = strings.TrimSpace(line); {
		case whole || line == "" || strings.Contains(usual, line):
		case strings.HasSuffix(reason, ":") && complaint.MatchString(reason):
			reason, whole = reason+" "+line, true
		case !indented:
			reason, whole = line, complaint.MatchString(line) && !strings.HasSuffix(line, ":")
		}
	}
	if reason == "" {
		return r.String()
	}
	return fmt.Sprintf("%v: %.300s", r.Ending, reason)
}

// accountAlone is account with no clean log to compare. The first complaint may
// then be one that the program always makes, so the last line is given too.
func (r *run) accountAlone() string {
	account := r.account("")
	if last := lastLine(r.log); !strings.Contains(account, last) {
		account += fmt.Sprintf("; its last line was %.200q", last)
	}
	return account
}

func lastLine(log string) string {
	log = strings.TrimSpace(log)
	return strings.TrimSpace(log[strings.LastIndexByte(log, '\n')+1:])
}

// difference shows where two outputs first part, as a line number and a piece of each.
func difference(a, b string) (line int, ofA, ofB string) {
	at := 0
	for at < min(len(a), len(b)) && a[at] == b[at] {
		at++
	}
	const before, after = 24, 32
	line, start := 1+strings.Count(a[:at], "\n"), strings.LastIndexByte(a[:at], '\n')+1
	from := max(start, at-before)
	if space := strings.IndexByte(a[from:at], ' '); from > start && space >= 0 {
		from += space
	}
	piece := func(text string) string {
		to, head, tail := min(len(text), at+after), "", ""
		if end := strings.IndexByte(text[at:to], '\n'); end >= 0 {
			to = at + end + 1
		} else if to < len(text) {
			tail = "…"
		}
		if from > start {
			head = "…"
		}
		if from == to {
			return "nothing"
		}
		return strconv.Quote(head + text[from:to] + tail)
	}
	return line, piece(a), piece(b)
}
