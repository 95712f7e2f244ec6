package flow

import (
	"maps"
	"slices"

	"github.com/sputter/sputter/analyzers/scan/internal/syntax"
)

// A stage says how far a failure of the buffer has been dealt with on a path.
// Where paths join, the greatest stands.
type stage uint8

const (
	settled  stage = iota // no failure comes this way
	stored                // it was recorded, and the results must not be read
	bypassed              // it skipped the work that success does
	failing               // only a failure comes this way, and nothing has been done
	open                  // it goes the same way as success
)

type state struct {
	stage stage
	seen  int // the token at which the outcome was read to no effect, or 0
}

func join(a, b state) state {
	if a.stage > b.stage || a.stage == b.stage && a.seen < b.seen {
		return a
	}
	return b
}

// A walker follows the paths from one wait, supposing that the buffer failed.
// Loops are walked once, so that every path runs forward through the text.
type walker struct {
	*wait
	names     []path
	inside    *handler         // the completion handler being walked, if it is one
	timeout   string           // the variable that says whether the wait timed out
	pending   bool             // suppose that the buffer is still running, not that it failed
	nesting   int              // of the expression being evaluated
	exits     int              // how many paths have returned, thrown or aborted
	variables map[string]value // those that were given the outcome after the wait
	assumed   []string         // the conditions under which the wait is made
	debug     bool             // the wait itself is only in debug builds

	afterLoop, afterSwitch, afterClosure state
	depth                                int // how many closures have been entered

	// retrying means that success breaks out of a counted loop, and that nothing
	// has recorded the failure. After the last turn, the two go on alike.
	retrying bool

	leak      *state // the first path on which the failure is lost
	read      int    // the first token that reads results too early, or 0
	spins     bool   // a poll never ends
	checked   bool   // some path deals with the failure
	handsBack bool   // one does so by returning or throwing
	handles   bool   // one does so in another way
}

// follow walks from the wait to the end of its function.
func follow(wait *wait, names []path, st state) *walker {
	w := &walker{wait: wait, names: names, variables: maps.Clone(wait.kept), checked: st.stage == stored, debug: wait.tokens[wait.at].Debug}
	w.assumeConditions()
	st = w.ownStatement(st)
	for stmt := wait.stmt; stmt != nil && w.spend(1); stmt = stmt.Parent.Owner {
		stmt = stmt.ChainStart()
		st = w.statements(stmt.Parent.Stmts[stmt.Index+1:], st)
		switch owner := stmt.Parent.Owner; {
		case owner == nil:
		case owner.Kind == syntax.Loop:
			if st.stage == open && !w.evaluate(owner.Head).depends {
				w.forgetIteration(stmt.Parent)
			}
			st, w.afterLoop = join(st, w.afterLoop), state{}
		case owner.Kind == syntax.Switch:
			st, w.afterSwitch = join(st, w.afterSwitch), state{}
		case owner.Kind == syntax.Defer, owner.Kind == syntax.Simple && w.leadsWith(owner.Head, asyncName):
			st = w.end(st) // what follows in the text does not follow in time
		}
	}
	w.end(st)
	return w
}

// ownStatement walks what the wait's own statement does with it.
func (w *walker) ownStatement(st state) state {
	switch {
	case w.stmt.Kind == syntax.Loop && (w.polls || w.yields.depends):
		return w.poll(st)
	case w.yields.depends:
		return w.statement(w.stmt, st)
	case w.stmt.Kind == syntax.If || w.stmt.Kind == syntax.Switch:
		return w.pastTimeout(w.stmt, st)
	}
	if a, ok := w.assignment(w.stmt.Head); ok && a.value.Has(w.at) {
		w.timeout = w.tokens.Text(a.target.Lo)
	}
	return st
}

// pastTimeout walks a test for a timeout. The arm that matters is the one that has none.
func (w *walker) pastTimeout(test *syntax.Stmt, st state) state {
	for _, arm := range test.Blocks {
		if w.mention(arm.Span) < arm.Hi || w.resultRead(arm.Span) < arm.Hi {
			return w.statements(arm.Stmts, st)
		}
	}
	return st
}

// remember records what a variable was given.
func (w *walker) remember(name string, v value) {
	if w.variables == nil {
		w.variables = map[string]value{}
	}
	w.variables[name] = v
}

