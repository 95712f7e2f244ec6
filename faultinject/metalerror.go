package faultinject

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/spell"
)

// metalErrors are the values of error=. The number in a description is IOGPU's,
// not the code, and a fault keeps both so that code which parses the wrong one
// is caught.
var metalErrors = []struct {
	name string
	code device.Code
	text string
	// aliases are its names in IOGPU, Metal and Vulkan, as [bareName] leaves them.
	aliases string
}{
	{"oom", device.CodeOutOfMemory, "Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)", "outofmemory outofdevicememory 8"},
	{"timeout", device.CodeTimeout, "Caused GPU Timeout Error (00000002:kIOGPUCommandBufferCallbackErrorTimeout)", "2"},
	{"hang", device.CodeTimeout, "Caused GPU Hang Error (00000003:kIOGPUCommandBufferCallbackErrorHang)", "devicelost"},
	{"page-fault", device.CodePageFault, "Caused GPU Address Fault Error (0000000b:kIOGPUCommandBufferCallbackErrorPageFault)", "pagefault 3"},
	{"victim", device.CodeInternal, "Discarded (victim of GPU error/recovery) (00000005:kIOGPUCommandBufferCallbackErrorInnocentVictim)", "innocentvictim"},
	{"ignored", device.CodeAccessRevoked, "Ignored (for causing prior/excessive GPU errors) (00000004:kIOGPUCommandBufferCallbackErrorSubmissionsIgnored)", "submissionsignored accessrevoked blacklisted 4"},
	{"not-permitted", device.CodeNotPermitted, "Insufficient Permission (to submit GPU work from background) (00000006:kIOGPUCommandBufferCallbackErrorBackgroundExecutionNotPermitted)", "backgroundexecutionnotpermitted notpermitted 7"},
	{"interactivity", device.CodeInternal, "Impacting Interactivity (0000000e:kIOGPUCommandBufferCallbackErrorImpactingInteractivity)", "impactinginteractivity"},
	{"removed", device.CodeDeviceRemoved, "Device Removed", "deviceremoved 11"},
	{"internal", device.CodeInternal, "Internal Error", "1"},
}

func metalErrorNames() []string {
	var names []string
	for _, e := range metalErrors {
		names = append(names, e.name)
	}
	return names
}

func metalError(name string) *device.Error {
	for _, e := range metalErrors {
		if e.name == name {
			return &device.Error{Domain: device.Domain, Code: e.code, Text: e.text}
		}
	}
	return metalError("internal")
}

// MetalError is the error in which a [Fail] or [Memory] fault ends a command buffer.
func (f Fault) MetalError() *device.Error { return metalError(cmp.Or(f.Error, "oom")) }

var decoration = regexp.MustCompile(`^([0-9a-f]{8}:)?(kio(gpu|accel)commandbuffercallbackerror|mtlcommandbuffererror\.?|vk_error_)|[-_]`)

// bareName takes the prefix and the punctuation off a name from a log.
func bareName(name string) string { return decoration.ReplaceAllString(name, "") }

func parseError(f *Fault, value string) error {
	bare := bareName(value)
	for _, e := range metalErrors {
		if bare == e.name || slices.Contains(strings.Fields(e.aliases), bare) {
			f.Error = e.name
			return nil
		}
	}
	return spell.Unknown("value", value, metalErrorNames())
}
