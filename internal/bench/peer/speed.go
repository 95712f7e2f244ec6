package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/internal/bench"
)

// rates has a figure for each round.
type rates []float64

func (r rates) median() float64 {
	sorted := slices.Sorted(slices.Values(r))
	return (sorted[len(r)/2] + sorted[(len(r)-1)/2]) / 2
}

func (r rates) String() string {
	return fmt.Sprintf("%.0f (%.0f to %.0f)", r.median(), slices.Min(r), slices.Max(r))
}

type results struct{ ours, theirs, bandwidth rates }

// race times one workload. llama.cpp runs with and without flash attention, and
// is given whichever was faster.
func (o *options) race(ctx context.Context, model *engine.Model, dev device.Device, w bench.Workload, progress io.Writer) (results, error) {
	w.Sessions, w.Repeats = 1, 1
	flash := map[bool]rates{true: nil, false: nil}
	if o.KV == device.KVInt8 {
		delete(flash, false) // llama.cpp then has no quantised values
	}
	var r results
	// llama-bench warms up before it times anything, so sputter does too.
	if _, err := bench.Run(ctx, model, w, func() {}); err != nil {
		return r, err
	}
	for round := range o.Rounds {
		fmt.Fprintf(progress, "%s: round %d of %d\n", describe(w), round+1, o.Rounds)
		ours, err := bench.Run(ctx, model, w, func() {})
		if err != nil {
			return r, err
		}
		bandwidth, err := measureBandwidth(ctx, dev)
		if err != nil {
			return r, err
		}
		r.ours, r.bandwidth = append(r.ours, max(ours.PrefillRate, ours.DecodeRate)), append(r.bandwidth, bandwidth)
		for setting := range flash {
			theirs, err := o.llamaRate(ctx, w, setting)
			if err != nil {
				return r, err
			}
			flash[setting] = append(flash[setting], theirs)
		}
	}
	for _, theirs := range flash {
		if r.theirs == nil || theirs.median() > r.theirs.median() {
			r.theirs = theirs
		}
	}
	return r, nil
}

func (o *options) llamaRate(ctx context.Context, w bench.Workload, flash bool) (float64, error) {
	// Every build takes these. Older ones read "on" as off, and say nothing.
	setting := "0"
	if flash {
		setting = "1"
	}
	out, err := o.llama(ctx, o.LlamaBench, "-p", w.Prefill, "-n", w.Decode, "-d", w.Depth, "-fa", setting, "-r", 1, "-o", "json").Output()
	if err != nil {
		return 0, failure(o.LlamaBench, err)
	}
	var runs []struct {
		Rate  float64 `json:"avg_ts"`
		Flash any     `json:"flash_attn"` // a boolean or a number, by build
	}
	if err := json.Unmarshal(out, &runs); err != nil || len(runs) != 1 || runs[0].Rate <= 0 {
		return 0, fmt.Errorf("%s did not print one result as JSON: is it llama-bench?", o.LlamaBench)
	}
	if used := runs[0].Flash; (used == true || used == 1.0) != flash {
		return 0, fmt.Errorf("%s was given -fa %s, and reports flash_attn %v", o.LlamaBench, setting, used)
	}
	return runs[0].Rate, nil
}

// llama is a llama.cpp command on the same file, threads and KV type, with no GPU.
func (o *options) llama(ctx context.Context, program string, more ...any) *exec.Cmd {
	kv := string(o.KV)
	if o.KV == device.KVInt8 {
		kv = "q8_0"
	}
	args := []string{"-m", o.Model, "-t", fmt.Sprint(o.Threads), "-ctk", kv, "-ctv", kv, "-ngl", "0"}
	for _, arg := range more {
		args = append(args, fmt.Sprint(arg))
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second // a wrapper script's child can outlive it, and hold its pipes
	return cmd
}

// failure adds a program's last words to its error.
func failure(program string, err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return fmt.Errorf("%s: %w%s", program, err, lastWords(exit.Stderr))
	}
	return err
}

// lastWords is a log's last line, if it has one, as the end of a message.
func lastWords(log []byte) string {
	said := strings.TrimSpace(string(log))
	if said == "" {
		return ""
	}
	return ": " + said[strings.LastIndex(said, "\n")+1:]
}

// measureBandwidth is the most bytes a second that the device's threads read from
// memory too large for any cache. One row times an f32 matrix does little else.
func measureBandwidth(ctx context.Context, dev device.Device) (float64, error) {
	shape := device.Shape{Type: device.F32, Rows: 1 << 19, Cols: 256}
	memory, err := dev.NewBuffer(device.BufferSpec{Role: device.RoleScratch, Size: shape.Size() + 4*shape.Rows})
	if err != nil {
		return 0, err
	}
	defer memory.Release()
	matrix := device.View{Buffer: memory, Shape: shape}
	product := device.View{Buffer: memory, Offset: shape.Size(), Shape: device.Shape{Type: device.F32, Rows: 1, Cols: shape.Rows}}

	// Pages that were never written all share one page of zeros.
	if _, err := timeOp(ctx, dev, &device.Op{Kind: device.Fill, Dst: matrix, Lanes: device.Range{To: 1}, Value: 1}); err != nil {
		return 0, err
	}
	best := time.Hour
	for range 8 {
		took, err := timeOp(ctx, dev, &device.Op{Kind: device.MatMul, Dst: product, Src: matrix.Slice(0, 1), Arg: matrix})
		if err != nil {
			return 0, err
		}
		best = min(best, took)
	}
	return float64(shape.Size()) / best.Seconds(), nil
}

func timeOp(ctx context.Context, dev device.Device, op *device.Op) (time.Duration, error) {
	cb, err := dev.NewCommandBuffer(device.Label{Phase: device.PhaseLoad, Path: device.PathStep})
	if err != nil {
		return 0, err
	}
	defer cb.Release()
	if err := cb.Dispatch(op); err != nil {
		return 0, err
	}
	start := time.Now()
	cb.Commit()
	err = device.Await(ctx, cb)
	return time.Since(start), err
}
