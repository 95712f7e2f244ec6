package jinja

import "slices"

// An expression is run by [scope.eval], which counts it.
type expression func(*scope) any

func constant(value any) expression { return func(*scope) any { return value } }

var constants = map[string]any{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

// tuple parses one item, or several with commas and no brackets.
func (p *parser) tuple(item func() expression) expression {
	items := []expression{item()}
	if !p.at(",") {
		return items[0]
	}
	for p.accept(",") && !p.at(")", "%}", "}}") {
		items = append(items, item())
	}
	return sequenceOf(tupleKind, items)
}

func sequenceOf(kind sequenceKind, items []expression) expression {
	return func(s *scope) any {
		made := s.sequence(kind)
		for _, item := range items {
			s.push(made, s.eval(item))
		}
		return made
	}
}

// expression and the rules that follow it bind ever more tightly.
func (p *parser) expression() expression {
	p.enter()
	defer p.leave()
	e := p.or()
	for p.accept("if") {
		then, condition, otherwise := e, p.or(), constant(undefined("the value of an if with no else"))
		if p.accept("else") {
			otherwise = p.expression()
		}
		e = func(s *scope) any {
			if truth(s.eval(condition)) {
				return s.eval(then)
			}
			return s.eval(otherwise)
		}
	}
	return e
}

func (p *parser) or() expression  { return p.logical("or", true, p.and) }
func (p *parser) and() expression { return p.logical("and", false, p.not) }

// logical gives its left operand if the truth of that is decisive.
func (p *parser) logical(operator string, decisive bool, operand func() expression) expression {
	e := operand()
	for p.accept(operator) {
		left, right := e, operand()
		e = func(s *scope) any {
			if value := s.eval(left); truth(value) == decisive {
				return value
			}
			return s.eval(right)
		}
	}
	return e
}

func (p *parser) not() expression {
	p.enter()
	defer p.leave()
	if p.accept("not") {
		return negate(p.not())
	}
	return p.comparison()
}

func negate(e expression) expression { return func(s *scope) any { return !truth(s.eval(e)) } }

// comparison parses a chain, such as a < b <= c.
func (p *parser) comparison() expression {
	operands, operators := []expression{p.arithmetic(0)}, []string{}
	for p.at("==", "!=", "<", "<=", ">", ">=", "in") || p.at("not") && p.atPair("in") {
		operator := p.next().text
		if operator == "not" {
			operator += " " + p.next().text
		}
		operators, operands = append(operators, operator), append(operands, p.arithmetic(0))
	}
	if len(operators) == 0 {
		return operands[0]
	}
	return func(s *scope) any {
		left := s.eval(operands[0])
		for i, operator := range operators {
			right := s.eval(operands[i+1])
			if !s.compare(operator, left, right) {
				return false
			}
			left = right
		}
		return true
	}
}

var precedence = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) arithmetic(level int) expression {
	if level == len(precedence) {
		return p.filtered(p.signed())
	}
	e := p.arithmetic(level + 1)
	for p.at(precedence[level]...) {
		left, operator := e, p.next().text
		right := p.arithmetic(level + 1)
		e = func(s *scope) any { return s.operate(operator, s.eval(left), s.eval(right)) }
		if operator == "+" {
			e = func(s *scope) any { return s.add(s.evalMarkup(left), s.evalMarkup(right)) }
		}
	}
	return e
}

// filtered parses the filters and tests that follow e.
func (p *parser) filtered(e expression) expression {
	for {
		switch {
		case p.accept("|"):
			e = p.filter(e)
		case p.accept("is"):
			e = p.test(e)
		default:
			return e
		}
	}
}

func (p *parser) filter(subject expression) expression {
	name, given := p.name(), noArguments
	if p.accept("(") {
		given = p.arguments()
	}
	return func(s *scope) any { return s.filter(name, s.eval(subject), given(s)) }
}

