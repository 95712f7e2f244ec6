package engine_test

import (
	"hash/maphash"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/cpu"
	"github.com/sputter/sputter/engine/device"
)

// A forgetful device zeroes the next expert that it copies, once armed. No fault
// reaches a slot's memory.
type forgetful struct {
	device.Device
	armed bool
}

type forgetfulCommand struct {
	device.CommandBuffer
	owner *forgetful
}

func (d *forgetful) NewCommandBuffer(label device.Label) (device.CommandBuffer, error) {
	cb, err := d.Device.NewCommandBuffer(label)
	return forgetfulCommand{cb, d}, err
}

func (c forgetfulCommand) Dispatch(op *device.Op) error {
	spoiled := *op
	if op.Kind == device.LoadExpert && c.owner.armed {
		spoiled.Data, c.owner.armed = make([]byte, len(op.Data)), false
	}
	return c.CommandBuffer.Dispatch(&spoiled)
}

func TestAnAuditDropsACorruptExpert(t *testing.T) {
	var dev forgetful
	m := load(t, namedFile(t, "builtin-moe"), rig{
		Config: engine.Config{Audit: true, ExpertSlots: 15},
		wrap:   func(inner device.Device) device.Device { dev.Device = inner; return &dev },
	})
	dev.armed = true
	for i, want := range []engine.Code{engine.ErrCorrupt, ""} {
		if _, err := generate(t.Context(), newSession(t, m, 0), ask(filler(t, m, 3), 1)); engine.CodeOf(err) != want {
			t.Errorf("request %d ended in %v, want %q", i, err, want)
		}
	}
}

// BenchmarkAudit reports how many times as long an audited prefill and decode take,
// as the median of turns. It also reports what it would add to a request that finds
// its prompt in the cache, to hash those pages. SPUTTER_MODEL names a model.
func BenchmarkAudit(b *testing.B) {
	const promptTokens, replyTokens = 1024, 32
	ok := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	file, err := engine.Open(b.Context(), os.Getenv("SPUTTER_MODEL"), nil)
	ok(err)
	defer file.Close()
	dev, err := cpu.New(cpu.Options{})
	ok(err)
	defer dev.Close()
	prompt, err := file.Filler(promptTokens)
	ok(err)
	request := func(m *engine.Model) (prefill, decode float64) {
		s, err := m.NewSession(0)
		ok(err)
		defer s.Close()
		start := time.Now()
		token, err := s.Prefill(b.Context(), prompt)
		prefill = time.Since(start).Seconds()
		for i := 0; i < replyTokens && err == nil; i++ {
			token, err = s.Decode(b.Context(), token)
		}
		ok(err)
		return prefill, time.Since(start).Seconds() - prefill
	}
	plain, err := engine.Load(b.Context(), file, dev, engine.Config{})
	ok(err)
	defer plain.Close()
	audited, err := engine.Load(b.Context(), file, dev, engine.Config{Audit: true})
	ok(err)
	defer audited.Close()

	pages := slices.Repeat([]byte{1}, int(promptTokens*file.KVSize(device.KVF16)))
	ratios := map[string][]float64{}
	for b.Loop() {
		plain.DropCache()
		audited.DropCache()
		prefill, decode := request(plain)
		auditedPrefill, auditedDecode := request(audited)
		start := time.Now()
		maphash.Bytes(maphash.MakeSeed(), pages)
		hashing := time.Since(start).Seconds()
		warmPrefill, warmDecode := request(plain)
		for unit, ratio := range map[string]float64{
			"x-prefill": auditedPrefill / prefill, "x-decode": auditedDecode / decode,
			"%hash-of-warm-prefill": 100 * hashing / warmPrefill, "%hash-of-warm-request": 100 * hashing / (warmPrefill + warmDecode),
		} {
			ratios[unit] = append(ratios[unit], ratio)
		}
	}
	for unit, all := range ratios {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2], unit)
	}
}
