package paths

import (
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/naming"
)

// The bounds of one walk. A function that needs more is reported as
// unanalysed, never passed.
const (
	maxStates  = 20000
	maxRetries = 200
)

// A walk follows every path through one function, supposing that one command
// buffer has failed.
type walk struct {
	*checker
	fn      *ssa.Function
	site    *site                         // nil when the walk starts at a helper's entry
	names   []naming.Place                // where the buffer is found
	defines map[ssa.Value]bool            // what those names are made from
	sweeps  map[*ssa.BasicBlock]ssa.Value // loops that meet the buffer, by header
	depth   int                           // helpers entered to get here

	forks   map[edge]*fork
	seen    map[visit]bool
	endings []ending
	touched bool // some instruction used the outcome
	retries int
	gaveUp  bool
}

type edge struct{ from, to *ssa.BasicBlock }

type visit struct {
	block *ssa.BasicBlock
	state string
}

func (c *checker) newWalk(fn *ssa.Function, from *site, buffers []naming.Place) *walk {
	w := &walk{checker: c, fn: fn, site: from, forks: map[edge]*fork{}, seen: map[visit]bool{}}
	var at ssa.Instruction
	if from != nil {
		at = from.at
	}
	for _, buffer := range buffers {
		w.names = append(w.names, c.Aliases(fn, buffer, at)...)
	}
	w.findDefinitions(at)
	w.findSweeps()
	return w
}

// follow runs a block from one instruction on, and then its successors.
func (w *walk) follow(block *ssa.BasicBlock, from int, s *state) {
	for _, instr := range block.Instrs[from:] {
		switch instr := instr.(type) {
		case *ssa.Phi:
		case *ssa.Jump:
			w.enter(edge{block, block.Succs[0]}, s)
		case *ssa.If:
			w.branch(instr, s)
		case *ssa.Return:
			w.returns(instr, s)
		case *ssa.Panic:
			w.panics(instr, s)
		default:
			if !w.step(instr, s) {
				return
			}
		}
	}
}

// enter crosses an edge, unless a path in the same state already has.
func (w *walk) enter(e edge, s *state) {
	w.choosePhis(e, s)
	if counter := w.sweeps[e.to]; counter != nil {
		delete(s.bound, counter)
		if !e.to.Dominates(e.from) {
			s.bound[counter] = naming.Place{Root: counter, Path: naming.AnyIndex}
		}
	}
	w.forgetDead(e.to, s)
	here := visit{e.to, s.key()}
	if w.seen[here] {
		return
	}
	if len(w.seen) >= maxStates {
		w.gaveUp = true
		return
	}
	w.seen[here] = true
	w.follow(e.to, 0, s)
}

// choosePhis gives each φ-node of a block its value on the edge taken.
func (w *walk) choosePhis(e edge, s *state) {
	before := s.clone()
	taken := slices.Index(e.to.Preds, e.from)
	rejoins := s.fork != nil && !s.failing(e.to) && (s.failing(e.from) || s.fork.edge == e)
	for _, instr := range e.to.Instrs {
		phi, ok := instr.(*ssa.Phi)
		if !ok {
			return
		}
		chosen := phi.Edges[taken]
		known := w.valueOf(chosen, before)
		if rejoins && slices.ContainsFunc(phi.Edges, func(other ssa.Value) bool { return !ir.SameValue(other, chosen) }) {
			known = s.fork.mark(chosen, known)
		}
		s.set(phi, known)

		if w.sweeps[e.to] == ssa.Value(phi) {
			continue
		}
		delete(s.bound, phi)
		if at := w.Resolve(chosen, before.bound); w.holds(at) {
			s.bound[phi] = at
		} else if w.defines[phi] {
			s.bound[phi] = another(phi)
		}
	}
}

// another is the place of v once it no longer means the buffer that failed.
func another(v ssa.Value) naming.Place { return naming.Place{Root: v, Path: "'"} }

// branch takes the sides of a test that a failure can take.
func (w *walk) branch(test *ssa.If, s *state) {
	block := test.Block()
	cond := w.valueOf(test.Cond, s)
	w.touched = w.touched || cond.Derived
	take := func(side bool, parts bool) {
		next := s.clone()
		e := edge{block, block.Succs[1]}
		if side {
			e.to = block.Succs[0]
		}
		w.assume(test.Cond, ir.Truth(side), next, false)
		next.tested = next.tested || cond.Derived
		if parts && !s.failing(block) {
			next.fork = w.forkAt(e)
		}
		w.enter(e, next)
	}
	switch {
	case w.mustEnter(block, s):
		take(true, false)
	case cond.Bad.Kind != ir.Unknown:
		take(cond.Bad.IsSet(), cond.tells())
	case cond == opaque && !s.failing(block):
		w.either(func() { take(true, true) }, func() { take(false, true) })
	default:
		take(true, cond.Derived && cond.Good != ir.Truth(true))
		take(false, cond.Derived && cond.Good != ir.Truth(false))
	}
}

// either keeps the first of two walks if it is sound, and otherwise the second.
// It is for a test of the outcome whose failing side cannot be computed.
func (w *walk) either(first, second func()) {
	count, seen := len(w.endings), maps.Clone(w.seen)
	first()
	if !w.gaveUp && slices.ContainsFunc(w.endings[count:], ending.flawed) {
		w.endings, w.seen = w.endings[:count], seen
		w.retries++
		if w.gaveUp = w.retries > maxRetries; !w.gaveUp {
			second()
		}
	}
}
