package harness

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/sputter/sputter/engine"
)

// The values of [Request.Calls].
const (
	callsDecode  = "decode"  // Prefill, then Decode
	callsAdvance = "advance" // PrefillEmbeddings, then Advance
	callsVerify  = "verify"  // Prefill, then Verify and Rollback
)

// A stepper is the part of a session that a caller decodes with by itself.
type stepper interface {
	Len() int
	Window() int
	Prefill(context.Context, []int32) (int32, error)
	PrefillEmbeddings(context.Context, []float32) (int32, error)
	Decode(context.Context, int32) (int32, error)
	Advance(context.Context, []float32) (int32, error)
	Verify(context.Context, []int32) ([]int32, error)
	Rollback(int) error
}

// A directStream makes a reply by calls on its session, one call a step.
type directStream struct {
	ctx     context.Context
	session stepper
	file    *engine.File
	request *Request
	prompt  []int32

	// reply is the tokens made, of which the caller has the first taken.
	reply  []int32
	taken  int
	finish engine.Finish
	err    error
}

func (d *directStream) step() {
	if d.Done() {
		return
	}
	picks, err := d.call()
	switch {
	case err == nil:
		d.reply = append(d.reply, picks...)
	case errors.Is(err, engine.ErrContextLength) && len(d.reply) > 0:
		d.finish, d.err = engine.FinishLength, err
	default:
		d.finish, d.err = engine.FinishError, err
	}
}

func (d *directStream) call() (_ []int32, err error) {
	var pick int32
	switch n, calls := len(d.reply), d.request.Calls; {
	case n == 0 && calls == callsAdvance:
		pick, err = d.session.PrefillEmbeddings(d.ctx, d.embed(d.prompt...))
	case n == 0:
		pick, err = d.session.Prefill(d.ctx, d.prompt)
	case calls == callsAdvance:
		pick, err = d.session.Advance(d.ctx, d.embed(d.reply[n-1]))
	case calls == callsDecode:
		pick, err = d.session.Decode(d.ctx, d.reply[n-1])
	default:
		return d.verify(d.reply[n-1])
	}
	return []int32{pick}, err
}

// verify drafts what followed last in the prompt, or else the prompt's start.
func (d *directStream) verify(last int32) ([]int32, error) {
	most := min(engine.MaxVerify, d.request.MaxTokens-len(d.reply), max(1, d.session.Window()-d.session.Len()))
	draft := d.prompt[slices.Index(d.prompt, last)+1:]
	window := append([]int32{last}, draft[:min(len(draft), most-1)]...)
	picks, err := d.session.Verify(d.ctx, window)
	if err != nil {
		return nil, err
	}
	kept := 1
	for kept < len(window) && window[kept] == picks[kept-1] {
		kept++
	}
	return picks[:kept], d.session.Rollback(len(window) - kept)
}

// embed stands for a front end: each id gets a fixed vector, not the model's own.
func (d *directStream) embed(ids ...int32) (vectors []float32) {
	for _, id := range ids {
		for lane := range d.file.Info().Width {
			vectors = append(vectors, float32(math.Sin(float64(id)*float64(lane+1)+1)))
		}
	}
	return vectors
}

func (d *directStream) Next() (engine.Token, bool) {
	switch {
	case d.taken == d.request.MaxTokens:
		d.finish = engine.FinishLength
	case d.ctx.Err() != nil:
		d.Close()
	case d.taken < len(d.reply):
		d.taken++
		text := d.file.Text(d.reply[:d.taken])[len(d.file.Text(d.reply[:d.taken-1])):]
		return engine.Token{ID: d.reply[d.taken-1], Text: text}, true
	}
	return engine.Token{}, false
}

func (d *directStream) Done() bool                     { return d.finish != "" }
func (d *directStream) Result() (engine.Finish, error) { return d.finish, d.err }
func (d *directStream) Close()                         { d.finish = cmp.Or(d.finish, engine.FinishCancelled) }
