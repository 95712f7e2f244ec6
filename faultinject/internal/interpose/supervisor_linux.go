package interpose

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ownExecutable works even after the file has been replaced.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes the supervisor the parent of each descendant that loses its
// own, whatever its session.
func adoptOrphans(program *syscall.SysProcAttr) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	program.Pdeathsig = syscall.SIGKILL
}

// endDescendants kills the supervisor's children until it has none. Each one's
// children become the supervisor's in turn.
func endDescendants(int, string) {
	// A child that belongs to another user cannot be killed.
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); {
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if pid == 0 {
			killChildren()
			time.Sleep(2 * time.Millisecond)
		}
	}
}

func killChildren() {
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The line is "PID (NAME) STATE PARENT ...", and NAME may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) > 1 && string(fields[1]) == self {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}
