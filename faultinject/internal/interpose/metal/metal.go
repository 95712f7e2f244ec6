// Package metal is the interposer for Metal. It replaces methods on the classes
// of Metal's live objects, so it sees Swift, Objective-C, metal-cpp, objc2 and
// purego alike. c/interposer.h is the map of its source.
//
// It has not run on Apple hardware. Its tests are those of package metal at the
// top of the module, which has a stand-in for Metal on Linux.
package metal

import (
	"embed"
	"io/fs"
	"os"
	"runtime"

	"github.com/sputter/sputter/faultinject/internal/interpose"
)

//go:embed c
var files embed.FS

// Interposer is wanted on macOS, and elsewhere if SPUTTER_METAL_STANDIN is set.
var Interposer = newInterposer()

func newInterposer() *interpose.Interposer {
	source, _ := fs.Sub(files, "c") // the name is valid
	flags := []string{"-std=gnu11", "-fvisibility=hidden"}
	if runtime.GOOS == "darwin" {
		// dyld ends a child that it has no slice for: Apple's compilers are arm64e.
		flags = append(flags, "-arch", "arm64", "-arch", "arm64e", "-arch", "x86_64", "-framework", "Metal", "-framework", "CoreGraphics")
	}
	return &interpose.Interposer{
		Name:   "metal",
		Source: source,
		Flags:  flags,
		Wanted: func() bool { return runtime.GOOS == "darwin" || os.Getenv("SPUTTER_METAL_STANDIN") != "" },
		Env:    interpose.Preload,
		Errors: []string{"oom", "timeout", "page-fault", "victim", "ignored", "not-permitted"},
		Advice: "either it never asked for a Metal device, or macOS removed DYLD_INSERT_LIBRARIES, " +
			"as it does for its own programs (/bin/sh, /usr/bin/env, /usr/bin/python3, /usr/bin/swift) and for hardened ones. " +
			"Name the built program itself and not a script or launcher, use a Python that you installed, " +
			"or sign a copy without the hardened runtime: codesign --force --sign - PROGRAM",
	}
}
