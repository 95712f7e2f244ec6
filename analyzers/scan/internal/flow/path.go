package flow

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sputter/sputter/analyzers/scan/internal/syntax"
)

// A path names an object, the same under every spelling and alias:
//
//	#0          the first parameter
//	self.cb     a field or a global
//	cb@41       what was assigned to cb at token 41
//	cbs@7[*]    each element in turn, in a loop
//	cbs@7[last] one element
//
// The empty path names nothing.
type path string

const (
	self     path = "self"
	each     path = "[*]"
	lastOnly path = "[last]"
)

// maxPath bounds the steps in a path, and so the work of reading one.
const maxPath = 32

func (p path) under(root path) bool {
	rest, ok := strings.CutPrefix(string(p), string(root))
	return ok && root != "" && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func (p path) isParam() bool { return strings.HasPrefix(string(p), "#") }

func (p path) isField() bool { return p != self && p.under(self) }

// madeIn reports whether p is an object that a statement in s assigned.
func (p path) madeIn(s syntax.Span) bool {
	at, err := strconv.Atoi(string(p[strings.LastIndexByte(string(p), '@')+1:]))
	return err == nil && s.Has(at)
}

func (p path) isElement() bool { return strings.HasSuffix(string(p), string(each)) }

// covers reports whether reading the outcome of p reads that of buffer.
func (p path) covers(buffer path) bool {
	if p == "" || buffer == "" {
		return false
	}
	whole, all := strings.CutSuffix(string(p), string(each))
	switch {
	case whole == strings.TrimSuffix(string(buffer), string(each)):
		return true
	case all && strings.HasPrefix(string(buffer), whole+"["):
		return true
	default: // a wrapper is waited on, and the buffer inside it is asked
		return buffer != self && strings.HasPrefix(string(p), string(buffer)+".")
	}
}

// transparent members give the same object back, or the same elements.
var transparent = setOf(
	"get", "unwrap", "expect", "clone", "cloned", "copied", "to_owned", "as_ref", "as_mut", "as_deref", "as_ptr",
	"borrow", "borrow_mut", "lock", "deref", "retain", "autorelease", "copy", "pointee", "rootCommandBuffer",
	"takeUnretainedValue", "iter", "iter_mut", "into_iter", "drain", "rev", "reversed", "enumerate", "enumerated", "lazy",
	"begin", "cbegin",
)

var conversions = setOf("static_cast", "reinterpret_cast", "const_cast", "dynamic_cast", "RetainPtr", "move", "Some", "clone", "Pointer", "uintptr")

func setOf(words ...string) map[string]bool {
	set := make(map[string]bool, len(words))
	for _, word := range words {
		set[word] = true
	}
	return set
}

// chainStart returns the first token of the a.b(c)[d] whose last token is i.
func chainStart(t syntax.Tokens, i int) int {
	postfix := func(i int) bool { return t.EndsOperand(i) || t.Text(i) == "?" || t.Text(i) == "!" }
	for range 2 * maxPath {
		switch {
		case (t.Text(i) == "?" || t.Text(i) == "!") && postfix(i-1):
			i--
		case t.Kind(i) == syntax.Close:
			i = t.Partner(i)
			if t[i].First || !postfix(i-1) || t.Text(i-1) == "}" || t.Text(i-1) == "!" && !t.EndsOperand(i-2) {
				return i
			}
			i--
		case (t.Text(i-1) == "." || t.Text(i-1) == "::") && postfix(i-2):
			i -= 2
		case t.Text(i-1) == "::":
			return i - 1
		default:
			return i
		}
	}
	return i
}

// receiverOf returns what the member at token i belongs to, or an empty span.
func receiverOf(t syntax.Tokens, i int) syntax.Span {
	if t.Text(i-1) != "." || i < 2 {
		return syntax.Span{}
	}
	return syntax.Span{Lo: chainStart(t, i-2), Hi: i - 1}
}

// bare strips an expression of what does not change its value: labels, casts,
// borrows and parentheses.
func bare(t syntax.Tokens, s syntax.Span) syntax.Span {
	s.Hi = t.Find(s, "as")
	for !s.Empty() {
		switch text := t[s.Lo].Text; {
		case text == "try" && (t.Text(s.Lo+1) == "?" || t.Text(s.Lo+1) == "!"):
			s.Lo += 2
		case slices.Contains([]string{"&", "*", "try", "await", "mut", "__bridge"}, text):
			s.Lo++
		case t.Kind(s.Lo) == syntax.Word && (t.Text(s.Lo+1) == ":" || t.Text(s.Lo+1) == "::" && conversions[t.Text(s.Lo+2)] || text == "unsafe" && t.Text(s.Lo+1) == "."):
			s.Lo += 2
		case conversions[text] && t.Text(s.Hi-1) == ")" && t.Find(s, "(") == t.Partner(s.Hi-1):
			s.Lo = t.Partner(s.Hi - 1)
		case text != "(":
			return s
		case t.Next(s.Lo) == s.Hi:
			return bare(t, t.Inside(s.Lo))
		case t.IsName(t.Next(s.Lo)) || t.Text(t.Next(s.Lo)) == "(":
			s.Lo = t.Next(s.Lo)
		default:
			return s
		}
	}
	return s
}

// A reference is an expression that names an object.
type reference struct {
	path   path // what is there now
	slot   path // the variable, field or element that holds it
	called bool // it comes from a call, which may give a new object each time
}

func (f *function) pathOf(s syntax.Span) path { return f.reference(s).path }

// ownerOf returns the object whose member token i is.
func (f *function) ownerOf(i int) path {
	if f.tokens.Text(i-1) != "." {
		return self
	}
	return f.pathOf(receiverOf(f.tokens, i))
}

func (f *function) reference(s syntax.Span) reference {
	t := f.tokens
	if s = bare(t, s); s.Empty() {
		return reference{}
	}
	ref := f.root(s.Lo)
	step := func(suffix path) {
		ref.slot = ref.path + suffix
		ref.path = f.held(ref.slot, s.Lo)
	}
	for i, steps := t.Next(s.Lo), 0; i < s.Hi; i, steps = t.Next(i), steps+1 {
		switch text := t[i].Text; {
		case ref.path == "" || steps > 2*maxPath || len(ref.path) > 16*maxPath:
			return reference{}
		case text == "?" || text == "!":
		case text == "[":
			step(f.element(t.Inside(i)))
		case text == "(" && (transparent[t.Text(i-1)] || member(t.Text(i-1)) == lastOnly):
		case text == "(":
			ref.called = true
			if !t.Inside(i).Empty() {
				step(f.element(t.Inside(i)))
			}
		case text == "." || text == "::":
			if i++; !transparent[t.Text(i)] || t.Text(i) == "get" && t.Text(i+2) != ")" {
				step(member(t.Text(i)))
			}
		default:
			return reference{}
		}
	}
	return ref
}

func (f *function) root(i int) reference {
	name := f.tokens[i].Text
	switch {
	case name == "(":
		return f.reference(f.tokens.Inside(i))
	case name == "self" || name == "this" || name == "Self":
		return reference{path: self, slot: self}
	case !f.tokens.IsName(i):
		return reference{}
	case f.lookup(path(name), i) != nil:
		return reference{path: f.held(path(name), i), slot: path(name)}
	}
	field := self + member(name)
	return reference{path: f.held(field, i), slot: field}
}

func member(name string) path {
	switch name {
	case "last", "back", "lastObject":
		return lastOnly
	case "first", "front", "firstObject":
		return "[0]"
	}
	return "." + path(strings.TrimPrefix(name, "_")) // _cb backs the property cb
}

func (f *function) element(index syntax.Span) path {
	t := f.tokens
	if index.Hi == index.Lo+1 {
		if b := f.lookup(path(t[index.Lo].Text), index.Lo); b != nil && b.counter && b.block.Has(index.Lo) {
			return each
		}
	}
	if t.Find(index, "..") < index.Hi {
		return "" // a slice has the same elements
	}
	return path("[" + spell(t, index) + "]")
}

// spell writes out the start of an expression.
func spell(t syntax.Tokens, s syntax.Span) string {
	var text strings.Builder
	for i := s.Lo; i < min(s.Hi, s.Lo+maxPath); i++ {
		if i > s.Lo && t[i].Kind == syntax.Word && t[i-1].Kind == syntax.Word {
			text.WriteByte(' ')
		}
		if t[i].Kind == syntax.String {
			text.WriteString(`"…"`)
		} else {
			text.WriteString(t[i].Text)
		}
	}
	return text.String()
}
