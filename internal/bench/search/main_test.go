package main

import (
	"io"
	"strings"
	"testing"
)

func TestCompareCountsCasesAndStopsAtAFailure(t *testing.T) {
	var out strings.Builder
	err := compare(t.Context(), []race{
		{"counted", []string{"sh", "-c", "echo '37 cases in 9.9 s: 37 held' >&2"}, []string{"true"}},
		{"failed", []string{"true"}, []string{"sh", "-c", "echo 1 violated >&2; exit 1"}},
	}, 1, &out, io.Discard)
	if !strings.Contains(out.String(), "37 cases in ") || strings.Contains(out.String(), "failed") {
		t.Errorf("the table is\n%s", &out)
	}
	if err == nil || !strings.Contains(err.Error(), "1 violated") {
		t.Errorf("a command that failed gives %v", err)
	}
}
