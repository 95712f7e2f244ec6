package flow

import (
	"slices"

	"github.com/sputter/sputter/analyzers/scan/internal/syntax"
)

// simple walks a statement that has no branches of its own.
func (w *walker) simple(stmt *syntax.Stmt, st state) state {
	t, s := w.tokens, stmt.Head
	if s.Empty() || t[s.Lo].Debug && !w.debug {
		return st
	}
	if w.inside != nil && w.leavesToWaiter(stmt, &st) {
		return st
	}
	if w.throws(s) && w.swallows(stmt) {
		if at := w.mention(s); at < s.Hi {
			st.seen = at
		}
		return w.noteRead(s, st)
	}
	switch t[s.Lo].Text {
	case "break", "continue":
		return w.jump(stmt, st)
	case "throw", "@throw", "goto", "bail", "panic", "fatalError", "abort":
		return w.escape(s, st)
	}
	if w.returns(stmt) && (t[s.Lo].Text == "return" || !w.logs(s)) {
		return w.exit(stmt, st)
	}
	a, assigns := w.assignment(s)
	if w.yields == vkResult {
		a, assigns = w.storesResult(s)
	}
	if len(stmt.Blocks) > 0 && !assigns && w.mention(syntax.Span{Lo: s.Lo, Hi: stmt.Blocks[0].Lo}) == stmt.Blocks[0].Lo && st.stage == open {
		return w.enterClosures(stmt, st)
	}
	if st.stage != open {
		return w.afterFailure(stmt, w.noteRead(s, st))
	}
	if assigns && t.Text(a.target.Lo) != "_" {
		return w.assign(stmt, a, st)
	}
	if at := w.mention(s); at < s.Hi {
		return w.use(stmt, at, st)
	}
	return w.noteRead(s, st)
}

func (w *walker) throws(s syntax.Span) bool {
	first, second := w.tokens.Text(s.Lo), w.tokens.Text(s.Lo+1)
	return first == "throw" || first == "@throw" || first == "try" && second != "!" && second != "?"
}

func (w *walker) jump(stmt *syntax.Stmt, st state) state {
	switch {
	case w.breakTarget(stmt) == syntax.Switch:
		w.afterSwitch = join(w.afterSwitch, st)
	case st.stage == open, w.polls && w.stmt.Blocks[0].Has(stmt.Head.Lo):
		w.afterLoop = join(w.afterLoop, state{open, st.seen})
	default:
		return w.handle()
	}
	return state{}
}

// escape walks a statement that leaves, and not with success.
func (w *walker) escape(s syntax.Span, st state) state {
	w.exits++
	switch word := w.tokens[s.Lo].Text; {
	case st.stage == open && w.mention(s) == s.Hi:
		return state{}
	case word == "bail" || word == "throw" && w.lang == syntax.Swift:
		return w.handBack()
	}
	return w.handle()
}

// exit walks a statement that returns.
func (w *walker) exit(stmt *syntax.Stmt, st state) state {
	w.exits++
	result := w.returned(stmt)
	if v := w.evaluate(result); v.blind() && st.stage == open {
		return w.lose(state{stage: open, seen: result.Lo})
	} else if v.depends {
		return w.handBack()
	}
	st = w.noteRead(result, st)
	switch {
	case st.stage == open && w.depth > 0:
		w.afterClosure = join(w.afterClosure, st)
		return state{}
	case st.stage == open && w.admitsFailure(result), st.stage <= stored:
		return state{}
	case st.stage == open,
		st.stage == bypassed && (w.claimsSuccess(result) || w.retrying && stmt.Parent == w.Body && w.isNumber(result)),
		st.stage == failing && w.alwaysReturns(stmt):
		return w.lose(st)
	}
	return w.handBack()
}

// alwaysReturns reports whether stmt returns a constant, and the function returns
// that and nothing else from the wait on.
func (w *walker) alwaysReturns(stmt *syntax.Stmt) bool {
	t, last := w.tokens, w.Body.Stmts[len(w.Body.Stmts)-1]
	result := w.returned(stmt)
	text := spell(t, result)
	if !w.claimsSuccess(result) && text != "0" && text != "nil" || last == stmt || text != spell(t, w.returned(last)) {
		return false
	}
	for i := w.at; i < w.Body.Hi && w.spend(1); i++ {
		if t[i].Text == "return" && t.Text(i+1) != t.Text(result.Lo) {
			return false
		}
	}
	return true
}

// enterClosures walks closures as if each ran once, where it is written.
func (w *walker) enterClosures(stmt *syntax.Stmt, st state) state {
	outer := w.afterClosure
	w.depth++
	w.spend(len(stmt.Blocks))
	st = w.noteRead(syntax.Span{Lo: stmt.Head.Lo, Hi: stmt.Blocks[0].Lo}, st)
	for _, closure := range stmt.Blocks {
		w.afterClosure = state{}
		st = w.statements(closure.Stmts, st)
		st = join(st, w.afterClosure)
	}
	w.depth--
	w.afterClosure = outer
	return st
}

