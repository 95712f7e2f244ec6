package flow

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sputter/sputter/analyzers/internal/rule"
	"github.com/sputter/sputter/analyzers/scan/internal/syntax"
)

// vkCalls gives the number of arguments of each submit and wait, by its name in
// lower case with no prefix, suffix or underscore.
var vkCalls = map[string]int{
	"queuesubmit": 4, "queuesubmit2": 4, "waitforfences": 5, "waitsemaphores": 3, "queuewaitidle": 1, "devicewaitidle": 1,
	"getfencestatus": 2, "getsemaphorecountervalue": 3,
}

// vkName allows for tables of entry points, which often drop the "vk" or add to it.
var vkName = regexp.MustCompile(`^(?:\w*(vk|Vk)|[pf]|pfn|fn|fp)?([QWDG][A-Za-z]+?2?)(?:KHR)?$`)

// judgeVulkan judges c, and reports true, if it is one of Vulkan's submits or waits.
// Their result is the only word of a lost device.
func (c *call) judgeVulkan() bool {
	name := c.name()
	asks := strings.HasSuffix(name, "FenceStatus") || strings.Contains(name, "GetSemaphoreCounterValue")
	if asks && !c.isPolled() || !asks && !strings.Contains(name, "ubmit") && !strings.Contains(name, "ait") {
		return false
	}
	w := &wait{call: c, subject: name, yields: vkResult}
	switch match := vkName.FindStringSubmatch(name); {
	case c.lang == syntax.Rust && strings.Contains(name, "_") && c.tokens.Text(c.at-1) == "." && vkCalls[strings.ReplaceAll(name, "_", "")] > 0 && len(c.callees(c.at)) == 0:
		w.judgeAsh()
	case match != nil && c.takesArguments(vkCalls[strings.ToLower(match[2])], match[1] != ""):
		w.judgeResult()
	case !c.isVulkanHpp():
		return false
	case name != "getFenceStatus" && slices.ContainsFunc(c.arguments(c.at), c.isAddress):
		w.judgeResult() // the overloads that take pointers do not throw
	case (&walker{wait: w}).swallows(c.stmt):
		w.reportIgnored()
	default:
		w.report("", "Vulkan-Hpp throws if it fails")
	}
	return true
}

// isPolled reports whether c is a loop's condition, or all that a loop does but pause.
func (c *call) isPolled() bool {
	loop := c.stmt.Parent.Owner
	return c.stmt.Kind == syntax.Loop || c.stmt.Kind == syntax.Simple && loop != nil && loop.Kind == syntax.Loop &&
		c.tokens.Find(loop.Head, ";", ":") == loop.Head.Hi && (len(c.stmt.Parent.Stmts) == 1 || len(c.stmt.Parent.Stmts) == 2 && c.onlyPauses(loop))
}

// judgeAsh looks for the ways to be rid of a Result that satisfy Rust's compiler.
func (w *wait) judgeAsh() {
	t, end := w.tokens, w.end()
	if t.Text(end) == ")" && !t.EndsOperand(t.Partner(end)-1) { // it was an unsafe block
		end++
	}
	method, fallback := t.Text(end+1), t.Inside(min(end+2, len(t)-1))
	fallback.Lo = t.Find(syntax.Span{Lo: fallback.Lo + 1, Hi: fallback.Hi}, "|") + 1
	if t.Text(fallback.Lo) == "{" && t.Find(t.Inside(fallback.Lo), ";") >= fallback.Hi-2 {
		fallback = t.Inside(fallback.Lo)
	}
	tested := w.stmt.Kind == syntax.If || w.stmt.Kind == syntax.Switch
	switch {
	case w.isDiscarded(), method == "unwrap_or", method == "unwrap_or_default":
		w.reportDropped()
	case method == "unwrap_or_else" && w.logs(fallback),
		tested && !w.mayLeave(w.stmt.Head) && !slices.ContainsFunc(w.stmt.Blocks, func(arm *syntax.Block) bool { return !w.idle(arm) }):
		w.reportIgnored()
	default:
		w.report("", "the result is used")
	}
}

