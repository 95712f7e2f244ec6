package jinja

import (
	"slices"
	"strings"
)

// A forLoop is the statement, and a [turn] the variable called loop inside it.
type forLoop struct {
	set             target
	keep            expression
	body, otherwise statement
}

func (p *parser) loop() statement {
	l := &forLoop{set: p.targets()}
	p.expect("in")
	over := p.tuple(p.or)
	if p.accept("if") {
		l.keep = p.expression()
	}
	p.accept("recursive")
	var end string
	p.loops++
	l.body, end = p.block("else", "endfor")
	p.loops--
	if end == "else" {
		l.otherwise, _ = p.block("endfor")
	}
	return func(s *scope) flow { return l.run(s, s.eval(over), 0) }
}

func (l *forLoop) run(s *scope, over any, depth int) flow {
	items := s.items(over)
	if l.keep != nil {
		inner := s.inner()
		items = s.keep(items, func(item any) bool {
			l.set(inner, item)
			return truth(inner.eval(l.keep))
		}).items
	}
	if len(items) == 0 && l.otherwise != nil {
		return l.otherwise(s.inner())
	}
	recurse := func(_ *run, a arguments) any {
		return s.capture(func(s *scope) flow { return l.run(s, a.need(0, "iterable"), depth+1) })
	}
	for i, item := range items {
		s.step(4)
		inner := s.inner()
		inner.set("loop", &turn{items, i, depth, recurse})
		l.set(inner, item)
		if l.body(inner) == leaveLoop {
			break
		}
	}
	return onward
}

type turn struct {
	items        []any
	index, depth int
	recurse      function
}

func (t *turn) attribute(name string) any {
	i, n := t.index, len(t.items)
	switch {
	case name == "first":
		return i == 0
	case name == "last":
		return i == n-1
	case name == "length":
		return n
	case name == "previtem" && i > 0:
		return t.items[i-1]
	case name == "nextitem" && i < n-1:
		return t.items[i+1]
	case name == "cycle":
		return function(func(_ *run, a arguments) any { return a.need(i%max(len(a.positional), 1), "items") })
	}
	counter, fromZero := strings.CutSuffix(name, "0")
	which := slices.Index([]string{"index", "revindex", "depth"}, counter)
	if which < 0 {
		return undefined(name)
	}
	count := []int{i, n - 1 - i, t.depth}[which]
	if !fromZero {
		count++
	}
	return count
}
