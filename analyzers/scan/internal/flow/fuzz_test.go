package flow_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sputter/sputter/analyzers/scan/internal/flow"
	"github.com/sputter/sputter/analyzers/scan/internal/syntax"
)

// paragraphs returns the scanner's test shapes, about a function at a time.
func paragraphs(t testing.TB) []string {
	names, err := filepath.Glob("../../testdata/shapes/*")
	if err != nil || len(names) == 0 {
		t.Fatalf("no shapes: %v", err)
	}
	var all []string
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, strings.Split(string(data), "\n\n")...)
	}
	return all
}

// survives reads src as each language. Whatever it is, nothing may panic, and
// every site must lie in it.
func survives(t *testing.T, src string) {
	defer func() {
		if r := recover(); r != nil {
			t.Logf("source:\n%s", src)
			panic(r)
		}
	}()
	lines := 1 + strings.Count(src, "\n") + strings.Count(src, "\r")
	for _, lang := range []syntax.Language{syntax.C, syntax.Swift, syntax.Rust, syntax.Go} {
		file, err := syntax.Parse(lang, src)
		if err != nil {
			continue
		}
		for _, site := range flow.Analyse([]*syntax.File{file}).Sites {
			if site.Line < 1 || site.Line > lines || site.Col < 1 || site.Message == "" {
				t.Fatalf("site %+v in:\n%s", site, src)
			}
		}
	}
}

func TestMangledCodeIsSurvived(t *testing.T) {
	all := paragraphs(t)
	random := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		src := all[random.IntN(len(all))] + "\n" + all[random.IntN(len(all))]
		for range 1 + random.IntN(4) {
			other := all[random.IntN(len(all))]
			at, from := random.IntN(len(src)+1), random.IntN(len(other))
			src = src[:at] + other[from:min(len(other), from+random.IntN(12))] + src[min(len(src), at+random.IntN(12)):]
		}
		survives(t, src)
	}
}

func FuzzAnalyse(f *testing.F) {
	for _, src := range paragraphs(f) {
		f.Add(src)
	}
	f.Fuzz(survives)
}
