package jinja

import "slices"

type parser struct {
	tokens []token
	line   int
	depth  int
	// loops counts those that a break here could leave.
	loops int
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	if p.line = t.line; t.kind != endOfSource {
		p.tokens = p.tokens[1:]
	}
	return t
}

// at reports whether the next token is one of these words.
func (p *parser) at(words ...string) bool {
	return p.peek().kind == word && slices.Contains(words, p.peek().text)
}

// atPair reports whether a word comes next, and then this one.
func (p *parser) atPair(second string) bool {
	return p.peek().kind == word && p.tokens[1].kind == word && p.tokens[1].text == second
}

func (p *parser) accept(text string) bool {
	found := p.at(text)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.unexpected(text)
	}
}

func (p *parser) unexpected(wanted string) {
	if t := p.next(); t.kind != endOfSource {
		fail("expected %s, and found %.40q", wanted, t.text)
	}
	fail("expected %s before the end", wanted)
}

func (p *parser) atName() bool { return p.peek().kind == word && name.MatchString(p.peek().text) }

func (p *parser) name() string {
	if !p.atName() {
		p.unexpected("a name")
	}
	return p.next().text
}

// each parses items with commas between them, and then their closing bracket.
func (p *parser) each(closer string, item func()) {
	for !p.accept(closer) {
		item()
		if !p.at(closer) {
			p.expect(",")
		}
	}
}

// enter starts a rule that may recurse, and leave ends it.
func (p *parser) enter() {
	if p.depth++; p.depth > maxDepth {
		fail("it nests past the limit of %d levels", maxDepth)
	}
}

func (p *parser) leave() { p.depth-- }