// assumeConditions lets "if sync { wait }" be checked by "if sync { check }".
func (w *walker) assumeConditions() {
	const levels = 4
	block := w.stmt.Parent
	for i := 0; i < levels && block.Owner != nil; i, block = i+1, block.Owner.Parent {
		if owner := block.Owner; owner.Kind == syntax.If && block == owner.Blocks[0] {
			w.assumed = append(w.assumed, spell(w.tokens, owner.Head))
		}
	}
}

// forgetIteration drops the names that the loop's next turn gives to another
// buffer, so that a check after the loop of only the last is not taken for all.
func (w *walker) forgetIteration(body *syntax.Block) {
	if w.names[0].madeIn(syntax.Span{Lo: body.Lo, Hi: body.Hi + 1}) {
		w.names = slices.DeleteFunc(slices.Clone(w.names), func(p path) bool { return !p.isElement() })
		w.names = append(w.names, "")
	}
	w.variables = maps.Clone(w.kept)
}

// end judges a path that runs off the end of the function.
func (w *walker) end(st state) state {
	if st.stage >= failing {
		return w.lose(st)
	}
	return state{}
}

func (w *walker) lose(st state) state {
	if w.leak == nil {
		w.leak = &st
	}
	return state{}
}

func (w *walker) handle() state {
	w.checked, w.handles = true, true
	return state{}
}

func (w *walker) handBack() state {
	w.checked, w.handsBack = true, true
	return state{}
}

func (w *walker) statements(list []*syntax.Stmt, st state) state {
	for _, stmt := range list {
		if st.stage == settled || w.leak != nil || !w.spend(1) {
			return state{}
		}
		st = w.statement(stmt, st)
	}
	return st
}

func (w *walker) statement(stmt *syntax.Stmt, st state) state {
	switch stmt.Kind {
	case syntax.Simple:
		return w.simple(stmt, st)
	case syntax.Group:
		return w.statements(stmt.Blocks[0].Stmts, st)
	case syntax.Defer:
		return st
	}
	if stmt.Kind == syntax.Loop {
		outer := w.afterLoop
		w.afterLoop = state{}
		st = w.statements(stmt.Blocks[0].Stmts, w.noteRead(stmt.Head, st))
		st, w.afterLoop = join(st, w.afterLoop), outer
		return st
	}
	if st.stage < failing {
		return state{} // the branch may well test what was recorded
	}
	if w.timeout != "" && w.tokens.Find(stmt.Head, w.timeout) < stmt.Head.Hi && w.mention(stmt.Head) == stmt.Head.Hi {
		return w.pastTimeout(stmt, st)
	}
	if stmt.Kind == syntax.If {
		return w.conditional(stmt, st)
	}
	return w.selection(stmt, st)
}

func (w *walker) noteRead(s syntax.Span, st state) state {
	at := w.resultRead(s)
	switch {
	case at == s.Hi || st.stage == settled:
	case st.stage != open:
		return w.lose(st)
	case w.read == 0:
		w.read = at
	}
	return st
}

func (w *walker) conditional(stmt *syntax.Stmt, st state) state {
	v := w.evaluate(stmt.Head).truth()
	if v.depends {
		st.seen = stmt.Head.Lo
	} else {
		st = w.noteRead(stmt.Head, st)
	}
	then, otherwise := stmt.Blocks[0], stmt.Blocks[1]
	switch {
	case v.opaque:
		return w.opaqueTest(stmt, st)
	case v.failed == unknown && (v.depends || st.stage == failing) && w.guardsReport(stmt):
		return w.handle()
	case v.failed == unknown:
		return join(w.statements(then.Stmts, st), w.statements(otherwise.Stmts, st))
	case v.failed == 0:
		then, otherwise = otherwise, then
	}
	if v.failed == v.completed {
		return w.statements(then.Stmts, st)
	}
	return w.diverge(st, otherwise, func(st state) state { return w.statements(then.Stmts, st) })
}

