package flow

import (
	"strings"

	"github.com/sputter/sputter/analyzers/scan/internal/syntax"
)

// bindHeader binds the closures in the header of an if, a loop or a switch, as
// in "guard cbs.allSatisfy({ $0.error == nil })". The parser does not enter them.
func (f *function) bindHeader(head syntax.Span) {
	for i := head.Lo; i < head.Hi; i++ {
		if f.tokens[i].Text == "{" {
			f.bindClosure(f.tokens.Inside(i))
			i = f.tokens.Partner(i)
		} else if f.opensRustClosure(i) {
			f.bindRustClosure(syntax.Span{Lo: i, Hi: head.Hi})
		}
	}
}

func (f *function) opensRustClosure(i int) bool {
	return f.lang == syntax.Rust && f.tokens[i].Text == "|" && !f.tokens.EndsOperand(i-1)
}

// bindRustClosure binds the first parameter of the closure that starts s.
func (f *function) bindRustClosure(s syntax.Span) {
	name := s.Lo + 1
	if f.tokens.Text(name) == "&" {
		name++
	}
	f.bindParameter(name, s.Lo, s)
}

// bindClosure binds the first parameter of a Swift closure, a block or a lambda.
func (f *function) bindClosure(body syntax.Span) {
	t, brace := f.tokens, body.Lo-1
	switch f.lang {
	case syntax.Swift:
		name := body.Lo
		for t.Text(name) == "[" || strings.HasPrefix(t.Text(name), "@") {
			name = t.Next(name)
		}
		if t.Text(name) == "(" {
			name++
		}
		if in := t.Find(body, "in", "for", "{", "="); t.Text(in) != "in" {
			name = -1
		}
		f.bindParameter(name, brace, body)
	case syntax.C:
		const specifiers = 4 // such as "mutable -> void"
		for i := brace - 1; i >= max(0, brace-1-specifiers) && t[i].Text != ";"; i-- {
			if t[i].Text == ")" {
				open := t.Partner(i)
				f.bindParameter(t.Find(t.Inside(open), ",")-1, open-1, body)
				return
			}
		}
	}
}

// bindParameter binds the name at a token, or $0 if there is none, for the
// closure that starts at another.
func (f *function) bindParameter(name, start int, body syntax.Span) {
	b := &binding{visible: body, block: body, path: f.elementsGivenTo(start)}
	if name < 0 {
		f.add("$0", b)
	} else if f.tokens.IsName(name) {
		f.add(path(f.tokens[name].Text), b)
	}
}

// elementsGivenTo returns what the closure or key path that starts at a token is
// applied to. Given to a method, as in cbs.forEach, it is taken to get each of
// the receiver's elements.
func (f *function) elementsGivenTo(start int) path {
	t := f.tokens
	method := start - 1
	if t.Text(method) == ":" {
		method -= 2 // a label, as in first(where:)
	}
	for t.Text(method) == "(" || t.Text(method) == "move" {
		method--
	}
	var whole path
	if t.Text(start) == "]" {
		whole = f.algorithmRange(t.Partner(start))
	} else if t.Text(method-1) == "." {
		whole = f.ownerOf(method)
	}
	if whole == "" {
		return ""
	}
	return whole + each
}

// algorithmRange returns the collection in a call such as
// std::any_of(cbs.begin(), cbs.end(), lambda), given the lambda's first token.
func (f *function) algorithmRange(lambda int) path {
	t := f.tokens
	for i := lambda - 1; i > max(0, lambda-maxPath); i-- {
		if t.Text(i) != "(" || t.Partner(i) < lambda {
			continue
		}
		if name := t.Text(i - 1); name == "for_each" || strings.HasSuffix(name, "_of") || strings.HasSuffix(name, "_if") {
			return f.pathOf(syntax.Span{Lo: i + 1, Hi: t.Find(syntax.Span{Lo: i + 1, Hi: lambda}, ",")})
		}
		break
	}
	return ""
}
