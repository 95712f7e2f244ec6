// Peer measures sputter and llama.cpp on the same GGUF file, with the same
// threads and KV type, in alternating runs. See docs/speed.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"text/tabwriter"

	"github.com/alecthomas/kong"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/cpu"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/internal/bench"
)

type options struct {
	Model       string        `arg:"" type:"existingfile" help:"A GGUF file."`
	LlamaBench  string        `required:"" xor:"peer" placeholder:"PATH" help:"llama-bench, built natively for this processor."`
	NodeModules string        `required:"" xor:"peer" placeholder:"DIR" help:"Or the prebuilt llama.cpp of npm's node-llama-cpp, installed here."`
	Threads     int           `default:"${cores}" help:"Threads for both."`
	KV          device.KVMode `default:"f16" enum:"f16,int8" help:"KV type for both; int8 is q8_0 in llama.cpp."`
	PP          int           `default:"512" help:"Prompt tokens to prefill."`
	TG          int           `default:"128" help:"Tokens to decode."`
	Depth       int           `default:"4096" help:"Tokens in the context for the second decode; 0 skips it."`
	Rounds      int           `default:"5" help:"Runs of each program to take the median of."`

	LlamaPerplexity string `and:"perplexity" placeholder:"PATH" help:"Also compare perplexity with this llama-perplexity."`
	Text            string `and:"perplexity" placeholder:"FILE" help:"Prose to measure perplexity on."`
	Chunks          int    `default:"16" help:"How many contexts of 512 tokens of it to use."`
}

func (o *options) Validate() error {
	if min(o.Threads, o.PP, o.TG, o.Rounds, o.Chunks) < 1 || o.Depth < 0 {
		return errors.New("--threads, --pp, --tg, --rounds and --chunks are at least 1, and --depth at least 0")
	}
	return nil
}

func main() {
	var o options
	parsed := kong.Parse(&o, kong.Vars{"cores": fmt.Sprint(runtime.GOMAXPROCS(0))})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := o.compare(ctx, os.Stdout, os.Stderr)
	if ctx.Err() != nil {
		parsed.Errorf("interrupted")
		parsed.Exit(130)
	}
	parsed.FatalIfErrorf(err)
}

// compare writes the comparison to out, and what it is doing to progress.
func (o *options) compare(ctx context.Context, out, progress io.Writer) error {
	file, err := engine.Open(ctx, o.Model, progress)
	if err != nil {
		return err
	}
	defer file.Close()
	// Perplexity comes last, so its input is checked before the long runs.
	var contexts [][]int32
	if o.LlamaPerplexity != "" || o.Text != "" {
		if _, err := exec.LookPath(o.LlamaPerplexity); err != nil {
			return fmt.Errorf("--llama-perplexity: %w", err)
		}
		if contexts, err = o.contexts(file); err != nil {
			return fmt.Errorf("--text: %w", err)
		}
	}
	if o.NodeModules != "" {
		dir, err := os.MkdirTemp("", "sputter-peer")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if o.LlamaBench, err = buildDriver(ctx, o.NodeModules, dir); err != nil {
			return fmt.Errorf("--node-modules: %w", err)
		}
	}
	dev, err := cpu.New(cpu.Options{Threads: o.Threads})
	if err != nil {
		return err
	}
	defer dev.Close()
	model, err := engine.Load(ctx, file, dev, engine.Config{KV: o.KV})
	if err != nil {
		return err
	}
	defer model.Close()
	weights := dev.Allocated()

	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "%s on %s, %d threads, %s KV: median tokens/s of %d runs (lowest to highest)\n\n",
		filepath.Base(o.Model), dev.Info().Name, o.Threads, o.KV, o.Rounds)
	fmt.Fprintln(table, "work\tsputter\tllama.cpp\tratio\tshare of memory bandwidth")
	for _, w := range o.workloads() {
		r, err := o.race(ctx, model, dev, w, progress)
		if err != nil {
			return err
		}
		share := ""
		if w.Decode > 0 && file.Info().Experts == 0 { // a mixture reads only some of its weights
			read := float64(weights) + file.KVSize(o.KV)*float64(w.Depth+w.Decode/2)
			share = fmt.Sprintf("%.0f%% of %.0f GB/s", 100*read*r.ours.median()/r.bandwidth.median(), r.bandwidth.median()/1e9)
		}
		fmt.Fprintf(table, "%s\t%v\t%v\t%.2f\t%s\n", describe(w), r.ours, r.theirs, r.ours.median()/r.theirs.median(), share)
	}
	if contexts != nil {
		fmt.Fprintln(progress, "perplexity")
		err = o.comparePerplexity(ctx, model, contexts, table)
	}
	return errors.Join(table.Flush(), err)
}

func (o *options) workloads() []bench.Workload {
	all := []bench.Workload{{Prefill: o.PP}, {Decode: o.TG}}
	if o.Depth > 0 {
		all = append(all, bench.Workload{Decode: o.TG, Depth: o.Depth})
	}
	return all
}

func describe(w bench.Workload) string {
	switch {
	case w.Prefill > 0:
		return fmt.Sprintf("prefill %d", w.Prefill)
	case w.Depth > 0:
		return fmt.Sprintf("decode %d at depth %d", w.Decode, w.Depth)
	default:
		return fmt.Sprintf("decode %d", w.Decode)
	}
}
