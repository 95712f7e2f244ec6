//go:build unix

package program_test

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sputter/sputter/faultinject/program"
)

// beCaller runs a command line until it is killed.
func beCaller(line string) {
	_, err := program.Exec(context.Background(), strings.Fields(line), scenario("fail"), nil, nil, nil)
	log.Fatal("the program ended: ", err)
}

// A stubborn is a toy that ignores SIGTERM and starts a daemon, and the temporary
// folder of its caller.
type stubborn struct{ line, pids, folder string }

func newStubborn(t *testing.T) stubborn {
	folder, err := os.MkdirTemp("", "") // t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(folder) })
	pids := filepath.Join(t.TempDir(), "pids")
	t.Setenv("TMPDIR", folder)
	return stubborn{"toy -quirk stubborn -on-error hang -pids " + pids, pids, folder}
}

// left is the toy's processes that still run, and the files in the folder.
func (s stubborn) left() (left []string) {
	pids, _ := os.ReadFile(s.pids)
	for word := range strings.FieldsSeq(string(pids)) {
		if pid, _ := strconv.Atoi(word); syscall.Kill(pid, 0) == nil {
			left = append(left, "process "+word)
		}
	}
	files, _ := filepath.Glob(filepath.Join(s.folder, "*"))
	return append(left, files...)
}

// started waits for both processes and the socket's folder.
func (s stubborn) started(t *testing.T) { eventually(t, func() bool { return len(s.left()) == 3 }) }

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Error("it did not happen in a minute")
			return
		}
	}
}

func TestNothingOutlivesARun(t *testing.T) {
	s := newStubborn(t)
	if result := replay(t, open(t, s.line, program.Options{}), scenario()); verdict(result) != "held" {
		t.Error(verdict(result))
	}
	if _, err := os.Stat(s.pids); err != nil || s.left() != nil {
		t.Errorf("it left %q (%v)", s.left(), err)
	}
}

func TestNothingOutlivesAnInterrupt(t *testing.T) {
	s := newStubborn(t)
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		s.started(t)
		interrupt()
	}()
	_, err := program.Exec(ctx, strings.Fields(s.line), scenario("fail"), nil, nil, nil)
	wantError(t, err, "canceled")
	if left := s.left(); left != nil {
		t.Errorf("it left %q", left)
	}
}

func TestNothingOutlivesACallerThatIsKilled(t *testing.T) {
	s := newStubborn(t)
	caller := exec.Command(os.Args[0])
	caller.Env = append(os.Environ(), callerVariable+"="+s.line)
	if err := caller.Start(); err != nil {
		t.Fatal(err)
	}
	s.started(t)
	_ = caller.Process.Kill()
	wantError(t, caller.Wait(), "killed")
	eventually(t, func() bool { return s.left() == nil })
}
