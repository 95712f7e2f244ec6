package flow

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sputter/sputter/analyzers/internal/rule"
	"github.com/sputter/sputter/analyzers/scan/internal/syntax"
)

// commits reports whether c commits a command buffer or, under Metal 4, gives some to a queue.
func (c *call) commits() bool {
	if !strings.HasPrefix(c.name(), "commit") {
		return false
	}
	receiver := receiverOf(c.tokens, c.at)
	if len(c.arguments(c.at)) == 0 {
		return c.name() == "commit" && c.isCommandBuffer(receiver)
	}
	return (c.name() == "commit" || strings.HasPrefix(c.name(), "commit_count")) && !receiver.Empty() &&
		(c.vocabulary().metal4 || c.vocabulary().metal && c.tokens.Text(c.at+2) == "[")
}

// submitted returns a wait for the work that c commits, or tells to signal an event.
func (c *call) submitted() *wait {
	args := c.arguments(c.at)
	if len(args) == 0 || !strings.HasPrefix(c.name(), "commit") {
		return c.waitFor(receiverOf(c.tokens, c.at))
	}
	return &wait{call: c, object: c.pathOf(args[len(args)-1]), subject: feedback}
}

func presents(name string) bool {
	return name == "present" || name == "presentDrawable" || name == "present_drawable" || name == "encodePresent"
}

// reportUnjudged reports the handlers and commits that no wait accounts for, so that
// a way of waiting that is not known here does not pass in silence.
func (f *function) reportUnjudged() {
	onScreen := slices.ContainsFunc(f.calls, func(c *call) bool { return presents(c.name()) })
	searched := false
	for _, c := range f.calls {
		h := f.handlers[c]
		switch {
		case f.lang == syntax.Go || h == nil && !c.commits() || f.lastWaitVia(maxHops) > c.at:
		case h != nil:
			h.judgeAlone()
		case onScreen || c.isWatched():
		case !searched && c.reportUnknownWait():
			return
		case !f.tree.metalWaits && !f.unjudged && !f.vocabulary().presents:
			c.report(rule.Unanalysed, "a command buffer is committed here, and no wait for one is found in the tree; scan the code that waits too, or "+byHand)
			searched, f.unjudged = true, true
		default:
			searched = true
			f.tree.Unwaited++
		}
	}
}

const byHand = "see that its outcome is checked, and suppress this with the reason"

// lastWaitVia returns the token of f's last wait, or last call that leads to one.
func (f *function) lastWaitVia(hops int) int {
	if f.waits[hops] == nil {
		f.waits[hops] = new(f.lastWait)
		for _, c := range slices.Backward(f.calls) {
			if hops > 0 && c.at > f.lastWait && (namesWait(c.name()) || slices.ContainsFunc(c.callees(c.at), func(callee *function) bool { return callee.lastWaitVia(hops-1) > 0 })) {
				*f.waits[hops] = c.at + 1
				break
			}
		}
	}
	return *f.waits[hops]
}

// judgeAlone judges a handler that nothing is seen to wait for, if it takes the place
// of a wait: it reads results, or tells someone that the work has ended.
func (h *handler) judgeAlone() {
	reads := (&walker{wait: h.wait}).resultRead(h.text) < h.text.Hi
	switch {
	case h.awaited || !reads && (!h.handsOn() || h.vocabulary().presents):
		return
	case h.effect > logged:
		h.report("", "the completion handler acts on the outcome")
	case h.effect == logged:
		h.report(rule.IneffectiveCheck, fmt.Sprintf("this handler reads the outcome of %s, but a failure goes on as a success; pass the error on", h.subject))
	case reads:
		h.report(rule.UncheckedWait, fmt.Sprintf("%s may have failed, and this handler reads results without its outcome; %s", h.subject, h.remedy()))
	default:
		h.report(rule.Unanalysed, fmt.Sprintf("this handler says that %s has ended, and not how, to code that is out of sight; pass the error on, or %s", h.subject, byHand))
	}
	h.awaited = true
}

// isWatched reports whether the buffer that c commits has a handler that was judged,
// or that acts on a failure.
func (c *call) isWatched() bool {
	work := c.submitted()
	if h := work.watcher(work.names()); h != nil && h.effect > logged {
		return true
	}
	h := c.watched(maxHops)[work.object]
	return h != nil && (h.awaited || h.limits)
}

var waitLike = regexp.MustCompile(`(?i)wait|sleep|yield|synchroni[sz]e|^(sync|join|recv|finish|poll|spin|block)`)

// reportUnknownWait reports the first thing after a commit that blocks or reads results, if any.
func (c *call) reportUnknownWait() bool {
	t := c.tokens
	for i := c.end(); i < c.Body.Hi && c.Name != "" && c.spend(1); i++ {
		switch word := t[i].Text; {
		case t[i].Kind != syntax.Word || strings.HasSuffix(word, "cheduled") || strings.HasPrefix(word, "encode"):
		case word == "while" && len(c.handlers) > 0, word == "await", t.Text(i-1) == "." && (resultReads[word] || namesWait(word)), t.Text(i+1) == "(" && waitLike.MatchString(word):
			(&call{c.function, c.stmt, i}).report(rule.Unanalysed, fmt.Sprintf(
				"this may wait for the command buffer committed on line %d, in a way that cannot be judged; %s", t[c.at].Line, byHand))
			return true
		}
	}
	return false
}
