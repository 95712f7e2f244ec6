package flow

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sputter/sputter/analyzers/scan/internal/syntax"
)

// vkCalls gives the number of arguments of each submit and wait, by its name in
// lower case with no prefix, suffix or underscore.
var vkCalls = map[string]int{
	"queuesubmit": 4, "queuesubmit2": 4, "waitforfences": 5, "waitsemaphores": 3, "queuewaitidle": 1, "devicewaitidle": 1, "getfencestatus": 2,
}

// vkName allows for tables of entry points, which often drop the "vk" or add to it.
var vkName = regexp.MustCompile(`^(?:\w*(vk|Vk)|[pf]|pfn|fn|fp)?([QWDG][A-Za-z]+?2?)(?:KHR)?$`)

// judgeVulkan judges c, and reports true, if it is one of Vulkan's submits or waits.
// Their result is the only word of a lost device.
func (c *call) judgeVulkan() bool {
	name := c.name()
	if !strings.Contains(name, "ubmit") && !strings.Contains(name, "ait") && !strings.HasSuffix(name, "FenceStatus") ||
		strings.HasSuffix(name, "FenceStatus") && c.stmt.Kind != syntax.Loop {
		return false
	}
	args := c.arguments(c.at)
	w := &wait{call: c, subject: name, yields: vkResult}
	switch match := vkName.FindStringSubmatch(name); {
	case c.lang == syntax.Rust && strings.Contains(name, "_") && c.tokens.Text(c.at-1) == "." && vkCalls[strings.ReplaceAll(name, "_", "")] > 0 && len(c.callees(c.at)) == 0:
		if c.isDiscarded() { // ash, whose Result the compiler sees to otherwise
			w.reportDropped()
		} else {
			w.report("", "the result is used")
		}
	case match != nil && c.takesArguments(vkCalls[strings.ToLower(match[2])], match[1] != ""):
		w.judgeResult()
	case !c.isVulkanHpp():
		return false
	case name == "getFenceStatus" || !slices.ContainsFunc(args, c.isAddress):
		w.report("", "Vulkan-Hpp throws if it fails")
	default:
		w.judgeResult() // the overloads that take pointers do not throw
	}
	return true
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
	if !w.Macro || len(w.Body.Stmts) > 1 || w.stmt.Parent != w.Body || !w.isDiscarded() {
		w.judge()
		return
	}
	for _, use := range w.tree.callersOf(w.function) {
		w.from(use).judge()
	}
}

func (c *call) isVulkanHpp() bool {
	switch receiver := strings.ToLower(spell(c.tokens, receiverOf(c.tokens, c.at))); c.name() {
	case "submit", "submit2":
		if !strings.Contains(receiver, "queue") || len(c.arguments(c.at)) == 0 {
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
