package syntax

import (
	"slices"
	"strings"
)

type lexer struct {
	lang      Language
	src       string
	pos       int
	line      int
	lineStart int
	codeLine  int // the last line that had a token
	marks     int // how many tokens in a row have been punctuation

	tokens   Tokens
	comments []Comment
	preprocessor
}

// lex overwrites scratch with the tokens of src.
func lex(lang Language, src string, scratch Tokens) (Tokens, []Comment) {
	src = strings.ReplaceAll(strings.ReplaceAll(src, "\r\n", "\n"), "\r", "\n")
	l := &lexer{lang: lang, src: strings.TrimPrefix(src, "\ufeff"), line: 1}
	l.tokens = scratch[:0]
	if len(src) > cap(scratch) {
		l.tokens = slices.Grow(l.tokens, mostTokens(src))
	}
	for l.pos < len(l.src) {
		l.step()
	}
	l.endDirective()
	return slices.Insert(l.tokens, 0, l.macros...), l.comments
}

// mostTokens counts the words and the other marks outside line comments. Making
// room for that many at once costs far less than growing a long list.
func mostTokens(src string) int {
	n, marks := 0, 0
	for i := 0; i < len(src); i++ {
		switch c := src[i]; {
		case c <= ' ':
		case c == '/' && strings.HasPrefix(src[i:], "//"):
			i += lineLength(src[i:])
		case !isWordByte(c):
			if marks++; marks <= maxMarks {
				n++
			}
		case i == 0 || !isWordByte(src[i-1]):
			n, marks = n+1, 0
		}
	}
	return n
}

// step consumes one token, comment or piece of white space.
func (l *lexer) step() {
	rest := l.src[l.pos:]
	switch c := rest[0]; {
	case c == '\n':
		l.endDirective()
		if last := len(l.tokens) - 1; l.lang == Go && (l.tokens.EndsOperand(last) || l.tokens.Text(last) == "return") {
			l.tokens = append(l.tokens, respell(l.tokens[last], Punct, ";"))
		}
		l.advance(1)
	case c <= ' ':
		l.pos++
	case strings.HasPrefix(rest, "\\\n"):
		l.advance(2)
	case strings.HasPrefix(rest, "//"):
		l.comment(lineCommentLength(l.lang, rest))
	case strings.HasPrefix(rest, "/*"):
		l.comment(blockCommentLength(l.lang, rest))
	case c == '#' && l.codeLine != l.line && l.startsDirective(rest):
		l.directive = len(l.tokens) + 1
		l.emit(Punct, 1)
	default:
		l.emit(l.classify(rest))
	}
}

func (l *lexer) classify(rest string) (Kind, int) {
	if n := literalLength(l.lang, rest); n > 0 {
		return String, n
	}
	switch c := rest[0]; {
	case isDigit(c):
		return Number, numberLength(l.lang, rest)
	case isWordByte(c):
		return Word, WordLength(rest)
	case c == '@' && WordLength(rest[1:]) > 0:
		return Word, 1 + WordLength(rest[1:])
	case c == '(' || c == '[' || c == '{':
		return Open, 1
	case c == ')' || c == ']' || c == '}':
		return Close, 1
	case c == '#':
		return Punct, len(rest) - len(strings.TrimLeft(rest, "#"))
	}
	switch rest[:min(2, len(rest))] {
	case "->", "::", "==", "!=", "<=", ">=", "&&", "||", "=>", "+=", "-=", "|=", "&=", "??", "..", ":=":
		return Punct, 2
	}
	return Punct, 1
}

// maxMarks is how much of a run of punctuation is kept. No code needs more, and a
// file of nothing else would have several times the tokens of any other.
const maxMarks = 16

func (l *lexer) emit(kind Kind, n int) {
	tok := Token{
		Text: l.src[l.pos : l.pos+n], Kind: kind,
		Line: int32(l.line), Col: int32(l.pos - l.lineStart + 1),
		First: l.codeLine != l.line,
	}
	if kind == String {
		l.advance(n)
	} else {
		l.pos += n
	}
	l.codeLine = l.line
	if l.marks++; kind != Punct || l.directive == len(l.tokens)+1 {
		l.marks = 0
	}
	if l.marks <= maxMarks && l.admit(&tok) {
		l.tokens = append(l.tokens, tok)
	}
}

func (l *lexer) comment(n int) {
	text := l.src[l.pos : l.pos+n]
	l.advance(n)
	if !l.current().dead {
		l.comments = append(l.comments, Comment{Text: text, Line: l.line, Trailing: l.codeLine == l.line})
	}
}

// advance moves over n bytes that may hold line ends.
func (l *lexer) advance(n int) {
	for end := l.pos + n; l.pos < end; l.pos++ {
		if l.src[l.pos] == '\n' {
			l.line++
			l.lineStart = l.pos + 1
		}
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}

// WordLength returns the length of the identifier that starts s, if any.
func WordLength(s string) int {
	n := 0
	for n < len(s) && isWordByte(s[n]) {
		n++
	}
	return n
}

// numberLength takes in C++ digit separators, which look like quotes.
func numberLength(lang Language, s string) int {
	n := WordLength(s)
	for lang == C && n+1 < len(s) && s[n] == '\'' && isWordByte(s[n+1]) {
		n += 1 + WordLength(s[n+1:])
	}
	return n
}

func lineLength(s string) int {
	if n := strings.IndexByte(s, '\n'); n >= 0 {
		return n
	}
	return len(s)
}

// lineCommentLength follows C's backslash onto the next line.
func lineCommentLength(lang Language, s string) int {
	n := lineLength(s)
	for lang == C && n < len(s) && s[n-1] == '\\' {
		n += 1 + lineLength(s[n+1:])
	}
	return n
}

// blockCommentLength nests comments, except in C and Go.
func blockCommentLength(lang Language, s string) int {
	depth := 1
	for i := 2; i+1 < len(s); i++ {
		switch {
		case s[i:i+2] == "*/":
			i++
			if depth--; depth == 0 {
				return i + 1
			}
		case s[i:i+2] == "/*" && (lang == Swift || lang == Rust):
			i++
			depth++
		}
	}
	return len(s)
}
