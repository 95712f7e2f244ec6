package cpu_test

import (
	"testing"

	"github.com/sputter/sputter/engine/cpu"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/device/devicetest"
)

// The second time, the results come from the memo.
func TestADeviceWithAMemoConforms(t *testing.T) {
	memo, err := cpu.NewMemo(1 << 30)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = memo.Close() })
	for _, name := range []string{"computed", "recalled"} {
		t.Run(name, func(t *testing.T) {
			devicetest.Run(t, func(t *testing.T) device.Device {
				d, err := cpu.New(cpu.Options{Threads: 1})
				if err != nil {
					t.Fatal(err)
				}
				memo.Attach(d)
				return d
			})
		})
	}
}
