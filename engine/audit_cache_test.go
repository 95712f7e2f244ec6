package engine_test

import (
	"slices"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
)

// A decaying device can spoil a page of KV while no request runs, which leaves it as
// a flip does that has changed no row yet.
type decaying struct {
	device.Device
	// page is the latest to hold the first positions of layer 1, and from is the
	// least position computed since it was last set.
	page device.Buffer
	from int
}

func (d *decaying) NewBuffer(spec device.BufferSpec) (device.Buffer, error) {
	b, err := d.Device.NewBuffer(spec)
	if spec.Role == device.RoleKV && spec.Layer == 1 && spec.Positions.To == device.PagePositions {
		d.page = b
	}
	return b, err
}

func (d *decaying) NewCommandBuffer(label device.Label) (device.CommandBuffer, error) {
	for _, span := range label.Spans {
		d.from = min(d.from, span.Pos)
	}
	return d.Device.NewCommandBuffer(label)
}

func (d *decaying) decay(t *testing.T) {
	cb, err := d.Device.NewCommandBuffer(device.Label{})
	check(t, err)
	defer cb.Release()
	words := device.View{Buffer: d.page, Shape: device.Shape{Type: device.I32, Rows: 1, Cols: d.page.Size() / 4}}
	check(t, cb.Dispatch(&device.Op{Kind: device.Xor, Layer: device.NoLayer, Dst: words, Src: words, Word: 1 << 8}))
	cb.Commit()
	check(t, device.Await(t.Context(), cb))
}

func loadDecaying(t *testing.T, name string, kv device.KVMode) (loaded, *decaying) {
	dev := &decaying{}
	return load(t, namedFile(t, name), rig{
		Config: engine.Config{Audit: true, KV: kv},
		wrap:   func(inner device.Device) device.Device { dev.Device = inner; return dev },
	}), dev
}

func TestAnAuditReusesOnlySoundPages(t *testing.T) {
	const length, cached = 70, 2 * device.PagePositions
	ways := map[string]func(*testing.T, *engine.Session, []int32) ([]int32, error){
		"stream": func(t *testing.T, s *engine.Session, prompt []int32) ([]int32, error) {
			return generate(t.Context(), s, ask(prompt, 3))
		},
		"prefill": func(t *testing.T, s *engine.Session, prompt []int32) ([]int32, error) {
			id, err := s.Prefill(t.Context(), prompt)
			return []int32{id}, err
		},
		"pin": func(t *testing.T, s *engine.Session, prompt []int32) ([]int32, error) {
			check(t, s.PinPrefix(t.Context(), prompt[:length-2]))
			return generate(t.Context(), s, ask(prompt[length-2:], 3))
		},
	}
	for way, request := range ways {
		for _, name := range []string{"builtin", "builtin-sliding"} {
			for _, kv := range device.KVModes() {
				t.Run(way+"/"+name+"/"+string(kv), func(t *testing.T) {
					m, dev := loadDecaying(t, name, kv)
					s, prompt := newSession(t, m, 0), filler(t, m, length)
					want, err := request(t, s, prompt)
					check(t, err)
					for turn, from := range []int{cached, 0, cached} {
						if dev.from = length; from == 0 {
							dev.decay(t)
						}
						check(t, s.Reset(t.Context()))
						if got, err := request(t, s, prompt); err != nil || !slices.Equal(got, want) {
							t.Fatalf("turn %d gave %v and %v, want %v", turn, got, err, want)
						}
						if dev.from != from {
							t.Errorf("turn %d computed from position %d, want %d", turn, dev.from, from)
						}
					}
				})
			}
		}
	}
}

// A prompt that leaves a cached one early has no window to resume from, and so
// computes pages that the cache has too.
func TestAnAuditKeepsThePagesThatItComputedAgain(t *testing.T) {
	m, dev := loadDecaying(t, "builtin-sliding", device.KVF16)
	long := filler(t, m, 200)
	short := ask(long[:40], 3)
	want := reply(t, m, short)
	m.DropCache()
	reply(t, m, ask(long, 1))
	dev.decay(t)
	if got, err := generate(t.Context(), newSession(t, m, 0), short); err != nil || !slices.Equal(got, want) {
		t.Errorf("the short prompt gave %v and %v, want %v", got, err, want)
	}
}
