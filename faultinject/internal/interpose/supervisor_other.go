//go:build !linux && !darwin

package interpose

import (
	"errors"
	"net"
	"os/exec"
)

func supervisorCommand() (*exec.Cmd, error) {
	return nil, errors.New("faults can be put into another program only on Linux and macOS")
}

func processGroup(bool) int { return 0 }

func backlog(*net.UnixListener) []net.Conn { return nil }
