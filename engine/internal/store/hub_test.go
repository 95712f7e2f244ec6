package store_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sputter/sputter/engine/internal/checkpointtest"
)

const commit = "0123456789abcdef0123456789abcdef01234567"

// loopbackHub serves the repository owner/name, and records what it is asked.
type loopbackHub struct {
	files map[string][]byte

	mu       sync.Mutex
	requests []*http.Request
	special  map[string]http.HandlerFunc // By file; each answers once.
}

// startHub points the environment at a new hub and an empty cache.
func startHub(t *testing.T, files map[string][]byte) *loopbackHub {
	h := &loopbackHub{files: files, special: map[string]http.HandlerFunc{}}
	var siblings []map[string]string
	for name := range files {
		siblings = append(siblings, map[string]string{"rfilename": name})
	}
	listing := checkpointtest.JSON(t, map[string]any{"sha": commit, "siblings": siblings})
	mux := http.NewServeMux()
	mux.HandleFunc("/api/models/owner/name", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(listing) })
	mux.HandleFunc("/api/models/owner/name/revision/{revision}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"sha":"%.20x","siblings":[{"rfilename":"m.gguf"}]}`, sha256.Sum224([]byte(r.PathValue("revision"))))
	})
	mux.HandleFunc("/api/models/owner/gated", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	mux.HandleFunc("/api/models/owner/page", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })
	mux.HandleFunc("/api/models/owner/escape", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"sha":"../.."}`) })
	mux.HandleFunc("/owner/name/resolve/{commit}/{file...}", h.serveFile)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.requests = append(h.requests, r.Clone(r.Context()))
		h.mu.Unlock()
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HOME", t.TempDir())
	for _, name := range []string{
		"SPUTTER_CACHE", "HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_DOWNLOAD_TIMEOUT",
		"HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HUGGING_FACE_HUB_TOKEN", "HUGGINGFACE_HUB_CACHE",
	} {
		t.Setenv(name, "")
	}
	return h
}

func etag(data []byte) string { return fmt.Sprintf(`"%x"`, sha256.Sum256(data)) }

func (h *loopbackHub) serveFile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	if other := r.PathValue("commit"); other != commit {
		fmt.Fprint(w, "GGUF at ", other)
		return
	}
	h.mu.Lock()
	special := h.special[name]
	delete(h.special, name)
	h.mu.Unlock()
	w.Header().Set("ETag", etag(h.files[name]))
	if special != nil {
		special(w, r)
		return
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(h.files[name]))
}

// once makes the next request for a file go to handler.
func (h *loopbackHub) once(name string, handler http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.special[name] = handler
}

// headers returns one header of each request so far whose path has that ending.
func (h *loopbackHub) headers(ending, key string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var values []string
	for _, r := range h.requests {
		if strings.HasSuffix(r.URL.Path, ending) {
			values = append(values, r.Header.Get(key))
		}
	}
	return values
}

func (h *loopbackHub) count(ending string) int { return len(h.headers(ending, "")) }
