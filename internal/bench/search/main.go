// Search times sputter's replay, sweep and fuzz, each beside its baseline, in
// alternating runs. See docs/speed.md.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"
)

type options struct {
	Sputter  string `arg:"" help:"The sputter command to time."`
	Baseline string `placeholder:"PATH" help:"Another build to time it beside (default: the same, with --memo 0)."`
	Model    string `short:"m" default:"hf:HuggingFaceTB/SmolLM2-135M-Instruct" help:"The real model."`
	Rounds   int    `default:"3" help:"Runs of each command to take the best of."`
}

func (o *options) Validate() error {
	if o.Rounds < 1 {
		return errors.New("--rounds is at least 1")
	}
	return nil
}

func main() {
	var o options
	parsed := kong.Parse(&o)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parsed.FatalIfErrorf(compare(ctx, o.races(), o.Rounds, os.Stdout, os.Stderr))
}

// A race is two command lines.
type race struct {
	name           string
	ours, baseline []string
}

func (o *options) races() []race {
	search := func(name, flags string, model ...string) race {
		args := append(strings.Fields(flags), model...)
		r := race{name, append([]string{o.Sputter}, args...), append([]string{o.Baseline}, args...)}
		if o.Baseline == "" {
			r.baseline = append(slices.Clone(r.ours), "--memo", "0")
		}
		return r
	}
	long := []string{"-m", o.Model, "--prompt-tokens", "3000", "-n", "32"}
	return []race{
		{
			"replay, beside run",
			append([]string{o.Sputter, "replay", "--fault", "fail phase=decode nth=5"}, long...),
			append([]string{o.Sputter, "run", "--ignore-eos"}, long...),
		},
		search("sweep of the real model", "sweep --kind fail --path step --kv f16 --prompt-tokens 500 -n 8", "-m", o.Model),
		search("default sweep", "sweep"),
		search("fuzz", "fuzz --seed 1"),
	}
}

// compare gives speeds by the case, since builds differ in how many they run.
func compare(ctx context.Context, races []race, rounds int, out, progress io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "work\tsputter\tbaseline\tspeed-up\tin processor time")
	for _, r := range races {
		var best [2]timing
		for round := range rounds {
			fmt.Fprintf(progress, "%s: round %d of %d\n", r.name, round+1, rounds)
			for i, line := range [][]string{r.ours, r.baseline} {
				t, err := measure(ctx, line)
				if err != nil {
					return errors.Join(table.Flush(), err)
				}
				if round == 0 || t.wall < best[i].wall {
					best[i] = t
				}
			}
		}
		ours, theirs := best[0], best[1]
		cases := float64(ours.cases) / float64(theirs.cases)
		fmt.Fprintf(table, "%s\t%v\t%v\t%.2f\t%.2f\n", r.name, ours, theirs,
			cases*theirs.wall.Seconds()/ours.wall.Seconds(), cases*theirs.processor.Seconds()/ours.processor.Seconds())
	}
	return table.Flush()
}

// A timing is of a whole process.
type timing struct {
	cases           int
	wall, processor time.Duration
}

func (t timing) String() string {
	if t.cases == 1 {
		return fmt.Sprintf("%.1f s", t.wall.Seconds())
	}
	return fmt.Sprintf("%d cases in %.1f s", t.cases, t.wall.Seconds())
}

var tally = regexp.MustCompile(`(?m)^(\d+) cases in `)

// measure takes a command that counts no cases for one case.
func measure(ctx context.Context, line []string) (timing, error) {
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Stderr = &log
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return timing{}, fmt.Errorf("%s: %w\n%s", cmd, err, &log)
	}
	t := timing{cases: 1, wall: time.Since(start), processor: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	if count := tally.FindSubmatch(log.Bytes()); count != nil {
		t.cases, _ = strconv.Atoi(string(count[1])) // it is digits
	}
	return t, nil
}
