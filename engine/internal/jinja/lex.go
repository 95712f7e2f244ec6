package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind int

const (
	endOfSource tokenKind = iota
	// data is text outside tags.
	data
	// A literal is a string or a number.
	literal
	// A word is a name, an operator or the delimiter of a tag.
	word
)

type token struct {
	kind  tokenKind
	text  string
	value any
	line  int
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart = regexp.MustCompile(`^\s*raw\s*(-?)%\}`)
	rawEnd   = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)
	number   = regexp.MustCompile(`^(?i:0[xob][\da-f_]+|\d[\d_]*(\.\d[\d_]*)?(e[-+]?\d+)?)`)
	name     = regexp.MustCompile(`^[\pL_][\pL\d_]*`)
	operator = regexp.MustCompile(`^(\*\*|//|[=!<>]=|[-+*/%~\[\](){}<>=.:|,])`)
)

// isSpace is Python's, which counts four separators that Go does not.
func isSpace(r rune) bool { return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f' }

type lexer struct {
	source string
	at     int
	line   *int
	tokens []token
}

// lex splits a template, and trims the space round its tags. It keeps line current.
func lex(source string, line *int) []token {
	source = strings.ToValidUTF8(source, "\uFFFD")
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	l := &lexer{source: source, line: line}
	*line = 1
	for {
		found := tagStart.FindStringIndex(l.rest())
		if found == nil {
			l.emit(data, l.take(len(l.rest())), nil)
			l.emit(endOfSource, "", nil)
			return l.tokens
		}
		opener := l.rest()[found[0]:found[1]]
		l.dataBefore(found[0], opener[2:], opener[1] != '{')
		l.take(len(opener))
		switch raw := rawStart.FindStringSubmatch(l.rest()); {
		case opener[1] == '#':
			l.comment()
		case opener[1] == '{':
			l.tag("{{", "}}")
		case raw == nil:
			l.tag("{%", "%}")
		default:
			l.take(len(raw[0]))
			l.trimAfter(raw[1], false)
			l.raw()
		}
	}
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) take(n int) string {
	text := l.rest()[:n]
	l.at += n
	*l.line += strings.Count(text, "\n")
	return text
}

func (l *lexer) emit(kind tokenKind, text string, value any) {
	l.tokens = append(l.tokens, token{kind, text, value, *l.line})
}

func (l *lexer) skipSpace() { l.take(len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), isSpace))) }

// dataBefore emits the n bytes before a tag, whose sign is -, + or none.
func (l *lexer) dataBefore(n int, sign string, block bool) {
	startsLine := l.at == 0 || l.source[l.at-1] == '\n'
	text := l.take(n)
	lastLine := strings.LastIndexByte(text, '\n') + 1
	switch trimmed := strings.TrimRightFunc(text, isSpace); {
	case sign == "-":
		text = trimmed
	case sign == "" && block && len(trimmed) <= lastLine && (lastLine > 0 || startsLine):
		text = text[:lastLine]
	}
	l.emit(data, text, nil)
}

func (l *lexer) trimAfter(sign string, block bool) {
	if sign == "-" {
		l.skipSpace()
	} else if sign == "" && block && strings.HasPrefix(l.rest(), "\n") {
		l.take(1)
	}
}

func (l *lexer) comment() {
	text, _, closed := strings.Cut(l.rest(), "#}")
	if !closed {
		fail("the comment has no end")
	}
	l.take(len(text) + len("#}"))
	sign := ""
	if strings.HasSuffix(text, "-") || strings.HasSuffix(text, "+") {
		sign = text[len(text)-1:]
	}
	l.trimAfter(sign, true)
}

func (l *lexer) raw() {
	rest := l.rest()
	end := rawEnd.FindStringSubmatchIndex(rest)
	if end == nil {
		fail("raw has no endraw")
	}
	l.dataBefore(end[0], rest[end[2]:end[3]], true)
	l.take(end[1] - end[0])
	l.trimAfter(rest[end[4]:end[5]], true)
}

func (l *lexer) tag(opener, closer string) {
	l.emit(word, opener, nil)
	for braces := 0; ; {
		l.skipSpace()
		for _, sign := range []string{"", "-", "+"} {
			if braces == 0 && strings.HasPrefix(l.rest(), sign+closer) {
				l.emit(word, closer, nil)
				l.take(len(sign + closer))
				l.trimAfter(sign, closer == "%}")
				return
			}
		}
		if l.rest() == "" {
			fail("%s has no %s", opener, closer)
		}
		switch l.next() {
		case "{":
			braces++
		case "}":
			braces--
		}
	}
}

// next emits one token of a tag, and returns it if it is a word.
func (l *lexer) next() string {
	rest := l.rest()
	if rest[0] == '"' || rest[0] == '\'' {
		l.emit(literal, "a string", l.quoted())
		return ""
	}
	if text := number.FindString(rest); text != "" {
		if l.source[l.at-1] == '.' { // x.0.1 is two subscripts
			text, _, _ = strings.Cut(text, ".")
		}
		var value any
		if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
			value = int(whole)
		} else if value, err = strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64); err != nil {
			fail("%.40s is no number", text)
		}
		l.emit(literal, l.take(len(text)), value)
		return ""
	}
	text := name.FindString(rest) + operator.FindString(rest)
	if text == "" {
		fail("unexpected %.1q", rest)
	}
	l.emit(word, l.take(len(text)), nil)
	return text
}

// quoted reads a string. A backslash that starts no escape stays.
func (l *lexer) quoted() string {
	quote := l.take(1)[0]
	var text strings.Builder
	for rest := l.rest(); rest != ""; {
		switch {
		case rest[0] == quote:
			l.take(len(l.rest()) - len(rest) + 1)
			return text.String()
		case strings.HasPrefix(rest, "\\\n"):
			rest = rest[2:]
			continue
		case rest[0] == '\\' && len(rest) > 1:
			if r, _, tail, err := strconv.UnquoteChar(rest, rest[1]); err == nil {
				text.WriteRune(r)
				rest = tail
				continue
			}
		}
		text.WriteByte(rest[0])
		rest = rest[1:]
	}
	fail("the string has no end")
	return ""
}
