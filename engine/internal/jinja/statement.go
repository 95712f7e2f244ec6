package jinja

import "strings"

// A statement writes to the output, and says how its loop goes on.
type statement func(*scope) flow

type flow int

const (
	onward flow = iota
	nextTurn
	leaveLoop
)

// body parses up to a tag with one of these names, and returns that name. With
// none it parses to the end.
func (p *parser) body(ends ...string) (_ statement, end string) {
	p.enter()
	defer p.leave()
	var statements []statement
	var lines []int
	for end == "" && (len(ends) > 0 || p.peek().kind != endOfSource) {
		var next statement
		line := p.peek().line
		switch {
		case p.peek().kind == data:
			if text := p.next().text; text != "" {
				next = output(constant(text))
			}
		case p.accept("{{"):
			next = output(p.tuple(p.expression))
			p.expect("}}")
		case !p.accept("{%"):
			p.unexpected(strings.Join(ends, " or "))
		case p.at(ends...):
			end = p.name()
		default:
			next = p.statement()
			p.expect("%}")
		}
		if next != nil {
			statements, lines = append(statements, next), append(lines, line)
		}
	}
	return func(s *scope) flow {
		s.enter()
		defer s.leave()
		for i, next := range statements {
			s.step(1)
			s.line = lines[i]
			if flow := next(s); flow != onward {
				return flow
			}
		}
		return onward
	}, end
}

// block closes the current tag, and parses a body.
func (p *parser) block(ends ...string) (statement, string) {
	p.expect("%}")
	return p.body(ends...)
}

// sealed is a block that no break can leave.
func (p *parser) sealed(end string) statement {
	loops := p.loops
	p.loops = 0
	body, _ := p.block(end)
	p.loops = loops
	return body
}

func output(e expression) statement {
	return func(s *scope) flow {
		s.write(s.out, s.text(s.eval(e)))
		return onward
	}
}

// statement parses from a tag's name to the name of the tag that ends it.
func (p *parser) statement() statement {
	switch tag := p.name(); tag {
	case "if":
		return p.conditional()
	case "for":
		return p.loop()
	case "set":
		return p.assignment()
	case "with":
		return p.with()
	case "macro":
		name := p.name()
		return assign(func(s *scope, value any) { s.set(name, value) }, macro(p.parameters(), p.sealed("endmacro")))
	case "call":
		return p.callBlock()
	case "filter":
		var body statement
		e := p.filtered(p.filter(func(s *scope) any { return s.inner().capture(body) }))
		body = p.sealed("endfilter")
		return output(e)
	case "generation": // transformers' mark of what the assistant wrote
		body := p.sealed("endgeneration")
		return func(s *scope) flow { return body(s.inner()) }
	case "break", "continue":
		if p.loops == 0 {
			fail("%s is outside a loop", tag)
		}
		to := map[string]flow{"break": leaveLoop, "continue": nextTurn}[tag]
		return func(*scope) flow { return to }
	default:
		fail("unexpected tag %.40q", tag)
		return nil
	}
}

func (p *parser) conditional() statement {
	var conditions []expression
	var bodies []statement
	for end := "elif"; end != "endif"; {
		condition, ends := constant(true), []string{"endif"}
		if end == "elif" {
			condition, ends = p.tuple(p.or), []string{"elif", "else", "endif"}
		}
		var body statement
		body, end = p.block(ends...)
		conditions, bodies = append(conditions, condition), append(bodies, body)
	}
	return func(s *scope) flow {
		for i, condition := range conditions {
			if truth(s.eval(condition)) {
				return bodies[i](s)
			}
		}
		return onward
	}
}

// A target is what a value is assigned to.
type target func(s *scope, value any)

func (p *parser) targets() target {
	p.enter()
	defer p.leave()
	all := []target{p.target()}
	if !p.at(",") {
		return all[0]
	}
	for p.accept(",") && !p.at(")", "in", "=") {
		all = append(all, p.target())
	}
	return func(s *scope, value any) {
		items := s.items(value)
		if len(items) != len(all) {
			fail("cannot unpack %d values into %d", len(items), len(all))
		}
		for i, set := range all {
			set(s, items[i])
		}
	}
}

func (p *parser) target() target {
	if p.accept("(") {
		inner := p.targets()
		p.expect(")")
		return inner
	}
	name := p.name()
	if !p.accept(".") {
		return func(s *scope, value any) { s.set(name, value) }
	}
	field := p.name()
	return func(s *scope, value any) { s.store(as[namespace](s.get(name)).dict, field, value) }
}

func assign(set target, e expression) statement {
	return func(s *scope) flow {
		set(s, s.evalMarkup(e))
		return onward
	}
}

func (p *parser) assignment() statement {
	set := p.targets()
	if p.accept("=") {
		return assign(set, p.tuple(p.expression))
	}
	var body statement
	e := p.filtered(func(s *scope) any { return s.inner().capture(body) })
	body = p.sealed("endset")
	return assign(set, e)
}

func (p *parser) with() statement {
	var targets []target
	var values []expression
	for !p.at("%}") {
		targets = append(targets, p.target())
		p.expect("=")
		values = append(values, p.expression())
		p.accept(",")
	}
	body, _ := p.block("endwith")
	return func(s *scope) flow {
		inner := s.inner()
		for i, set := range targets {
			set(inner, s.eval(values[i]))
		}
		return body(inner)
	}
}