func (w *wait) reportIgnored() {
	w.report(rule.IneffectiveCheck, "a failure of "+w.subject+" is caught, but goes on as a success; pass the error on")
}

// takesArguments reports whether c can be Vulkan's function of n arguments. With "vk"
// in its name it may be a wrapper of that, if it has a result.
func (c *call) takesArguments(n int, prefixed bool) bool {
	callees := c.callees(c.at)
	if prefixed {
		return n > 0 && !slices.ContainsFunc(callees, func(f *function) bool { return f.Result.Empty() && !f.Macro })
	}
	return n > 0 && n == len(c.arguments(c.at)) && len(callees) == 0
}

// judgeResult judges the wait or, if it is a macro's value, each use of the macro.
func (w *wait) judgeResult() {
	if owner := w.stmt.Parent.Owner; owner != nil && owner.Kind == syntax.Simple && w.tokens.Text(w.end()) == "}" {
		w = w.from(&call{w.function, owner, w.at}) // the braces initialise a variable
	}
	if outer := chainStart(w.tokens, w.at) - 2; w.stmt.Head.Has(outer) && w.tokens[outer+1].Text == "(" && slices.ContainsFunc(w.callees(outer), (*function).onlyEvaluates) {
		w = w.from(&call{w.function, w.stmt, outer})
	}
	if !w.Macro || len(w.Body.Stmts) > 1 || w.stmt.Parent != w.Body || !w.isDiscarded() {
		w.judge()
		return
	}
	for _, use := range w.tree.callersOf(w.function) {
		w.from(use).judge()
	}
}

// onlyEvaluates reports whether f is a macro that stands for its argument, as VK_CHECK
// often does in a release build.
func (f *function) onlyEvaluates() bool {
	body := f.Body.Stmts
	if len(body) == 1 && body[0].Kind == syntax.Loop { // do { } while (0)
		body = body[0].Blocks[0].Stmts
	}
	return f.Macro && len(f.Params) == 1 && len(body) == 1 && body[0].Kind == syntax.Simple && spell(f.tokens, bare(f.tokens, body[0].Head)) == f.Params[0]
}

// storesResult reads the declarations of a VkResult that are not plain assignments:
// one with an attribute, and one with an initialiser in brackets.
func (w *walker) storesResult(s syntax.Span) (assignment, bool) {
	t := w.tokens
	if t[s.Lo].Text == "[" {
		s.Lo = t.Next(s.Lo)
	}
	if open := t.Find(s, "{", "("); s.Has(w.at) && w.declared(s) != "" && t.Find(s, "=") == s.Hi && open < w.at {
		return assignment{target: syntax.Span{Lo: open - 1, Hi: open}, value: t.Inside(open), declares: true}, true
	}
	return w.assignment(s)
}

func (c *call) isVulkanHpp() bool {
	switch receiver := spell(c.tokens, receiverOf(c.tokens, c.at)); c.name() {
	case "submit", "submit2":
		if !strings.Contains(strings.ToLower(receiver), "queue") && !c.vocabulary().queues[receiver] || len(c.arguments(c.at)) == 0 {
			return false
		}
	case "waitForFences", "waitSemaphores", "waitIdle", "getFenceStatus":
	default:
		return false
	}
	return c.lang == syntax.C && c.tokens.Text(c.at-1) == "." && c.vocabulary().vulkanHpp && len(c.callees(c.at)) == 0
}

func (c *call) isAddress(arg syntax.Span) bool {
	return c.tokens.Text(arg.Lo) == "&" || c.tokens.Text(arg.Hi-3) == "data"
}

// The values of VkResult that a test can tell apart.
const (
	vkOtherError = -3
	vkDeviceLost = -4
)

// vkConstant knows VkResult's names, in lower case, in C and in Vulkan-Hpp.
func vkConstant(name string) (int, bool) {
	switch name {
	case "vk_success", "esuccess":
		return 0, true
	case "vk_not_ready", "enotready", "vk_timeout", "etimeout", "vk_suboptimal_khr":
		return 2, true
	case "vk_error_device_lost", "eerrordevicelost":
		return vkDeviceLost, true
	}
	return vkOtherError, strings.HasPrefix(name, "vk_error_")
}
