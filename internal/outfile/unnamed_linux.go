package outfile

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openUnnamed fails on some file systems, such as NFS.
func openUnnamed(folder string) (*os.File, error) {
	return os.OpenFile(folder, os.O_WRONLY|unix.O_TMPFILE, 0o666)
}

func giveName(file *os.File, name string) error {
	return unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", file.Fd()), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW)
}
