package faultapi

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEventsAreTheSameWhereverReadsEnd(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		stream := strings.ReplaceAll(": ping\n\nevent: a\ndata: 1\ndata:2\n\n\ndata: [DONE]\n\n", "\n", end)
		for size := 1; size <= len(stream); size++ {
			var s splitter
			var whole string
			var found []string
			for read := range slices.Chunk([]byte(stream), size) {
				for _, e := range s.split(read) {
					whole += string(e)
					if data, others := e.fields(); len(data) > 0 {
						found = append(found, string(others)+string(data))
					}
				}
			}
			if want := []string{"event: a\n1\n2", "[DONE]"}; whole != stream || !slices.Equal(found, want) {
				t.Fatalf("%q in reads of %d: got %q from %q, want %q", stream, size, found, whole, want)
			}
		}
	}
}

func TestGarbledDataIsTextAndNeverJSON(t *testing.T) {
	for _, data := range []string{"", "1", "1234", "{}  ", `{"a":"ééééééé"}`, "[DONE]"} {
		if got := garble([]byte(data)); len(got) == 0 || json.Valid(got) || !utf8.Valid(got) {
			t.Errorf("%q became %q", data, got)
		}
	}
}
