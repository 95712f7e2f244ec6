package jinja

import (
	"strings"
	"time"
)

// A function is a macro, a global, or a method that is bound to its value.
type function func(r *run, a arguments) any

// arguments are those of one call. named may be nil.
type arguments struct {
	positional []any
	named      *dict
}

// get returns the argument at position i or with this name, or else the fallback.
func (a arguments) get(i int, name string, fallback any) any {
	if i < len(a.positional) {
		return a.positional[i]
	}
	if value, ok := a.named.get(name); ok {
		return value
	}
	return fallback
}

func (a arguments) need(i int, name string) any {
	if _, named := a.named.get(name); !named && i >= len(a.positional) {
		fail("the argument %s is missing", name)
	}
	return a.get(i, name, nil)
}

// after drops the first n positional arguments.
func (a arguments) after(n int) arguments {
	return arguments{a.positional[min(n, len(a.positional)):], a.named}
}

func (r *run) call(callee any, a arguments) any {
	if loop, ok := callee.(*turn); ok {
		return loop.recurse(r, a)
	}
	return as[function](callee)(r, a)
}

type parameter struct {
	name     string
	fallback expression
}

func (p *parser) parameters() (all []parameter) {
	if !p.accept("(") {
		return nil
	}
	p.each(")", func() {
		name := p.name()
		fallback := constant(undefined(name))
		if p.accept("=") {
			fallback = p.expression()
		}
		all = append(all, parameter{name, fallback})
	})
	return all
}

// macro is the expression that makes a function, which returns what body writes.
func macro(parameters []parameter, body statement) expression {
	return func(outer *scope) any {
		outer.allocate(1, dictSize) // It keeps its scope alive.
		return function(func(r *run, a arguments) any {
			r.step(8)
			s, kwargs := outer.inner(), r.update(nil, a.named)
			s.set("caller", r.remove(kwargs, "caller", undefined("caller")))
			s.set("varargs", r.sequence(tupleKind, a.after(len(parameters)).positional...))
			s.set("kwargs", kwargs)
			for i, p := range parameters {
				value := a.get(i, p.name, absent{})
				if is[absent](value) {
					value = s.eval(p.fallback)
				}
				r.remove(kwargs, p.name, nil)
				s.set(p.name, value)
			}
			return s.capture(body)
		})
	}
}

// absent stands for an argument that was not given.
type absent struct{}

// callBlock calls a macro, and gives it the block as caller.
func (p *parser) callBlock() statement {
	parameters, name := p.parameters(), p.name()
	p.expect("(")
	given := p.arguments()
	caller := macro(parameters, p.sealed("endcall"))
	return output(func(s *scope) any {
		a := given(s)
		a.named = s.store(a.named, "caller", s.eval(caller))
		return s.call(s.get(name), a)
	})
}

var globals = map[string]function{
	"raise_exception": func(r *run, a arguments) any { return fail("%.500s", r.text(a.need(0, "message"))) },
	"strftime_now":    func(r *run, a arguments) any { return r.strftime(time.Now(), as[string](a.need(0, "format"))) },
	"dict":            func(r *run, a arguments) any { return r.fill(nil, a) },
	"namespace":       func(r *run, a arguments) any { return namespace{r.fill(nil, a)} },
	"range":           numbers,
	"joiner":          joiner,
	"cycler":          cycler,
}

// fill adds to a dict what Python's dict would make of these arguments.
func (r *run) fill(d *dict, a arguments) *dict {
	first := a.get(0, "", undefined(""))
	if other, ok := first.(*dict); ok {
		return r.update(r.update(d, other), a.named)
	}
	for _, item := range r.items(first) {
		pair := arguments{positional: r.items(item)}
		d = r.store(d, pair.need(0, "key"), pair.need(1, "value"))
	}
	return r.update(d, a.named)
}

func joiner(_ *run, a arguments) any {
	var next any = ""
	return function(func(*run, arguments) (separator any) {
		separator, next = next, a.get(0, "sep", ", ")
		return separator
	})
}

func cycler(r *run, a arguments) any {
	fields, at := r.dict(), 0
	moveTo := func(i int) any {
		passed := arguments{positional: a.positional}.need(at, "items")
		at = i % len(a.positional)
		r.store(fields, "current", a.positional[at])
		return passed
	}
	moveTo(0)
	r.store(fields, "next", function(func(*run, arguments) any { return moveTo(at + 1) }))
	r.store(fields, "reset", function(func(*run, arguments) any { moveTo(0); return nil }))
	return namespace{fields}
}

// maxRange is the limit of Jinja's sandbox.
const maxRange = 100_000

func numbers(r *run, a arguments) any {
	start, stop, stride := 0, integer(a.need(0, "stop")), integer(a.get(2, "step", 1))
	if len(a.positional) > 1 {
		start, stop = stop, integer(a.positional[1])
	}
	if stride == 0 {
		fail("the step of a range is 0")
	}
	made := r.sequence(listKind)
	for i := start; stride > 0 && i < stop || stride < 0 && i > stop; i += stride {
		if r.push(made, i); len(made.items) > maxRange {
			fail("a range is longer than the limit of %d", maxRange)
		}
	}
	return made
}

var timeLayouts = map[string]string{
	"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan", "%d": "02", "%-d": "2", "%e": "_2",
	"%j": "002", "%A": "Monday", "%a": "Mon", "%H": "15", "%I": "03", "%M": "04", "%S": "05", "%p": "PM",
	"%F": time.DateOnly, "%T": time.TimeOnly, "%Z": "", "%z": "", "%%": "%",
}

func (r *run) strftime(now time.Time, format string) string {
	var pairs []string
	for directive, layout := range timeLayouts {
		pairs = append(pairs, directive, now.Format(layout))
	}
	r.step(1000)
	r.reserve(5 * len(format))
	return strings.NewReplacer(pairs...).Replace(format)
}
