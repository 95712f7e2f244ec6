package interpose

import (
	"bytes"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func ownExecutable() (string, error) { return os.Executable() }

// adoptOrphans does nothing: on macOS they always go to launchd.
func adoptOrphans(*syscall.SysProcAttr) {}

// endDescendants kills the program's group, and each process of this user that
// has the socket in its environment.
func endDescendants(program int, folder string) {
	_ = syscall.Kill(-program, syscall.SIGKILL)
	mark := []byte("\x00" + SocketVariable + "=" + folder + "/")
	deadline := time.Now().Add(10 * time.Second)
	for found := true; found && time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		found = false
		processes, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
		for i := range processes {
			pid := int(processes[i].Proc.P_pid)
			if arguments, _ := unix.SysctlRaw("kern.procargs2", pid); bytes.Contains(arguments, mark) {
				found = syscall.Kill(pid, syscall.SIGKILL) == nil || found
			}
		}
	}
}