// afterFailure walks a statement on a path that knows of the failure.
func (w *walker) afterFailure(stmt *syntax.Stmt, st state) state {
	t, s := w.tokens, stmt.Head
	a, assigns := w.assignment(s)
	switch {
	case st.stage == settled || w.onlyReports(s) || w.isNoOp(stmt) || w.reportsNothing(stmt):
		return st
	case t.Find(s, "try", "?") < s.Hi && w.lang != syntax.C && !assigns || w.leadsWith(s, fatalName),
		st.stage == stored && (w.leadsWith(s, failureName) || t.Find(s, "commit") < s.Hi): // it is looked at, or new work starts
		return w.handle()
	case a.declares:
		w.remember(t.Text(a.target.Lo), w.evaluate(a.value))
		return st
	case st.stage != failing:
		w.retrying = w.retrying && !assigns && w.mention(s) == s.Hi
		return st
	}
	w.handle()
	callback := !assigns && w.pathOf(syntax.Span{Lo: s.Lo, Hi: s.Lo + 1}).isParam()
	if callback || assigns && a.target.Hi > a.target.Lo+1 {
		st.stage = stored
		return st
	}
	return state{}
}

func (w *walker) assign(stmt *syntax.Stmt, a assignment, st state) state {
	t := w.tokens
	name := t.Text(a.target.Lo)
	v := w.evaluate(a.value)
	if a.compound && v.depends {
		v = opaqueValue
	}
	if !v.depends {
		if a.target.Hi == a.target.Lo+1 && !a.compound {
			delete(w.variables, name)
		}
		return w.noteRead(stmt.Head, st)
	}
	st.seen = stmt.Head.Lo
	if v.opaque && (w.yields != opaqueValue || stmt != w.stmt) && w.mayLeave(a.value) {
		return w.handle()
	}
	if a.declares || w.isLocal(a.target) && !w.gathers(a) {
		w.remember(name, v)
		return st
	}
	if v.blind() {
		return st
	}
	w.handle()
	st.stage = stored
	return st
}

func (w *walker) isLocal(target syntax.Span) bool {
	b := w.lookup(path(w.tokens.Text(target.Lo)), target.Lo)
	return target.Hi == target.Lo+1 && b != nil && (!b.path.isParam() || !b.value.Empty())
}

// gathers spots "ok = ok && ...", which collects the outcomes of a loop.
func (w *walker) gathers(a assignment) bool {
	return a.compound || w.tokens.Find(a.value, w.tokens.Text(a.target.Lo)) < a.value.Hi
}

// mayLeave reports whether evaluating s can throw, return or abort.
func (f *function) mayLeave(s syntax.Span) bool {
	t := f.tokens
	for i := s.Lo; i < s.Hi && f.spend(1); i++ {
		switch text := t[i].Text; {
		case text == "?" && f.lang == syntax.Rust, text == "try" && t.Text(i+1) != "?":
			return true
		case text == "return", text == "throw", text == "panic", text == "bail", text == "unwrap", text == "expect":
			return true
		}
	}
	return false
}

// use walks a call or an expression that mentions the outcome at a token.
func (w *walker) use(stmt *syntax.Stmt, at int, st state) state {
	t, s := w.tokens, stmt.Head
	st.seen = at
	if w.onlyReports(s) {
		return st
	}
	_, direct := outcome(t[at].Text)
	_, variable := w.variableAt(at)
	if dropped := w.discarded(stmt); direct || variable {
		if !dropped.Empty() && !w.evaluate(dropped).opaque {
			return st
		}
	} else if !slices.ContainsFunc(w.callees(at), func(helper *function) bool { return w.heeds(stmt, at, helper) }) {
		return st
	}
	// assert(status >= completed) asserts nothing.
	if open := t.Find(s, "("); open < at && at < t.Partner(open) && w.evaluate(t.Split(t.Inside(open), ",")[0]).blind() {
		return st
	}
	return w.handle()
}

// heeds reports whether a call lets a helper's reading of the outcome count: its
// answer is used, or it can act by itself.
func (w *walker) heeds(stmt *syntax.Stmt, at int, helper *function) bool {
	if !w.dropsResult(stmt, at, helper) {
		return true
	}
	t := helper.tokens
	for i := helper.Body.Lo; i < helper.Body.Hi && !helper.Throws && w.spend(1); i++ {
		if t[i].Kind == syntax.Word && fatalName.MatchString(t[i].Text) || t[i].Text == "=" && t.Text(i-2) == "." {
			return true
		}
	}
	return false
}
