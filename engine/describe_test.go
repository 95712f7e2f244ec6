package engine_test

import (
	"testing"

	"github.com/sputter/sputter/engine"
)

func TestDescribeAgreesWithOpen(t *testing.T) {
	for _, name := range []string{"builtin", "builtin-moe", "builtin-sliding"} {
		file, err := engine.Open(t.Context(), name, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := engine.Describe(t.Context(), name, nil); err != nil || got != file.Info() {
			t.Errorf("got %+v and %v, want %+v", got, err, file.Info())
		}
		file.Close()
	}
}
