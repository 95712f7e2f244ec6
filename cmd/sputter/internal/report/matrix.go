package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/explore"
)

// columns is the kinds of fault, with poison by its target.
var columns = [...]string{
	"none", "fail", "stall", "skip", "panic", "memory", "stub", "pick",
	"logits", "hidden", "kv", "free-kv", "weights", "alloc", "kv-limit", "wire",
}

func columnOf(f faultinject.Fault) int {
	return slices.Index(columns[:], cmp.Or(string(f.Target), string(f.Kind)))
}

// A matrix counts cases by site and fault. Its rows are in the order first met.
type matrix struct {
	Name  string
	Rows  []*matrixRow
	Total cell
	named map[string]*matrixRow
}

type matrixRow struct {
	Name  string
	cells [len(columns)]cell
}

type cell struct {
	Cases, Failed int
	// First is the anchor of the first case that failed.
	First string
}

func (c *cell) add(one explore.Case) {
	c.Cases++
	if failed(one) {
		c.Failed++
		c.First = cmp.Or(c.First, anchor(one))
	}
}

func (c cell) String() string {
	switch {
	case c.Cases == 0:
		return "."
	case c.Failed == 0:
		return fmt.Sprint(c.Cases)
	default:
		return fmt.Sprintf("%d/%d", c.Failed, c.Cases)
	}
}

// add counts a case once in the column of each kind of fault that it has.
func (m *matrix) add(name string, c explore.Case) {
	r := m.named[name]
	if r == nil {
		r = &matrixRow{Name: name}
		m.named[name], m.Rows = r, append(m.Rows, r)
	}
	m.Total.add(c)
	has := [len(columns)]bool{0: len(c.Scenario.Faults) == 0}
	for _, f := range c.Scenario.Faults {
		has[columnOf(f)] = true
	}
	for i := range r.cells {
		if has[i] {
			r.cells[i].add(c)
		}
	}
}

// used picks, from a value for each column, those of the columns with a case.
func used[T any](m *matrix, all []T) []T {
	var kept []T
	for i, value := range all {
		if slices.ContainsFunc(m.Rows, func(r *matrixRow) bool { return r.cells[i].Cases > 0 }) {
			kept = append(kept, value)
		}
	}
	return kept
}

// Columns and Cells leave out the columns that have no case.
func (m *matrix) Columns() []string         { return used(m, columns[:]) }
func (m *matrix) Cells(r *matrixRow) []cell { return used(m, r.cells[:]) }

type matrices []*matrix

// named looks from the end, where the cases of a search are being added.
func (list *matrices) named(name string) *matrix {
	for _, m := range slices.Backward(*list) {
		if m.Name == name {
			return m
		}
	}
	m := &matrix{Name: name, named: map[string]*matrixRow{}}
	*list = append(*list, m)
	return m
}