func (p *parser) test(subject expression) expression {
	negated := p.accept("not")
	name, given := p.name(), noArguments
	if p.accept("(") {
		given = p.arguments()
	} else if p.peek().kind == literal || p.at("[", "{") || p.atName() && !p.at("else", "or", "and", "if") {
		only := p.postfix(p.primary())
		given = func(s *scope) arguments { return arguments{positional: []any{s.eval(only)}} }
	}
	return func(s *scope) any { return s.test(name, s.eval(subject), given(s)) != negated }
}

func (p *parser) signed() expression {
	p.enter()
	defer p.leave()
	if !p.at("-", "+") {
		return p.postfix(p.primary())
	}
	sign := p.next().text
	e := p.signed()
	return func(s *scope) any { return s.operate(sign, 0, s.eval(e)) }
}

func (p *parser) postfix(e expression) expression {
	for {
		subject := e
		switch {
		case p.at(".") && p.tokens[1].kind == literal:
			p.next()
			index := p.next().value
			e = func(s *scope) any { return s.item(s.eval(subject), index) }
		case p.accept("."):
			name := p.name()
			e = func(s *scope) any { return s.attribute(s.eval(subject), name) }
		case p.accept("["):
			e = p.subscript(subject)
			p.expect("]")
		case p.accept("("):
			given := p.arguments()
			e = func(s *scope) any { return s.call(s.eval(subject), given(s)) }
		default:
			return e
		}
	}
}

func (p *parser) subscript(subject expression) expression {
	parts := slices.Repeat([]expression{constant(nil)}, 3)
	for i := range parts {
		if !p.at(":", "]") {
			parts[i] = p.expression()
		}
		if p.accept(":") {
			continue
		}
		if i == 0 {
			return func(s *scope) any { return s.item(s.eval(subject), s.eval(parts[0])) }
		}
		break
	}
	return func(s *scope) any {
		return s.slice(s.eval(subject), s.eval(parts[0]), s.eval(parts[1]), s.eval(parts[2]))
	}
}

func noArguments(*scope) arguments { return arguments{} }

// arguments parses those of a call, after its opening bracket.
func (p *parser) arguments() func(*scope) arguments {
	var adders []func(*scope, *arguments)
	p.each(")", func() {
		prefix := ""
		if p.at("*", "**") {
			prefix = p.next().text
		} else if p.atName() && p.atPair("=") {
			prefix = p.name()
			p.next()
		}
		e := p.expression()
		adders = append(adders, func(s *scope, a *arguments) {
			switch value := s.eval(e); prefix {
			case "":
				a.positional = append(a.positional, value)
			case "*":
				items := s.items(value)
				s.allocate(len(items), itemSize)
				a.positional = append(a.positional, items...)
			case "**":
				a.named = s.update(a.named, as[*dict](value))
			default:
				a.named = s.store(a.named, prefix, value)
			}
		})
	})
	return func(s *scope) (a arguments) {
		for _, add := range adders {
			add(s, &a)
		}
		return a
	}
}

func (p *parser) primary() expression {
	var items []expression
	switch {
	case p.peek().kind == literal:
		return p.literal()
	case p.accept("("):
		if p.accept(")") {
			return sequenceOf(tupleKind, nil)
		}
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case p.accept("["):
		p.each("]", func() { items = append(items, p.expression()) })
		return sequenceOf(listKind, items)
	case p.accept("{"):
		p.each("}", func() {
			key := p.expression()
			p.expect(":")
			items = append(items, key, p.expression())
		})
		return func(s *scope) any {
			made := s.dict()
			for pair := range slices.Chunk(items, 2) {
				s.store(made, s.eval(pair[0]), s.eval(pair[1]))
			}
			return made
		}
	case !p.atName():
		p.unexpected("a value")
	}
	name := p.name()
	if value, ok := constants[name]; ok {
		return constant(value)
	}
	return func(s *scope) any { return s.get(name) }
}

// literal joins strings that stand side by side.
func (p *parser) literal() expression {
	if !is[string](p.peek().value) {
		return constant(p.next().value)
	}
	var joined []byte
	for is[string](p.peek().value) {
		joined = append(joined, as[string](p.next().value)...)
	}
	return constant(string(joined))
}
