// Package printable makes text from a file, a model or a program safe to show. It
// writes each character that could drive a terminal, or reorder a line, as Go
// would in a string.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Line escapes text that must stay on one line.
func Line(text string) string { return escape(text, "") }

// Text is [Line], but keeps line feeds and tabs.
func Text(text string) string { return escape(text, "\n\t") }

func escape(text, kept string) string {
	var out strings.Builder
	for _, r := range text {
		// Emoji and several scripts need the joiners.
		if unicode.IsGraphic(r) || unicode.Is(unicode.Join_Control, r) || strings.ContainsRune(kept, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
