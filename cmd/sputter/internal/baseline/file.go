package baseline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sputter/sputter/cmd/sputter/internal/glossary"
)

const (
	version = 1
	// maxFileSize holds some 20,000 entries.
	maxFileSize = 4 << 20
)

type document struct {
	Version    int     `json:"version"`
	Violations []Entry `json:"violations"`
}

// Read loads the entries of a file.
func (b *Baseline) Read(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("baseline: %w", err)
	}
	defer file.Close()
	entries, err := parse(file)
	if err != nil {
		return fmt.Errorf("%s is no baseline of replay, sweep or fuzz: %w", path, err)
	}
	for _, e := range entries {
		b.entries = append(b.entries, &tracked{Entry: e})
	}
	return nil
}

func parse(r io.Reader) ([]Entry, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxFileSize:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileSize>>20)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("it is empty")
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var head struct{ Version int }
	err = json.Unmarshal(data, &head)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not JSON in UTF-8: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if err != nil {
		return nil, errors.New("it is not an object with a whole number for its version")
	}
	if head.Version != version {
		return nil, fmt.Errorf("it has format version %d, and this build reads version %d", head.Version, version)
	}
	// A misspelt key would widen its entry.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	var doc document
	if err := decoder.Decode(&doc); err != nil {
		return nil, err
	}
	for i, e := range doc.Violations {
		switch {
		case !slices.Contains([]string{"replay", "sweep", "fuzz"}, e.Command):
			return nil, fmt.Errorf("entry %d has the unknown command %.40q", i+1, e.Command)
		case glossary.Invariant(e.Invariant).Holds == "" || strings.ToLower(string(e.Invariant)) != string(e.Invariant):
			return nil, fmt.Errorf("entry %d has the unknown invariant %.40q", i+1, e.Invariant)
		case e.Target == "" || e.Faults == nil:
			return nil, fmt.Errorf("entry %d needs a target and a list of faults", i+1)
		}
	}
	return doc.Violations, nil
}

// Write saves the entries in order, one to a line, so that a change is easy to review.
func (b *Baseline) Write(w io.Writer, dropFixed bool) error {
	entries := b.where(func(e *tracked) bool { return !dropFixed || !b.fixed(e) })
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Command, b.Command), cmp.Compare(a.Target, b.Target), cmp.Compare(a.String(), b.String()))
	})
	var lines []string
	for _, e := range entries {
		line, err := json.Marshal(e)
		if err != nil {
			return err
		}
		lines = append(lines, "\n    "+string(line))
	}
	_, err := fmt.Fprintf(w, "{\n  \"version\": %d,\n  \"violations\": [%s\n  ]\n}\n", version, strings.Join(lines, ","))
	return err
}
