package paths

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

// Calls whose bodies are out of sight are known by their names.
var (
	exitName    = regexp.MustCompile(`^(?i:fatal|panic|abort)|^(Exit[fn]?|Goexit|FailNow|[dD]ief?)$`)
	testName    = regexp.MustCompile(`^(Error|Fail|Skip)`)
	assertName  = regexp.MustCompile(`(?i)^(must|require|assert|expect|check|ensure)|^Ω$`)
	cleanupName = regexp.MustCompile(`(?i)^(release|retain|drain|free|destroy|r?unlock|r?lock|done|keepalive|unlockosthread)$`)
	makerName   = regexp.MustCompile(`^(New|Errorf|Newf)$|^new.*Err`)

	sentinelName = regexp.MustCompile(`^([eE]rr[A-Z_]|EOF$|Canceled$|DeadlineExceeded$)`)
)

// ends reports whether k stops the program or the goroutine, or fails a test.
func (c *checker) ends(k *ir.Call) bool {
	switch {
	case k.Body != nil:
		return c.summarise(k.Body).Ends
	case c.imported[k.Object] != nil && c.imported[k.Object].Ends:
		return true
	case k.PkgPath() == "testing" || ir.HasMethod(ir.ReceiverOf(k.Object), "Helper") || strings.Contains(k.PkgPath(), "ginkgo"):
		return testName.MatchString(k.Name) || exitName.MatchString(k.Name)
	}
	return exitName.MatchString(k.Name)
}

// neverReturns reports whether every path through fn ends the program.
func (c *checker) neverReturns(fn *ssa.Function) bool {
	for block := range ir.Flood(fn.Blocks[0], func(from, _ *ssa.BasicBlock) bool { return !c.endsIn(from) }) {
		if _, returns := block.Instrs[len(block.Instrs)-1].(*ssa.Return); returns && !c.endsIn(block) {
			return false
		}
	}
	for instr := range ir.Each[ssa.Instruction](fn) {
		if c.endsAt(instr) {
			return true
		}
	}
	return false // it loops for ever, which is no way to report a failure
}

func (c *checker) endsIn(block *ssa.BasicBlock) bool {
	return slices.ContainsFunc(block.Instrs, c.endsAt)
}

func (c *checker) endsAt(instr ssa.Instruction) bool {
	switch instr := instr.(type) {
	case *ssa.Panic:
		return true
	case *ssa.Call:
		return c.ends(c.CallAt(instr))
	}
	return false
}

// asserts reports whether k looks like must(err) or require.NoError(t, err).
func asserts(k *ir.Call) bool {
	return assertName.MatchString(k.Name) || strings.Contains(k.PkgPath(), "testify") ||
		len(k.Args) > 0 && ir.ReceiverOf(k.Object) == nil && ir.HasMethod(ir.Unconverted(k.Args[0]).Type(), "Helper")
}

// idle reports whether k can neither report a failure nor do the work that a
// success calls for: it logs, counts, cleans up or only computes a value.
func (c *checker) idle(k *ir.Call) bool {
	switch {
	case k.Builtin:
		return k.Name != "close" && k.Name != "copy" && k.Name != "panic"
	case c.ends(k):
		return false
	case slices.Contains([]string{"errors", "fmt", "strconv", "strings"}, k.PkgPath()):
		return true
	case k.Is("time", "Sleep"), k.Is("runtime", "GC", "Gosched", "KeepAlive"), k.Is("sync", "Put"):
		return true
	case cleanupName.MatchString(k.Name) && len(k.Args) <= 1, ir.Logs(k):
		return true
	case k.Body != nil:
		return c.summarise(k.Body).Idle
	case c.imported[k.Object] != nil && c.imported[k.Object].Idle:
		return true
	case !k.Passed && len(k.Operands()) > 1 && cleanupName.MatchString(c.SelectorOf(k.Operands()[1], 0)):
		return true
	}
	return false
}

// onlyLogs reports whether fn logs, and changes nothing that a caller can see.
func (c *checker) onlyLogs(fn *ssa.Function) bool {
	logged := false
	for instr := range ir.Each[ssa.Instruction](fn) {
		if at, ok := instr.(ssa.CallInstruction); ok {
			k := c.CallAt(at)
			if k.Used() && !c.ends(k) {
				continue
			}
			logged = logged || c.idle(k)
		} else if store, ok := instr.(*ssa.Store); ok && ir.Increments(store.Val) {
			logged = true
		}
		if c.acts(instr) {
			return false
		}
	}
	return logged
}

// acts reports whether an instruction does something that outlasts the
// function, other than logging, counting and cleaning up.
func (c *checker) acts(instr ssa.Instruction) bool {
	switch instr := instr.(type) {
	case *ssa.Store:
		return ir.Outlasts(instr.Addr) && !ir.Increments(instr.Val)
	case *ssa.MapUpdate:
		return !ir.Increments(instr.Value)
	case *ssa.Send, *ssa.Select, *ssa.Panic:
		return true
	case ssa.CallInstruction:
		k := c.CallAt(instr)
		return !c.idle(k) && (!k.Used() || !k.Standard())
	}
	return false
}
