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

func TestADeviceWithAMemoSeesNothingOfTheOneBefore(t *testing.T) {
	memo, err := cpu.NewMemo(1 << 20)
	must(t, err)
	t.Cleanup(func() { _ = memo.Close() })
	var stale device.Buffer
	for range 2 {
		d, err := cpu.New(cpu.Options{Threads: 1})
		must(t, err)
		memo.Attach(d)
		b, err := d.NewBuffer(device.BufferSpec{Role: device.RoleScratch, Size: 1})
		must(t, err)
		if stale != nil && stale.Write(0, []byte{2}) == nil {
			t.Error("a buffer of a closed device took a write")
		}
		got := []byte{9}
		if must(t, b.Read(0, got)); got[0] != 0 {
			t.Errorf("a new buffer holds %d", got[0])
		}
		must(t, b.Write(0, []byte{1}))
		must(t, d.Close())
		stale = b
	}
}
