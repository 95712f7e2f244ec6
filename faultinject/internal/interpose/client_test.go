package interpose

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sputter/sputter/faultinject"
)

func need(t *testing.T, compiler string) {
	t.Helper()
	if _, err := exec.LookPath(compiler); err != nil && os.Getenv("SPUTTER_FULL") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

func TestTheHeaderServesThreadsForksAndClosedDescriptors(t *testing.T) {
	for compiler, language := range map[string]string{"cc": "c", "c++": "c++"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			need(t, compiler)
			client := filepath.Join(t.TempDir(), "client")
			build := exec.Command(compiler, "-Wall", "-Wextra", "-Werror", "-pthread", "-Iinclude", "-o", client, "-x", language, "testdata/client.c")
			if out, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			if out, err := exec.Command(client).Output(); err != nil || string(out) != "0\n" {
				t.Errorf("outside sputter it printed %q (%v)", out, err)
			}

			injector := NewInjector(0, faultinject.MustParse("fail nth=3 times=forever"))
			var out strings.Builder
			process, err := Start(t.Context(), Command{Args: []string{client}, Serve: injector.Serve, Stdout: &out})
			if err != nil {
				t.Fatal(err)
			}
			ending, err := process.Wait()
			if submissions, _ := injector.Counts(); err != nil || ending.Status != 0 || submissions != 402 || out.String() != "400\n" {
				t.Errorf("it %v after %d submissions, and printed %q (%v, %v)", ending, submissions, out.String(), err, injector.Err())
			}
		})
	}
}

func TestALibraryIsBuiltOnceAndNamesWhatItLacks(t *testing.T) {
	need(t, "cc")
	t.Setenv("SPUTTER_CACHE", t.TempDir())
	build := func(source string) string {
		i := &Interposer{Name: "x", Source: fstest.MapFS{"x.c": {Data: []byte(source)}}, Packages: map[string]string{"absent.h": "absent-dev"}}
		_, err := i.Build(t.Context())
		return fmt.Sprint(err)
	}
	for _, step := range []struct{ compiler, source, want string }{
		{"cc", "int x;", "<nil>"},
		{"cc", "#include <absent.h>", "needs the header absent.h: install absent-dev"},
		{"no-compiler", "int x;", "<nil>"},
		{"no-compiler", "int y;", `"no-compiler" is not found: install gcc`},
	} {
		t.Setenv("CC", step.compiler)
		if got := build(step.source); !strings.Contains(got, step.want) {
			t.Errorf("%s on %q: %s, want %s", step.compiler, step.source, got, step.want)
		}
	}
}
