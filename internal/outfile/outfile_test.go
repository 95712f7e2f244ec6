package outfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantFiles(t *testing.T, want ...string) {
	t.Helper()
	if got, _ := filepath.Glob("*"); !slices.Equal(got, want) {
		t.Errorf("the folder has %q, want %q", got, want)
	}
}

func wantText(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s has %q (%v), want %q", path, got, err, want)
	}
}

func TestAnInputIsRefusedByAnyName(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("a/b", 0o777), os.WriteFile("a/m.gguf", nil, 0o666), os.WriteFile("a/config.json", nil, 0o666),
		os.Symlink("a/m.gguf", "soft"), os.Link("a/m.gguf", "hard"), os.Symlink("a/b", "down"), os.Symlink("new", "dangling"))
	for path, input := range map[string]string{
		"./a/m.gguf": "a/m.gguf", "soft": "a/m.gguf", "a/m.gguf": "soft", "hard": "soft", "down/../m.gguf": "hard",
		"dangling": "new", "a/config.json": "a",
	} {
		if err := Check(path, "other", input); err == nil || !strings.Contains(err.Error(), "it is the input") {
			t.Errorf("%s, with the input %s: got %v", path, input, err)
		}
	}
	must(t, Check("a/m.gguf", "a"), Check("m.gguf", "a/m.gguf"), Check(os.DevNull, os.DevNull))
}

func TestCheckNamesTheCauseAndChangesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("old", []byte("old"), 0o666), os.Symlink("loop", "loop"))
	for path, cause := range map[string]string{
		".": "is a directory", "none/x": "no such file", "none/": "no such file", "old/x": "not a directory",
		"loop": "too many levels", strings.Repeat("n", 300): "too long",
	} {
		if err := Check(path, ""); err == nil || !strings.HasPrefix(err.Error(), "cannot write "+path+": ") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", path, err, cause)
		}
	}
	if CheckFolder("old") == nil || CheckFolder("old/x/y") == nil {
		t.Error("a file passed for a folder")
	}
	must(t, Check("old"), Check("new"), CheckFolder("x/y/z"), CheckFolder("."))
	wantFiles(t, "loop", "old")
	wantText(t, "old", "old")
}

func TestAFailedWriteLeavesTheOldFileAndNoOther(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, WriteBytes("report", []byte("old")))
	broke := errors.New("broke")
	err := Write("report", func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<20))
		wantText(t, "report", "old")
		if runtime.GOOS == "linux" { // this is what a kill would leave
			wantFiles(t, "report")
		}
		return errors.Join(err, broke)
	})
	if !errors.Is(err, broke) {
		t.Errorf("got %v", err)
	}
	wantFiles(t, "report")
	wantText(t, "report", "old")
}

func TestWriteKeepsLinksAndPermissions(t *testing.T) {
	t.Chdir(t.TempDir())
	long := strings.Repeat("n", 255)
	must(t, os.WriteFile("private", nil, 0o600), os.Symlink("private", "link"), os.Symlink(long, "dangling"),
		WriteBytes("link", []byte("one")), WriteBytes("dangling", []byte("two")), WriteBytes(os.DevNull, []byte("three")))
	wantText(t, "private", "one")
	wantText(t, long, "two")
	if info, err := os.Stat("private"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info.Mode(), err)
	}
}

func TestWriteClearsAwayOnlyItsOwnStaleDrafts(t *testing.T) {
	t.Chdir(t.TempDir())
	past := time.Now().Add(-time.Hour)
	for _, name := range []string{"m.AAAAAAAA.partial", "m.partial", "other.AAAAAAAA.partial"} {
		must(t, os.WriteFile(name, nil, 0o666), os.Chtimes(name, past, past))
	}
	must(t, os.WriteFile("m.BBBBBBBB.partial", nil, 0o666), WriteBytes("m", nil))
	wantFiles(t, "m", "m.BBBBBBBB.partial", "m.partial", "other.AAAAAAAA.partial")
}
