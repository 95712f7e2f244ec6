package printable

import "testing"

func TestOnlyWhatPrintsIsKept(t *testing.T) {
	for _, c := range []struct{ text, line, lines string }{
		{`it's "é" 灯 \n`, `it's "é" 灯 \n`, `it's "é" 灯 \n`},
		{"👩\u200d🚀", "👩\u200d🚀", "👩\u200d🚀"},
		{"a\n\tb\r", `a\n\tb\r`, "a\n\tb\\r"},
		{"\x1b[2J\x00\x7f\u009b", `\x1b[2J\x00\x7f\u009b`, `\x1b[2J\x00\x7f\u009b`},
		{"a\u202eb\u2028", `a\u202eb\u2028`, `a\u202eb\u2028`},
		{"\x9b", "\ufffd", "\ufffd"},
	} {
		if line, lines := Line(c.text), Text(c.text); line != c.line || lines != c.lines {
			t.Errorf("%q gave %q and %q, want %q and %q", c.text, line, lines, c.line, c.lines)
		}
	}
}
