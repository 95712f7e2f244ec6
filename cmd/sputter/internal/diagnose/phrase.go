package diagnose

import (
	"bytes"
	"regexp"
	"strings"
)

// maxGap is the most letters that * stands for.
const maxGap = 48

// compile squeezes a phrase as a log is squeezed, so spacing, punctuation and
// case do not matter. # stands for a number, and * for a few words or none.
func compile(phrase string) []byte {
	var pattern []byte
	for {
		var t text
		end := strings.IndexAny(phrase, "#*")
		if end < 0 {
			t.read([]byte(phrase))
			return append(pattern, t.letters...)
		}
		t.read([]byte(phrase[:end]))
		pattern, phrase = append(append(pattern, t.letters...), phrase[end]), phrase[end+1:]
	}
}

// match returns where a pattern that starts at letter i ends, or -1.
func (t *text) match(pattern []byte, i int) int {
	for p, want := range pattern {
		switch {
		case want == '*':
			for j := i; j < min(i+maxGap, len(t.letters)); j++ {
				if t.letters[j] == pattern[p+1] && t.boundary(j) {
					if end := t.match(pattern[p+1:], j); end >= 0 {
						return end
					}
				}
			}
			return -1
		case i == len(t.letters):
			return -1
		case want == '#':
			if t.letters[i] == '-' {
				i++
			}
			if !isDigit(t.letters[i]) {
				return -1
			}
			for i++; !t.boundary(i); i++ {
			}
		case want == t.letters[i]:
			i++
		default:
			return -1
		}
	}
	for isRun(pattern) && i < len(t.letters) && t.letters[i] == pattern[0] {
		i++
	}
	if !t.boundary(i) {
		return -1
	}
	return i
}

// isRun reports whether a pattern is one letter repeated. It takes any more too.
func isRun(pattern []byte) bool { return len(bytes.Trim(pattern, string(pattern[:1]))) == 0 }

var (
	deniedBefore = regexp.MustCompile(`(?i)(^|[^a-z0-9.])(no|not|without|zero|0|for|if|on|test|max|allow|handles?)[ _-]$`)
	deniedAfter  = regexp.MustCompile(`(?i)^["' ]*([:=]["' ]*(0|false|none|no)|[ _]?(count|total|callback|handler)|\.* *(ok|passed))($|[^a-z0-9.])`)
	bannerWord   = regexp.MustCompile(`(?i)warn|caution|notice|note:|important|attention|deprecat|experimental|danger|do not`)
)

// meant reports whether the match of a pattern tells of a failure. A healthy log
// may deny it ("no NaN in logits"), count it as 0, or draw a banner with marks.
func (t *text) meant(pattern []byte, from, to int) bool {
	if before, after := t.around(from, to, 16); deniedBefore.Match(before) || deniedAfter.Match(after) {
		return false
	}
	if !isMark(pattern[0]) {
		return true
	}
	before, after := t.around(from, to, 120)
	if n := len(before); n > 0 && (before[n-1] == '"' || before[n-1] == '\'' || isLower(before[n-1]) && before[n-1] != 'm') {
		return true // it is a string, or follows a word
	}
	// A banner frames text on its own line, or has a left edge below or above it.
	framed := bytes.Contains(after, []byte{pattern[0], ' '}) || bytes.Contains(before, []byte{pattern[0], pattern[0], ' '}) ||
		bytes.Contains(before, []byte{'\n', pattern[0], ' '})
	line, _, _ := bytes.Cut(after, []byte{'\n'})
	return !framed && !bytes.Contains(line, pattern[:3]) && !bannerWord.Match(before) && !bannerWord.Match(after)
}
