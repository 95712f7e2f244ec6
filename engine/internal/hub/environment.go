package hub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	defaultEndpoint = "https://huggingface.co"
	defaultPatience = time.Minute
)

// readEnvironment follows huggingface_hub, so that a machine set up for that
// needs nothing more.
func (r *Repository) readEnvironment() error {
	endpoint, err := url.Parse(cmp.Or(os.Getenv("HF_ENDPOINT"), defaultEndpoint))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return errors.New("HF_ENDPOINT is not a URL like " + defaultEndpoint)
	}
	r.endpoint = endpoint
	offline := cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))
	r.offline = slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(offline))

	home := Expand(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface")))
	cache := Expand(cmp.Or(os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub")))
	r.shared = filepath.Join(cache, "models--"+strings.ReplaceAll(r.Name, "/", "--"))
	if r.token = cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")); r.token == "" {
		saved, _ := os.ReadFile(Expand(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home, "token")))) // Public models need none.
		r.token = string(saved)
	}
	r.token = strings.TrimSpace(r.token)

	r.patience = defaultPatience
	if seconds := os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"); seconds != "" {
		if r.patience, err = time.ParseDuration(seconds + "s"); err != nil || r.patience <= 0 {
			return fmt.Errorf("HF_HUB_DOWNLOAD_TIMEOUT is %q, not a positive number of seconds", seconds)
		}
	}
	return nil
}

// Expand replaces a leading ~ in a path from the environment, which no shell has
// done if it came from a Dockerfile or a workflow.
func Expand(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path+"/", "~/") {
		return home + path[1:]
	}
	return path
}
