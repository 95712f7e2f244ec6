package syntax

import (
	"strings"
	"unicode/utf8"
)

// literalLength returns the length of the string or character literal that
// starts s, or 0 if none does.
func literalLength(lang Language, s string) int {
	switch {
	case lang == Swift:
		return swiftLiteral(s, 0)
	case lang == Rust:
		return rustLiteral(s)
	case lang == Go && s[0] == '`':
		return through(s, 1, "`")
	default:
		return cLiteral(s)
	}
}

func cLiteral(s string) int {
	switch s[0] {
	case '"', '\'':
		return quoted(s, false)
	case 'R', 'L', 'u', 'U':
		return cppRaw(s)
	}
	return 0
}

// cppRaw measures R"tag(...)tag", in which projects embed shader source.
func cppRaw(s string) int {
	const maxTag = 16
	n := WordLength(s)
	switch s[:n] {
	case "R", "LR", "uR", "UR", "u8R":
	default:
		return 0
	}
	if !strings.HasPrefix(s[n:], `"`) {
		return 0
	}
	tag, _, ok := strings.Cut(s[n+1:min(len(s), n+2+maxTag)], "(")
	if !ok {
		return 0
	}
	return through(s, n+2+len(tag), ")"+tag+`"`)
}

func rustLiteral(s string) int {
	switch s[0] {
	case '"':
		return quoted(s, true)
	case '\'':
		// A quote that is not closed after one character starts a lifetime.
		_, width := utf8.DecodeRuneInString(s[1:])
		if strings.HasPrefix(s[1:], `\`) || strings.HasPrefix(s[1+width:], "'") {
			return quoted(s, false)
		}
	case 'r', 'b', 'c':
		n := WordLength(s)
		if prefix := s[:n]; prefix == "r" || prefix == "br" || prefix == "cr" {
			if hashes := leadingHashes(s[n:]); strings.HasPrefix(s[n+len(hashes):], `"`) {
				return through(s, n+len(hashes)+1, `"`+hashes)
			}
		}
	}
	return 0
}

// swiftLiteral measures plain, multi-line and raw strings and #/regexes/#.
// Interpolations, which may hold strings of their own, are part of the literal.
func swiftLiteral(s string, depth int) int {
	hashes := leadingHashes(s)
	body := s[len(hashes):]
	if hashes != "" && strings.HasPrefix(body, "/") {
		return through(s, len(hashes)+1, "/"+hashes)
	}
	if !strings.HasPrefix(body, `"`) {
		return 0
	}
	quote := `"`
	if strings.HasPrefix(body, `"""`) && (hashes == "" || !strings.HasPrefix(body[3:], hashes)) {
		quote = `"""`
	}
	for i := len(hashes) + len(quote); i < len(s); i++ {
		switch {
		case strings.HasPrefix(s[i:], quote) && strings.HasPrefix(s[i+len(quote):], hashes):
			return i + len(quote) + len(hashes)
		case s[i] == '\n' && len(quote) == 1:
			return i
		case s[i] == '\\' && strings.HasPrefix(s[i+1:], hashes):
			i += 1 + len(hashes)
			if i < len(s) && s[i] == '(' && depth < MaxDepth {
				i += interpolation(s[i:], depth+1) - 1
			}
		}
	}
	return len(s)
}

func interpolation(s string, depth int) int {
	open := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '(':
			open++
		case ')':
			if open--; open == 0 {
				return i + 1
			}
		case '"':
			i += swiftLiteral(s[i:], depth) - 1
		}
	}
	return len(s)
}

// quoted measures a literal with backslash escapes. Unless it may span lines, a
// line's end closes it, so that a stray quote cannot hide the rest of the file.
func quoted(s string, multiline bool) int {
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == s[0]:
			return i + 1
		case s[i] == '\\':
			i++
		case s[i] == '\n' && !multiline:
			return i
		}
	}
	return len(s)
}

func leadingHashes(s string) string { return s[:len(s)-len(strings.TrimLeft(s, "#"))] }

// through returns the length of s up to the end of the first terminator at or
// after from.
func through(s string, from int, terminator string) int {
	if n := strings.Index(s[from:], terminator); n >= 0 {
		return from + n + len(terminator)
	}
	return len(s)
}
