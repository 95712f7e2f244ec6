// Package audit does all of a device's work twice, so that a wrong but finite number
// shows as a difference. The second run has weights, KV and scratch of its own, and
// a command buffer of its own. A row is the same bits however it is computed, so the
// comparison is exact, and a fault that strikes once cannot spoil both runs alike.
package audit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/sputter/sputter/engine/device"
)

// ErrCorrupt matches a result on which the two runs differ.
var ErrCorrupt = errors.New("the audit failed")

// A Device gives each buffer and command buffer a twin. The host writes to both
// copies, and reads the first.
type Device struct {
	device.Device

	mu sync.Mutex
	// doubts counts the differences found. Weights from before the last are suspect.
	doubts int
}

type buffer struct {
	device.Buffer
	owner *Device
	spec  device.BufferSpec

	// These, and Buffer, change only for weights, under owner.mu.
	twin     device.Buffer
	doubts   int
	released bool
}

// NewBuffer allocates both copies.
func (d *Device) NewBuffer(spec device.BufferSpec) (device.Buffer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	b := &buffer{owner: d, spec: spec}
	if err := b.allocate(spec); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *buffer) allocate(spec device.BufferSpec) error {
	first, err := b.owner.Device.NewBuffer(spec)
	if err != nil {
		return err
	}
	// A device may use Data in place. A twin page adds no capacity.
	spec.Data, spec.Mapped, spec.Positions = slices.Clone(spec.Data), false, device.Range{}
	twin, err := b.owner.Device.NewBuffer(spec)
	if err != nil {
		first.Release()
		return err
	}
	b.Buffer, b.twin, b.doubts = first, twin, b.owner.doubts
	return nil
}

// refresh uploads weights again after a difference, since either copy may be what
// was corrupt. Otherwise one flipped weight would fail every later request.
func (b *buffer) refresh(label device.Label) error {
	if b.spec.Data == nil || b.doubts == b.owner.doubts || b.released {
		return nil
	}
	first, twin, spec := b.Buffer, b.twin, b.spec
	spec.Phase, spec.Path, spec.Owner = label.Phase, label.Path, device.Owner{Request: device.NoRequest}
	if err := b.allocate(spec); err != nil {
		return err
	}
	first.Release()
	twin.Release()
	return nil
}

func (b *buffer) Size() int { return b.spec.Size }

func (b *buffer) Write(offset int, p []byte) error {
	return cmp.Or(b.Buffer.Write(offset, p), b.twin.Write(offset, p))
}

func (b *buffer) Release() {
	b.owner.mu.Lock()
	defer b.owner.mu.Unlock()
	b.released = true
	b.Buffer.Release()
	b.twin.Release()
}

// Agree reports whether both runs left the same bits in a view of a result buffer
// from a [Device]. Both of their command buffers must have completed.
func Agree(v device.View) (bool, error) {
	b := v.Buffer.(*buffer)
	both := make([]byte, 2*v.Size())
	first, second := both[:v.Size()], both[v.Size():]
	if err := cmp.Or(b.Read(v.Offset, first), b.twin.Read(v.Offset, second)); err != nil {
		return false, err
	}
	return bytes.Equal(first, second), nil
}

// VoidChoices is for a router's choices that the host reads from the first run and
// acts on in both, so that a wrong one would spoil both alike. In each row on which
// the runs differ, the second is left with no expert. That row turns to NaN, which
// fails its own request and no other.
func VoidChoices(choices device.View) error {
	none := bytes.Repeat(binary.LittleEndian.AppendUint32(nil, device.Sentinel), choices.Cols)
	for i := range choices.Rows {
		row := choices.Slice(i, 1)
		same, err := Agree(row)
		if err == nil && !same {
			err = row.Buffer.(*buffer).twin.Write(row.Offset, none)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Doubt has the weights uploaded again, each before its next use.
func (d *Device) Doubt() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.doubts++
}
