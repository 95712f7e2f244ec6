package faultapi

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"slices"
)

// maxHeld is the most, in bytes, that waits for the end of its event or reply.
// What is longer goes on in pieces.
const maxHeld = 16 << 20

const eventStream, jsonBody = "text/event-stream", "application/json"

func mediaType(header http.Header) string {
	name, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return name
}

// An event is one block of a stream of server-sent events, with its blank line.
type event []byte

// A splitter cuts a stream into events, whichever of LF, CRLF and CR ends its
// lines and wherever its reads end.
type splitter struct {
	rest            event
	inLine, afterCR bool
}

// split returns the events that p completes, and keeps the rest.
func (s *splitter) split(p []byte) (events []event) {
	for i, b := range p {
		s.rest = append(s.rest, b)
		if b == '\r' && i+1 < len(p) && p[i+1] == '\n' {
			s.afterCR = false
			continue // the LF ends the line
		}
		endsLine := b == '\r' || b == '\n' && !s.afterCR
		// The LF of an event's last CRLF may come in a read of its own.
		late := b == '\n' && s.afterCR && len(s.rest) == 1
		if endsLine && !s.inLine || late || len(s.rest) >= maxHeld {
			events, s.rest = append(events, s.rest), nil
		}
		s.inLine, s.afterCR = b != '\r' && b != '\n', b == '\r'
	}
	return events
}

// fields returns the event's data, and its other lines. A comment has no data.
func (e event) fields() (data, others []byte) {
	var lines [][]byte
	for line := range bytes.FieldsFuncSeq(e, func(c rune) bool { return c == '\r' || c == '\n' }) {
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			lines = append(lines, bytes.TrimPrefix(value, []byte(" ")))
		} else {
			others = append(append(others, line...), '\n')
		}
	}
	return bytes.Join(lines, []byte("\n")), others
}

// newEvent is an event with those other lines.
func newEvent(data, others []byte) event {
	return slices.Concat(others, []byte("data: "), bytes.ReplaceAll(data, []byte("\n"), []byte("\ndata: ")), []byte("\n\n"))
}

// closes reports whether data is the last of a stream: [DONE], or what the
// Responses API sends in its place.
func closes(data []byte) bool {
	var body struct{ Type string }
	_ = json.Unmarshal(data, &body) // what is not JSON has no type
	return string(data) == "[DONE]" || slices.Contains([]string{"response.completed", "response.incomplete", "response.failed"}, body.Type)
}
