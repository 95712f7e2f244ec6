// Package jinja renders chat templates as transformers does: Jinja with
// trim_blocks, lstrip_blocks and loop controls, over Python's values.
//
// A template comes from a stranger's model file, so each step, call and byte is
// counted against a limit, and a cancelled context stops it. No Go library both
// agrees with Python and can be stopped.
//
// Templates cannot load others, and integers have 64 bits. Some that Python refuses
// render: as in llama.cpp, lists and dicts may be changed in place.
//
// The source goes through lex.go, and then statement.go and expression.go make it
// into closures. Those raise a [failure] by panicking, and Parse and Render return it.
package jinja

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

// The limits of a template, and of one rendering.
const (
	maxSource = 1 << 20
	maxDepth  = 1000
	maxSteps  = 20_000_000
	maxText   = 16 << 20
	maxMemory = 256 << 20
)

// Mark is a noncharacter that no escaping touches, so that a caller can follow a
// place in its input through to the output.
const Mark = '\uFDD0'

// A Template is parsed source. It is safe for concurrent use.
type Template struct{ body statement }

// Input is the variables of a rendering.
type Input struct {
	Text map[string]string
	// JSON values keep the order of their keys.
	JSON map[string]json.RawMessage
	// Quote rewrites each string that comes from JSON, here or in from_json.
	Quote func(string) string
}

// Parse reads a template. An unknown filter is an error only once it is reached.
func Parse(source string) (_ *Template, err error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("it is longer than the limit of %d MiB", maxSource>>20)
	}
	p := &parser{}
	defer catch(&err, &p.line)
	p.tokens = lex(source, &p.line)
	body, _ := p.body()
	return &Template{body}, nil
}

// Render runs the template.
func (t *Template) Render(ctx context.Context, in Input) (_ string, err error) {
	r := &run{cancelled: ctx.Err, quote: in.Quote, out: &strings.Builder{}}
	defer catch(&err, &r.line)
	s := &scope{run: r}
	for name, text := range in.Text {
		s.set(name, strings.ToValidUTF8(text, "\uFFFD"))
	}
	for name, value := range in.JSON {
		s.set(name, r.fromJSON(string(value)))
	}
	t.body(s)
	return r.out.String(), nil
}

// A failure ends a parse or a rendering.
type failure struct{ error }

func fail(format string, args ...any) any { panic(failure{fmt.Errorf(format, args...)}) }

func catch(err *error, line *int) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = fmt.Errorf("line %d: %w", *line, cause.error)
	default:
		panic(cause)
	}
}

// A run is one rendering, and what it has spent.
type run struct {
	cancelled func() error
	quote     func(string) string
	out       *strings.Builder
	line      int

	depth, steps, nextCheck, memory int
}

// step counts work, and now and then looks at the context.
func (r *run) step(n int) {
	if r.steps += n; r.steps < r.nextCheck {
		return
	}
	if r.steps > maxSteps {
		fail("it ran past the limit of %d million steps", maxSteps/1_000_000)
	}
	if err := r.cancelled(); err != nil {
		fail("%w", err)
	}
	r.nextCheck = r.steps + 4096
}

// scan counts the work of reading a text.
func (r *run) scan(text string) { r.step(len(text) / 32) }

// enter starts anything that may recurse, and leave ends it.
func (r *run) enter() {
	r.step(1)
	if r.depth++; r.depth > maxDepth {
		fail("it recurses past the limit of %d levels", maxDepth)
	}
}

func (r *run) leave() { r.depth-- }

// allocate counts memory that is about to be used. None is ever given back.
func (r *run) allocate(count, size int) {
	if size > 0 && count > (maxMemory-r.memory)/size {
		fail("it needs more than the limit of %d MiB of memory", maxMemory>>20)
	}
	r.memory += count * size
}

// reserve counts a text that is about to be made.
func (r *run) reserve(size int) {
	if size > maxText {
		fail("it makes a text longer than the limit of %d MiB", maxText>>20)
	}
	r.step(size / 256)
	r.allocate(size, 1)
}

func (r *run) write(to *strings.Builder, texts ...string) {
	for _, text := range texts {
		if size := to.Len() + len(text); size > maxText {
			r.reserve(size)
		}
		r.reserve(len(text))
		to.WriteString(text)
	}
}

// A scope holds the variables of the template, a macro's call or a loop's turn.
type scope struct {
	*run
	outer     *scope
	variables map[string]any
}

func (s *scope) inner() *scope { return &scope{run: s.run, outer: s} }

func (s *scope) set(name string, value any) {
	if s.variables == nil {
		s.variables = map[string]any{}
	}
	s.variables[name] = value
}

func (s *scope) get(name string) any {
	s.scan(name)
	for ; s != nil; s = s.outer {
		if value, ok := s.variables[name]; ok {
			return value
		}
		s.step(1)
	}
	if global, ok := globals[name]; ok {
		return global
	}
	return undefined(name)
}

func (s *scope) eval(e expression) any { return withoutMarkup(s.evalMarkup(e)) }

func (s *scope) evalMarkup(e expression) any {
	s.enter()
	defer s.leave()
	return e(s)
}

// capture returns what a body writes.
func (s *scope) capture(body statement) string {
	outer := s.out
	s.out = &strings.Builder{}
	defer func() { s.out = outer }()
	body(s)
	return s.out.String()
}
