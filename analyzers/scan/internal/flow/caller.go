package flow

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sputter/sputter/analyzers/internal/rule"
	"github.com/sputter/sputter/analyzers/scan/internal/syntax"
)

// shortWrapper is about ten lines, in tokens.
const shortWrapper = 80

// passOn moves the duty to check from a thin wrapper to its callers. It reports
// false if the function is no wrapper, or has no caller in sight to take the duty.
func (t *tree) passOn(wait *wait) bool {
	wrapper, object := wait.function, wait.object
	gives := !wrapper.Result.Empty() && object != "" && wrapper.result() == object
	if !gives && (!wrapper.Result.Empty() || wrapper.Throws) {
		return false
	}
	if namesWait(wrapper.Name) && object.under(self) {
		if wrapper.lang == syntax.Go {
			wait.report("", "it forwards the wait, and sputtervet judges its callers")
		}
		return true // its callers are waits by name
	}
	short := wrapper.Body.Hi-wrapper.Body.Lo <= shortWrapper
	reachable := object.isParam() || object == self || wrapper.lang == syntax.Go && wrapper.Members && object.under(self)
	if !gives && (!reachable || strings.Contains(string(object), ".") && !short) {
		return false
	}
	key := duty{wrapper, object}
	if passed, known := t.passedOn[key]; known {
		return passed
	}
	if !t.enter() {
		return false
	}
	defer t.leave()
	t.passedOn[key] = false // a cycle of wrappers must end in a finding
	sites, duties := len(t.Sites), len(t.duties)
	passed := false
	callers := t.callersOf(wrapper)
	t.Sites = slices.Grow(t.Sites, len(callers))
	for _, c := range callers {
		buffer := c.expressionFor(object)
		// Semaphores and condition variables have a wait too.
		common := !isDistinctive(wrapper.Name) && c.file != wrapper.file || strings.EqualFold(wrapper.Name, "wait")
		if c.function == wrapper || common && !c.callsC(c.at) && !c.looksLikeBuffer(buffer) {
			continue
		}
		passed = true
		if namesWait(wrapper.Name) {
			if t.judged[c] {
				continue // for another wrapper of the same name
			}
			t.judged[c] = true
		}
		next := c.waitFor(buffer)
		if gives {
			next = c.waitForResult()
		} else {
			next.object = c.inCaller(object, c.at, wrapper)
		}
		next.origin = wait.origin
		if c.callsC(c.at) || gives || namesWait(wrapper.Name) {
			next.origin = new(wait.site(true, rule.UncheckedWait, ""))
			next.origin.Origin = wait.origin
		}
		next.judge()
	}
	elsewhere := func(c *call) bool { return c.function != wrapper && c.lang == wrapper.lang }
	if !passed && !gives && short && namesWait(wrapper.Name) && slices.ContainsFunc(t.symbols[wrapper.Name].calls, elsewhere) {
		wait.report("", "it forwards the wait, and every call of its name is judged")
		passed = true
	}
	// A long function, or one that returns the buffer, that none of its callers checks was not meant as a wrapper,
	// and one finding in it says more than one at every call.
	checks := func(s Site) bool { return s.Rule != rule.UncheckedWait && s.Rule != rule.DroppedVerdict }
	if passed && (gives || !short) && !slices.ContainsFunc(t.Sites[sites:], checks) {
		for _, undone := range t.duties[duties:] {
			t.passedOn[undone] = false
		}
		t.Sites, t.duties, passed = t.Sites[:sites], t.duties[:duties], false
	}
	t.passedOn[key], t.duties = passed, append(t.duties, key)
	return passed
}

// result returns the object that f's last statement returns.
func (f *function) result() path { return f.pathOf(f.returned(f.Body.Stmts[len(f.Body.Stmts)-1])) }

// waitForResult makes c a wait on the buffer that it returns.
func (c *call) waitForResult() *wait {
	w := &wait{call: c, subject: "the command buffer that " + c.name() + " returns"}
	if a, ok := c.assignment(c.stmt.Head); ok {
		w.object = c.held(c.slotOf(a), c.stmt.Head.Hi)
	} else {
		w.yields = opaqueValue // it is asked, or passed on, in the same statement
	}
	return w
}

