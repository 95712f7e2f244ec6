package golden

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// released holds what the last release wrote. Nothing here rewrites it.
const released = "testdata/released"

// Unlike the listing, apidiff knows that a struct is no longer comparable, or that
// an interface has gained a method that users' types lack.
func TestAPIDiffFindsNothingIncompatible(t *testing.T) {
	if _, err := exec.LookPath("apidiff"); err != nil && os.Getenv("SPUTTER_FULL") != "1" {
		t.Skip("apidiff is not on PATH: .ci/run installs it")
	}
	var stderr strings.Builder
	apidiff := exec.Command("apidiff", "-m", "-incompatible", released+"/api.export", strings.TrimSuffix(module, "/"))
	apidiff.Stderr = &stderr
	changes, err := apidiff.Output()
	if err != nil {
		t.Fatalf("apidiff, which must be the version that .ci/run installs: %v\n%s", err, &stderr)
	}
	if len(changes) > 0 { // it exits 0 either way
		t.Errorf("these changes break programs written against the release:\n%s", changes)
	}
}

// hasFlags checks that the help just printed lists each of some flags:
//
//	hasflags -m --model
func hasFlags(ts *testscript.TestScript, _ bool, flags []string) {
	help := ts.ReadFile("stdout") + ts.ReadFile("stderr")
	for _, flag := range flags {
		if !regexp.MustCompile(`(?m)^ {2,6}(-\w, )?` + regexp.QuoteMeta(flag) + `[=,\s]`).MatchString(help) {
			ts.Fatalf("the released flag %s is gone", flag)
		}
	}
}

// hasLines checks that the last output has each line of a file, in order.
func hasLines(ts *testscript.TestScript, _ bool, args []string) {
	rest := lines(ts.ReadFile("stdout"))
	for _, line := range lines(ts.ReadFile(args[0])) {
		at := slices.Index(rest, line)
		if at < 0 {
			ts.Fatalf("the line %q is lost", line)
		}
		rest = rest[at+1:]
	}
}

// hasFields checks that the last output has each field of a file of JSON lines.
func hasFields(ts *testscript.TestScript, _ bool, args []string) {
	fieldsIn := func(file string) (list []string) {
		for _, line := range lines(ts.ReadFile(file)) {
			var value any
			ts.Check(json.Unmarshal([]byte(line), &value))
			list = append(list, fields("", value)...)
		}
		return list
	}
	if gone := missing(fieldsIn(args[0]), fieldsIn("stdout")); len(gone) > 0 {
		ts.Fatalf("released fields are gone: %s", strings.Join(gone, ", "))
	}
}

// fields lists a JSON value's paths and types, such as ".fired[].count float64".
func fields(path string, value any) []string {
	list := []string{fmt.Sprintf("%s %T", path, value)}
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			list = append(list, fields(path+"."+key, field)...)
		}
	case []any:
		for _, element := range value {
			list = append(list, fields(path+"[]", element)...)
		}
	}
	return list
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

// missing is those of want that got lacks.
func missing(want, got []string) []string {
	return slices.DeleteFunc(slices.Clone(want), func(line string) bool { return slices.Contains(got, line) })
}
