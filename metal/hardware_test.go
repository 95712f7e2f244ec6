//go:build !linux

package metal

import (
	"runtime"
	"testing"

	"github.com/sputter/sputter/engine/device"
)

// opener opens the real GPU. A Mac without one fails: a skip would read as a pass.
func opener(t *testing.T) func() (device.Device, error) {
	t.Helper()
	if runtime.GOOS != "darwin" {
		t.Skip("the Metal device runs on macOS, and on its stand-in on Linux")
	}
	return func() (device.Device, error) { return Open(Options{}) }
}

func startStandIn() {}

func openInProgram() (device.Device, error) { return Open(Options{}) }

func buildSquares(t *testing.T) string {
	t.Helper()
	opener(t)
	return build(t, "swiftc", "testdata/squares.swift")
}
