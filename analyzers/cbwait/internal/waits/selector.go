package waits

import (
	"cmp"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

// A cell is somewhere that a selector is kept: a package variable with a path
// into it, or a field of any struct of its type.
type cell struct {
	variable types.Object
	path     string
}

// several is the content of a cell that is given different selectors.
const several = "?"

// FindSelectors records the string from which each cell's value is made. The
// second round resolves cells that are assigned from other cells.
func (c *Finder) FindSelectors() {
	for range 2 {
		for instr := range ir.Each[ssa.Instruction](c.Functions...) {
			switch instr := instr.(type) {
			case *ssa.Store:
				c.keepSelector(c.cellsOf(instr.Addr), instr.Val)
				c.keepTableRow(instr)
			case *ssa.MapUpdate:
				c.keepSelector(c.entryCells(instr.Map, instr.Key), instr.Value)
				c.keepThrough(instr.Key, instr.Value)
				c.keepThrough(instr.Value, instr.Key)
			case *ssa.Call:
				if args := instr.Call.Args; len(args) == 2 {
					c.keepThrough(args[0], args[1])
					c.keepThrough(args[1], args[0])
				}
			}
		}
	}
}

func (c *Finder) keepSelector(cells []cell, v ssa.Value) {
	if len(cells) == 0 {
		return
	}
	name := c.SelectorOf(v, 0)
	if name == "" {
		return
	}
	for _, at := range cells {
		if old := c.selectors[at]; old == "" {
			c.selectors[at] = name
		} else if old != name {
			c.selectors[at] = several
		}
	}
}

// keepThrough handles an address paired with a name: register(&sel, "commit").
func (c *Finder) keepThrough(address, name ssa.Value) {
	switch address.(type) {
	case *ssa.Global, *ssa.FieldAddr:
		if ir.IsBasic(name.Type(), types.IsString) && !ir.IsStruct(ir.Pointee(address.Type())) {
			c.keepSelector(c.cellsOf(address), name)
		}
	}
}

// keepTableRow handles one row of a table such as {&sel, "commit"}.
func (c *Finder) keepTableRow(store *ssa.Store) {
	field, ok := store.Addr.(*ssa.FieldAddr)
	if !ok || !ir.IsBasic(store.Val.Type(), types.IsString) {
		return
	}
	for _, use := range ir.Referrers(field.X) {
		if sibling, ok := use.(*ssa.FieldAddr); ok {
			for _, other := range ir.Assignments(sibling) {
				c.keepThrough(other.Val, store.Val)
			}
		}
	}
}

// cellsOf returns the cells that v names, the more exact one first.
func (c *Finder) cellsOf(v ssa.Value) []cell {
	var cells []cell
	at := c.PlaceOf(v)
	if home := destination(at.Root); home != nil {
		at = c.PlaceOf(home).Then(at.Path)
	}
	if global, ok := at.Root.(*ssa.Global); ok && global.Object() != nil {
		cells = append(cells, cell{global.Object(), at.Path})
	}
	if field := ir.VariableOf(v); field != nil && field.IsField() {
		cells = append(cells, cell{variable: field})
	}
	return cells
}

// destination returns the address to which a composite literal is assigned once
// it has been filled, or nil.
func destination(literal ssa.Value) ssa.Value {
	for _, use := range ir.Referrers(literal) {
		switch use := use.(type) {
		case *ssa.Store:
			if use.Val == literal {
				return use.Addr
			}
		case *ssa.UnOp, *ssa.Slice:
			if address := destination(use.(ssa.Value)); address != nil {
				return address
			}
		}
	}
	return nil
}

// entryCells returns the cells of table[key].
func (c *Finder) entryCells(table, key ssa.Value) []cell {
	cells := c.cellsOf(table)
	for i := range cells {
		cells[i].path += "[" + c.Spell(key, nil) + "]"
	}
	return cells
}

func (c *Finder) selectorIn(cells []cell) string {
	for _, at := range cells {
		if name := c.selectors[at]; name != "" && name != several {
			return name
		}
	}
	return ""
}

// SelectorOf returns the string from which v is made, or "".
func (c *Finder) SelectorOf(v ssa.Value, depth int) string {
	if depth++; depth > 12 {
		return ""
	}
	switch v := ir.Definition(v).(type) {
	case *ssa.Const:
		if v.Value != nil && v.Value.Kind() == constant.String {
			return strings.TrimRight(constant.StringVal(v.Value), "\x00")
		}
	case *ssa.Extract:
		return c.SelectorOf(v.Tuple, depth)
	case *ssa.IndexAddr: // &name[0], for a C string
		return c.SelectorOf(v.X, depth)
	case *ssa.Lookup:
		if name := c.selectorIn(c.entryCells(v.X, v.Index)); name != "" {
			return name
		}
		return c.SelectorOf(v.Index, depth)
	case *ssa.Call:
		return c.selectorFrom(c.CallAt(v), depth)
	case *ssa.Function:
		return c.selectorReturned(v, depth)
	case *ssa.Global, *ssa.Field, *ssa.FieldAddr:
		return c.selectorIn(c.cellsOf(v))
	case *ssa.UnOp:
		if v.Op == token.MUL {
			return cmp.Or(c.selectorIn(c.cellsOf(v)), c.waitAmong(v.X, depth))
		}
	}
	return ""
}

// waitAmong returns the wait's selector if address is a varying element of a
// literal list that has it, as in a loop that sends commit and then the wait.
func (c *Finder) waitAmong(address ssa.Value, depth int) string {
	element, ok := address.(*ssa.IndexAddr)
	if !ok || ir.ConstantLevel(element.Index).Kind == ir.Exact {
		return ""
	}
	for _, member := range ir.Elements(element.X) {
		if name := c.SelectorOf(member, depth); messageOfSelector(name) == Wait {
			return name
		}
	}
	return ""
}

// selectorFrom resolves a call that registers a name, or fetches a selector.
func (c *Finder) selectorFrom(k *ir.Call, depth int) string {
	args := sendOperands(k)
	if len(args) == 2 && ir.ReceiverOf(k.Object) != nil && ir.IsBasic(args[1].Type(), types.IsString) && !sendName.MatchString(k.Name) {
		args = args[1:]
	}
	switch {
	case len(args) == 1 && !k.Standard():
		return c.SelectorOf(args[0], depth)
	case len(args) > 0:
		return ""
	case k.Body != nil:
		return c.selectorReturned(k.Body, depth)
	default:
		return c.selectorIn([]cell{{variable: k.Object}})
	}
}

func (c *Finder) selectorReturned(fn *ssa.Function, depth int) string {
	for exit := range ir.Each[*ssa.Return](fn) {
		if len(exit.Results) == 1 {
			return c.SelectorOf(exit.Results[0], depth)
		}
	}
	return ""
}

// sendOperands drops the address of the C function from a SyscallN.
func sendOperands(k *ir.Call) []ssa.Value {
	args := k.Operands()
	if len(args) > 0 && strings.Contains(strings.ToLower(k.Name), "syscall") {
		return args[1:]
	}
	return args
}

var sendName = regexp.MustCompile(`(?i)send|msg|call|invoke|perform|objc`)

// rawSend recognises a call whose arguments include an object and then one of
// the selectors that matter here.
func (c *Finder) rawSend(k *ir.Call) (Message, ssa.Value) {
	if k.Builtin || k.Standard() {
		return None, nil
	}
	args := sendOperands(k)
	for i := 1; i < len(args); i++ {
		name := c.SelectorOf(args[i], 0)
		sent := messageOfSelector(name)
		if sent == None {
			if strings.HasSuffix(name, ":") {
				break // what follows are that message's arguments
			}
			continue
		}
		// A name that is still a string may be only a label or a log line.
		text := ir.IsBasic(ir.Unconverted(args[i]).Type(), types.IsString)
		if !text || !ir.Logs(k) && (sendName.MatchString(k.Name) || ir.IsHandle(args[i-1].Type())) {
			return sent, args[i-1]
		}
	}
	return None, nil
}
