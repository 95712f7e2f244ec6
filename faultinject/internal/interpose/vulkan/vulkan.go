// Package vulkan is the interposer for Vulkan: a layer, which the system's loader
// puts between any program and its driver. c/layer.h is the place to start.
package vulkan

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/sputter/sputter/faultinject/internal/interpose"
)

//go:embed c
var files embed.FS

// layerName is the name in c/layer.json.
const layerName = "VK_LAYER_SPUTTER_faults"

const headers = "libvulkan-dev (Debian, Ubuntu) or vulkan-headers (Fedora, Arch)"

// Interposer is the layer.
var Interposer = &interpose.Interposer{
	Name:     "vulkan",
	Source:   source(),
	Flags:    []string{"-fvisibility=hidden"},
	Packages: map[string]string{"vulkan/vk_layer.h": headers, "vulkan/vulkan.h": headers},
	Wanted:   func() bool { return runtime.GOOS == "linux" },
	Env:      env,
	// Every error but oom loses the device.
	Errors: []string{"oom", "hang"},
	Advice: "a Vulkan program must create a device (vulkaninfo lists them; mesa-vulkan-drivers has one that needs no GPU), " +
		"through a loader of version 1.3.234 or later, with its VK_ variables left as they are",
}

func source() fs.FS {
	c, _ := fs.Sub(files, "c") // fails only for an invalid name
	return c
}

// env puts the layer above the user's own, which then see only valid calls.
func env(library string) []string {
	search := "VK_ADD_LAYER_PATH"
	if _, set := os.LookupEnv("VK_LAYER_PATH"); set {
		search = "VK_LAYER_PATH" // with which the loader ignores the other
	}
	return []string{interpose.Prepend(search, filepath.Dir(library)), interpose.Prepend("VK_INSTANCE_LAYERS", layerName)}
}