// guardsReport spots a condition on the very thing that takes the failure, as in
// "if (out) *out = error" and "if (ok && failed) ok = false".
func (w *walker) guardsReport(stmt *syntax.Stmt) bool {
	t, body := w.tokens, stmt.Blocks[0].Stmts
	if len(body) == 0 || w.logs(body[len(body)-1].Head) {
		return false
	}
	target := bare(t, body[len(body)-1].Head).Lo
	if t.Text(target+1) == "." && w.isBuffer(w.pathOf(syntax.Span{Lo: target, Hi: target + 1})) {
		return false
	}
	return t.IsName(target) && t.Find(stmt.Head, t.Text(target)) < stmt.Head.Hi
}

// diverge walks the arm that only a failure takes, and says where that leaves
// the failure when the arm that success takes joins it.
func (w *walker) diverge(st state, success *syntax.Block, walkFailure func(state) state) state {
	before := st.stage
	st.stage = failing
	if st = walkFailure(st); st.stage != failing || before == failing || w.leaves(success) {
		return st
	}
	if w.idle(success) && w.resultRead(success.Span) == success.Hi {
		st.stage = open
	} else {
		st.stage, w.checked, w.retrying = bypassed, true, w.endsRetries(success)
	}
	return st
}

// endsRetries reports whether a block only breaks out of a loop that also ends by itself.
func (w *walker) endsRetries(block *syntax.Block) bool {
	if len(block.Stmts) != 1 || spell(w.tokens, block.Stmts[0].Head) != "break" {
		return false
	}
	loop := block.Owner.Parent.Owner
	return block.Owner.Kind == syntax.If && loop != nil && loop.Kind == syntax.Loop &&
		w.tokens.Find(loop.Head, "in", "<", "<=") < loop.Head.Hi
}

func (w *walker) leaves(block *syntax.Block) bool {
	if len(block.Stmts) == 0 {
		return false
	}
	last := block.Stmts[len(block.Stmts)-1]
	return last.Kind == syntax.Simple && (w.returns(last) || w.tokens.Text(last.Head.Lo) == "continue")
}

// opaqueTest gives a test that cannot be evaluated the benefit of the doubt, so
// long as it decides something.
func (w *walker) opaqueTest(stmt *syntax.Stmt, st state) state {
	for _, arm := range stmt.Blocks {
		if !w.idle(arm) || w.resultRead(arm.Span) < arm.Hi {
			return w.handle()
		}
	}
	return st
}

func (w *walker) selection(stmt *syntax.Stmt, st state) state {
	for _, pattern := range stmt.Patterns {
		w.spend(1 + pattern.Hi - pattern.Lo)
	}
	v := w.evaluate(stmt.Head)
	if v.depends {
		st.seen = stmt.Head.Lo
	}
	if v.depends && (v.failed == unknown || v.completed == unknown || w.tokens.Text(stmt.Head.Lo) == "(") {
		return w.opaqueTest(stmt, st)
	}
	armFor := func(n int) int {
		if i := slices.IndexFunc(stmt.Patterns, func(p syntax.Span) bool { return w.matches(p, n) }); i >= 0 {
			return w.landing(stmt, i)
		}
		return len(stmt.Blocks)
	}
	if !v.depends {
		out := state{}
		if w.lang == syntax.C && armFor(unknown-1) == len(stmt.Blocks) {
			out = st // there is no default
		}
		for i := range stmt.Blocks {
			out = join(out, w.arm(stmt, i, st))
		}
		return out
	}
	failure, success := armFor(v.failed), armFor(v.completed)
	if failure == success {
		return w.arm(stmt, failure, st)
	}
	other := &syntax.Block{}
	if success < len(stmt.Blocks) {
		other = stmt.Blocks[success]
	}
	return w.diverge(st, other, func(st state) state { return w.arm(stmt, failure, st) })
}

// landing skips the empty cases that share the next one's statements.
func (w *walker) landing(stmt *syntax.Stmt, i int) int {
	for w.lang == syntax.C && i < len(stmt.Blocks) && len(stmt.Blocks[i].Stmts) == 0 {
		i++
	}
	return i
}

func (w *walker) arm(stmt *syntax.Stmt, i int, st state) state {
	outer := w.afterSwitch
	w.afterSwitch = state{}
	for ; i < len(stmt.Blocks) && st.stage != settled && w.spend(1); i++ {
		if st = w.statements(stmt.Blocks[i].Stmts, st); w.lang != syntax.C {
			break // only C falls through
		}
	}
	st, w.afterSwitch = join(st, w.afterSwitch), outer
	return st
}
