package waits

import (
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/naming"
)

// A Message is what a call asks of a Metal object, in method or selector style.
type Message int

// The messages.
const (
	None Message = iota
	Wait
	Status
	Error
	Commit
	Handler
	Contents
)

func messageOfSelector(selector string) Message {
	switch selector {
	case "waitUntilCompleted":
		return Wait
	case "status":
		return Status
	case "error":
		return Error
	case "commit":
		return Commit
	case "addCompletedHandler:":
		return Handler
	case "contents":
		return Contents
	}
	if strings.HasPrefix(selector, "getBytes:") {
		return Contents
	}
	return None
}

func messageOfName(name string) Message {
	switch name = strings.ToLower(name); name {
	case "waituntilcompleted":
		return Wait
	case "status", "getstatus":
		return Status
	case "err", "error", "geterror":
		return Error
	case "commit":
		return Commit
	case "addcompletedhandler":
		return Handler
	case "contents", "content":
		return Contents
	}
	if strings.HasPrefix(name, "getbytes") {
		return Contents
	}
	return None
}

// MessageOf returns what k asks, and of which object.
func (c *Finder) MessageOf(k *ir.Call) (Message, ssa.Value) {
	if len(k.Args) == 0 {
		return None, nil
	}
	if c.Declared.Has(k.Object) {
		return Wait, BufferArgument(k)
	}
	if !k.Passed {
		if sent, object := c.rawSend(k); sent != None {
			return sent, object
		}
	}
	if sent := messageOfCFunction(k); sent != None {
		return sent, k.Args[0]
	}
	sent := messageOfName(k.Name)
	if sent == None || k.Standard() || k.Body != nil && ir.ReceiverOf(k.Object) == nil {
		return None, nil // a plain function is judged by its body
	}
	if sent == Status || sent == Error {
		if k.Results.Len() == 0 {
			return None, nil
		}
		return sent, BufferArgument(k)
	}
	if sent == Wait {
		return sent, BufferArgument(k)
	}
	return sent, k.Args[0]
}

// OutcomeField recognises a field in which a binding keeps a status or an error.
func OutcomeField(field *ssa.FieldAddr) Message {
	if asked := messageOfName(naming.FieldStep(field.X, field.Field)[1:]); asked == Status || asked == Error {
		return asked
	}
	return None
}

// messageOfCFunction recognises a cgo shim such as C.CommandBuffer_Status. One
// that waits and has a result may check in C, which is the scanner's to judge.
func messageOfCFunction(k *ir.Call) Message {
	name, isC := strings.CutPrefix(strings.ToLower(k.Name), "_cfunc_")
	switch {
	case !isC:
	case strings.HasSuffix(name, "waituntilcompleted") && !k.Used():
		return Wait
	case strings.HasSuffix(name, "status"):
		return Status
	case strings.HasSuffix(name, "error"):
		return Error
	}
	return None
}

// BufferArgument picks the command buffer among a call's arguments by its type.
func BufferArgument(k *ir.Call) ssa.Value {
	likely := []func(types.Type) bool{
		ir.CanWait,
		func(t types.Type) bool { return CommandBufferName.MatchString(ir.TypeName(t)) },
		ir.IsHandle,
		func(t types.Type) bool { return ir.TypeName(t) != "Context" },
	}
	for _, fits := range likely {
		if i := slices.IndexFunc(k.Args, func(arg ssa.Value) bool { return fits(arg.Type()) }); i >= 0 {
			return k.Args[i]
		}
	}
	return k.Args[0]
}

// CommandBufferName matches the names of command buffers and their types.
var CommandBufferName = regexp.MustCompile(`(?i)(command|cmd)_?buf|^cb$`)

// IsWaitName reports whether name is the wait's, in any letter case.
func IsWaitName(name string) bool { return strings.EqualFold(name, "WaitUntilCompleted") }
