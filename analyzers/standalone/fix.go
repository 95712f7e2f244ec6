package standalone

import (
	"bytes"
	"cmp"
	"fmt"
	"go/format"
	"os"
	"slices"
	"strings"

	"github.com/sputter/sputter/internal/outfile"
)

// applyFixes rewrites the files, and returns the findings that have no fix.
func applyFixes(findings []finding) ([]finding, error) {
	byFile := map[string][]edit{}
	var rest []finding
	for _, f := range findings {
		if len(f.edits) == 0 {
			rest = append(rest, f)
		}
		for _, e := range f.edits {
			// Several fixes may each add the same import.
			if !slices.Contains(byFile[f.at.Filename], e) {
				byFile[f.at.Filename] = append(byFile[f.at.Filename], e)
			}
		}
	}
	for name, edits := range byFile {
		if err := rewrite(name, edits); err != nil {
			return nil, err
		}
	}
	// A finding that remains has moved down by the lines added above it.
	for i, f := range rest {
		for _, e := range byFile[f.at.Filename] {
			if e.end <= f.at.Offset {
				rest[i].at.Line += strings.Count(e.text, "\n")
			}
		}
	}
	return rest, nil
}

func rewrite(name string, edits []edit) error {
	source, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	formatted, err := format.Source(source)
	wasFormatted := err == nil && bytes.Equal(formatted, source)
	crlf := bytes.Contains(source, []byte("\r\n"))

	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(b.start, a.start) })
	for _, e := range edits {
		if crlf {
			e.text = strings.ReplaceAll(e.text, "\n", "\r\n")
		}
		source = slices.Concat(source[:e.start], []byte(e.text), source[e.end:])
	}
	if formatted, err = format.Source(source); err != nil {
		return fmt.Errorf("%s is unchanged, because the fixes would break it: %w", name, err)
	}
	if wasFormatted {
		source = formatted
	}
	return outfile.WriteBytes(name, source)
}
