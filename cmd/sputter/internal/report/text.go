package report

import (
	"fmt"
	"io"
	"strings"
)

// maxDetails is the most workloads whose sites a terminal shows one by one.
const maxDetails = 4

const legend = "A cell counts cases; 3/8 is three that failed of eight, and a dot is no site."

// WriteText prints the matrix, what was not tested, and each finding.
func (s *Summary) WriteText(w io.Writer) {
	shown := s.overviews
	if n := len(s.details); n > 0 && n <= maxDetails {
		shown = s.details
	}
	for _, m := range shown {
		m.writeText(w)
	}
	if len(shown) > 0 {
		fmt.Fprintln(w, legend)
	}
	s.WriteNotes(w)
	for _, f := range s.Findings {
		fmt.Fprintf(w, "\n%s\n%s", f.heading(), account(f.Example))
		if f.Replay != "" {
			fmt.Fprintf(w, "shrunk to %s\n  %s\n", f.size(), Escape(f.Replay))
		}
	}
}

// WriteNotes prints what was not tested.
func (s *Summary) WriteNotes(w io.Writer) {
	for _, note := range s.notes() {
		fmt.Fprintln(w, Escape(note))
	}
}

func (m *matrix) writeText(w io.Writer) {
	lines := [][]string{append([]string{Escape(m.Name)}, m.Columns()...)}
	for _, r := range m.Rows {
		line := []string{"  " + Escape(r.Name)}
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
