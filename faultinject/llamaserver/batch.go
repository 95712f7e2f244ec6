package llamaserver

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
)

// A batch is the input of one call of llama_decode.
type batch struct {
	rows []row
	// held is the positions that all slots hold before it.
	held int
}

// A row is one token of a batch.
type row struct {
	slot, position int
	// output is its place among the rows that have logits, or -1.
	output  int
	request int
	phase   device.Phase
}

// loading stands for the batch outside any call of llama_decode.
var loading = batch{rows: []row{{position: -1, output: -1, request: device.NoRequest, phase: device.PhaseLoad}}}

// parseBatch reads a batch event. Its rows are the load's, until requests claim them.
func parseBatch(text string) batch {
	var numbers []int
	for word := range strings.FieldsSeq(text) {
		n, _ := strconv.Atoi(word)
		numbers = append(numbers, n)
	}
	b := batch{held: numbers[0]}
	outputs := 0
	for fields := range slices.Chunk(numbers[1:], 3) {
		r := row{slot: fields[0], position: fields[1], output: -1, request: device.NoRequest, phase: device.PhaseLoad}
		if fields[2] != 0 {
			r.output = outputs
			outputs++
		}
		b.rows = append(b.rows, r)
	}
	return b
}

func (r *row) work() faultinject.Work {
	return faultinject.Work{Phase: r.phase, Request: r.request, Positions: device.Range{From: r.position, To: r.position + 1}}
}

// selected is the indexes of the rows that a fault's selectors match. A batch may
// mix one request's prefill with another's decode, so each row has its own phase.
func (b *batch) selected(f faultinject.Fault) (indexes []int) {
	for i, r := range b.rows {
		if f.Selects(r.work()) && allows(f.Row, i) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func allows(selector, n int) bool { return selector == faultinject.Any || selector == n }

// label describes the batch for the trace, with the request that it belongs to,
// if there is only one.
func (b *batch) label() (label device.Label, request int) {
	label = device.Label{Phase: b.rows[0].phase, Path: device.PathStep}
	for i, r := range b.rows {
		if i > 0 && r.slot == b.rows[i-1].slot {
			label.Spans[len(label.Spans)-1].Rows++
		} else if r.position >= 0 {
			label.Spans = append(label.Spans, device.Span{Owner: device.Owner{Request: r.request}, Pos: r.position, Rows: 1})
		}
	}
	if len(label.Spans) > 1 {
		label.Path = device.PathBatch
		return label, device.NoRequest
	}
	return label, b.rows[0].request
}

// ownsCache reports whether every position in the cache is of a slot in the batch.
func (b *batch) ownsCache() bool {
	label, _ := b.label()
	own := 0
	for _, span := range label.Spans {
		own += span.Pos
	}
	return own == b.held
}
