package scan

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sputter/sputter/analyzers/internal/suppress"
)

// unread names the languages that can drive a GPU and that the scanner does not read.
var unread = map[string]string{
	".py": "Python", ".pyx": "Cython", ".mojo": "Mojo", ".jl": "Julia", ".rb": "Ruby", ".lua": "Lua",
	".zig": "Zig", ".odin": "Odin", ".nim": "Nim", ".d": "D", ".v": "V", ".jai": "Jai", ".c3": "C3", ".cr": "Crystal", ".pas": "Pascal",
	".java": "Java", ".kt": "Kotlin", ".scala": "Scala", ".cs": "C#", ".fs": "F#", ".dart": "Dart",
	".js": "JavaScript", ".mjs": "JavaScript", ".ts": "TypeScript", ".hs": "Haskell", ".ml": "OCaml", ".lisp": "Lisp",
}

var (
	unreadWait = regexp.MustCompile(`(?i)wait_?(until_?)?completed|add_?(completed|feedback)_?handler|wait_?until_?signaled|` +
		`vk_?queue_?submit|wait_?for_?fences|(queue|device)_?wait_?idle`)
	unreadCommit = regexp.MustCompile(`(?i)\bcommit\b!?(\(|")`)
	metalQueue   = regexp.MustCompile(`(?i)(make|new)?command_?buffer(\(|")|MTLCommandBuffer`)
)

// An unreadError is the first wait or commit in a file of such a language.
type unreadError struct {
	language string
	line     int
}

func (e *unreadError) Error() string {
	return fmt.Sprintf("this file commits or waits for GPU work in %s, which the scanner does not read; see that each outcome is checked, and suppress this with the reason", e.language)
}

// findUnread goes by spelling, and leaves out the lines that open as comments do. A
// suppression on the line that it finds, or the one above, excuses the file.
func findUnread(language, code string) error {
	code = strings.TrimPrefix(code, "\ufeff")
	lower := strings.ToLower(code)
	commits := strings.Contains(lower, "commit") && containsAny(lower, "commandbuffer", "command_buffer") && metalQueue.MatchString(code)
	if !commits && !containsAny(lower, "ompleted", "feedback", "signaled", "submit", "fences", "idle") {
		return nil
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(lower), "\n")
	for i, line := range lines {
		text := strings.TrimSpace(line)
		if text == "" || strings.ContainsRune("#/*-;", rune(text[0])) || !containsAny(text, "wait", "handler", "submit", "commit") {
			continue
		}
		if unreadWait.MatchString(text) || commits && unreadCommit.MatchString(text) {
			if strings.Contains(line+lines[max(0, i-1)], suppress.Marker+": ") {
				return nil
			}
			return &unreadError{language, i + 1}
		}
	}
	return nil
}