// expressionFor returns the receiver or the argument that object is in the callee.
func (c *call) expressionFor(object path) syntax.Span {
	n, err := strconv.Atoi(string(object[1:strings.IndexAny(string(object)+".", ".[")]))
	if args := c.arguments(c.at); err == nil && n < len(args) {
		return args[n]
	}
	return receiverOf(c.tokens, c.at)
}

// isDistinctive reports whether a name has several words, so that a library's
// method, such as flush, is unlikely to share it.
func isDistinctive(name string) bool {
	return strings.Contains(name, "_") || strings.ToLower(name) != name
}

// callersOf returns the calls that can only be to f or, if it has the wait's name, may be.
func (t *tree) callersOf(f *function) []*call {
	if f.Name != "" && !t.Duties[f.Name] {
		t.Duties[f.Name] = true
		for _, c := range t.symbols[f.Name].calls {
			callees := c.exactCallees()
			if len(callees) == 0 {
				t.Lookalikes = append(t.Lookalikes, c.site(false, "", ""))
			}
			if len(callees) == 1 || namesWait(f.Name) {
				for _, callee := range callees {
					t.callers[callee] = append(t.callers[callee], c)
				}
			}
		}
	}
	return t.callers[f]
}

// exactCallees prefers the overloads that take just the arguments given.
func (c *call) exactCallees() []*function {
	callees, given := c.callees(c.at), len(c.arguments(c.at))
	exact := slices.DeleteFunc(slices.Clone(callees), func(f *function) bool { return len(f.Params) != given })
	if len(exact) > 0 {
		return exact
	}
	return callees
}

// findDroppedVerdicts reports the callers that ignore f, whose result says whether
// a buffer failed. A caller that hands the result on is such a function too.
func (t *tree) findDroppedVerdicts(f *function) {
	if t.verdicts[f] || f.Result.Empty() && !f.Throws || !t.enter() {
		return
	}
	defer t.leave()
	t.verdicts[f] = true
	callers := t.callersOf(f)
	if namesWait(f.Name) && len(f.Params) == 0 && !t.namedWaits[f.Name] {
		t.namedWaits[f.Name] = true
		// Every layer of a project tends to have a method of this name.
		callers = slices.DeleteFunc(slices.Clone(t.symbols[f.Name].calls), func(c *call) bool {
			return c.lang != f.lang || len(c.arguments(c.at)) > 0
		})
	}
	for _, c := range callers {
		if _, waits := c.waitsOn(); waits || !c.surelyCalls(f) {
			continue
		}
		switch {
		case c.dropsResult(c.stmt, c.at, f) && !t.dropped[c]:
			t.dropped[c] = true
			c.report(rule.DroppedVerdict, fmt.Sprintf(
				"%s tells whether the command buffer failed, and this call throws that away; handle its result", f.Name))
		case c.handsOn():
			t.findDroppedVerdicts(c.function)
		}
	}
}

// surelyCalls doubts a one-word name, unless it is called in its own file, or with
// no receiver and no variable to hide it.
func (c *call) surelyCalls(f *function) bool {
	onObject := c.tokens.Text(c.at-1) == "." && !c.callsC(c.at)
	if !onObject && c.lookup(path(f.Name), c.at) != nil || onObject && !f.Members {
		return false
	}
	return isDistinctive(f.Name) || c.file == f.file || c.ownerOf(c.at) == self && c.Members == f.Members
}

// handsOn reports whether the call's verdict becomes its caller's.
func (c *call) handsOn() bool {
	t := c.tokens
	if owner := c.stmt.Parent.Owner; owner != nil && owner.Kind == syntax.Simple {
		return false // it returns from a closure
	}
	if c.lang == syntax.Rust && t.Text(c.end()) == "?" || c.Throws && t.Text(chainStart(t, c.at)-1) == "try" {
		return true
	}
	whole := c.end() == c.stmt.Head.Hi || t.Text(c.end()+1) == "map_err"
	return whole && c.stmt.Kind == syntax.Simple && c.returns(c.stmt)
}
