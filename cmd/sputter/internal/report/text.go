package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sputter/sputter/internal/printable"
)

// A terminal shows sites one by one for only so many workloads, of so many sites.
const (
	maxDetails = 4
	maxSites   = 64
)

const legend = "A cell counts cases; 3/8 is three that failed of eight, and a dot is no site."

// WriteText prints the matrix, what was not tested, and each finding.
func (s *Summary) WriteText(w io.Writer) {
	shown := s.overviews
	long := func(m *matrix) bool { return len(m.Rows) > maxSites }
	if n := len(s.details); n > 0 && n <= maxDetails && !slices.ContainsFunc(s.details, long) {
		shown = s.details
	}
	for _, m := range shown {
		m.writeText(w)
	}
	if len(shown) > 0 {
		fmt.Fprintln(w, legend)
	}
	s.WriteNotes(w)
	sections := s.sections()
	for _, section := range sections {
		if len(sections) > 1 {
			fmt.Fprintf(w, "\n== %s\n", section.Title)
		}
		for _, f := range section.Findings {
			fmt.Fprintf(w, "\n%s\n%s", f.heading(), account(f.Example))
			if size := f.size(); size != "" {
				fmt.Fprintf(w, "shrunk to %s\n", printable.Line(size))
			}
			if f.Replay != "" {
				fmt.Fprintf(w, "  %s\n", printable.Line(f.Replay))
			} else if f.Reproducer.TOML != "" {
				fmt.Fprint(w, f.Reproducer.instructions())
			}
		}
	}
}

// instructions stands in for a file that the reader does not have.
func (r Reproducer) instructions() string {
	return fmt.Sprintf("To repeat it, save what follows as %s, and run\n  %s\n\n%s", printable.Line(r.Name), printable.Line(r.Command), printable.Text(r.TOML))
}

// WriteNotes prints what was not tested.
func (s *Summary) WriteNotes(w io.Writer) {
	for _, note := range s.notes() {
		fmt.Fprintln(w, printable.Line(note))
	}
}

func (m *matrix) writeText(w io.Writer) {
	lines := [][]string{append([]string{printable.Line(m.Name)}, m.Columns()...)}
	for _, r := range m.Rows {
		line := []string{"  " + printable.Line(r.Name)}
		for _, c := range m.Cells(r) {
			line = append(line, c.String())
		}
		lines = append(lines, line)
	}
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, text := range line {
			widths[i] = max(widths[i], len([]rune(text)))
		}
	}
	var out strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&out, "%-*s", widths[0], line[0])
		for i, text := range line[1:] {
			fmt.Fprintf(&out, " %*s", widths[i+1], text)
		}
		out.WriteByte('\n')
	}
	fmt.Fprintln(w, out.String())
}
