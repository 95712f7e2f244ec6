package metal

import (
	"testing"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/metal/internal/gpu"
	"github.com/sputter/sputter/metal/internal/standin"
)

// opener opens devices on the stand-in, which is audited when t ends.
func opener(t *testing.T) func() (device.Device, error) {
	t.Helper()
	return openerOn(t, standin.Start(t))
}

func openerOn(t *testing.T, m *standin.Metal) func() (device.Device, error) {
	t.Helper()
	text := shippedSource(t)
	return func() (device.Device, error) { return gpu.Open(m.Libraries, text, gpu.Options{}) }
}

func shippedSource(t *testing.T) string {
	t.Helper()
	text, err := source()
	if err != nil {
		t.Fatal(err)
	}
	return text
}
