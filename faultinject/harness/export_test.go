package harness

import (
	"net/http"
	"testing"
	"time"
)

// ExpectLeaks shortens the wait for goroutines to exit, for one test.
func ExpectLeaks(t *testing.T) {
	usual := exitGrace
	exitGrace = time.Millisecond
	t.Cleanup(func() { exitGrace = usual })
}

// ServerBehind is [Server] with a proxy between it and its clients.
func ServerBehind(proxy func(http.Handler) http.Handler) Target { return serverTarget{proxy} }
