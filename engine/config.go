package engine

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/kv"
	"github.com/sputter/sputter/engine/internal/pass"
)

// MaxWindow is the largest window, in positions.
const MaxWindow = 1 << 20

// MaxVerify is the most rows in a verify window.
const MaxVerify = 8

// maxChain bounds [Config.Chain]: a chain keeps a row of logits for each token.
const maxChain = 64

// Config says how to run a model. The zero value of a field is its default.
type Config struct {
	// Path is the decode path of requests that name none. The default is auto.
	Path device.Path
	// KV is the precision of keys and values. The default is f16.
	KV device.KVMode
	// Window is the default window of a session, and the number of positions
	// that the RoPE tables cover at load. The default is [Info.Window].
	Window int
	// Chunk is the most prompt tokens in one command buffer. The default is 512.
	Chunk int
	// Chain is the most tokens in one command buffer of the chain path, up to
	// 64. The default is 8.
	Chain int
	// ExpertSlots is the most experts of each layer to keep on the device. The
	// others are streamed from the file, and the tokens are the same. The default
	// is as many as fit three quarters of the device's budget, with the other
	// weights. A model that has no experts ignores it.
	ExpertSlots int
	// PromptCache is the most KV, in bytes, that is kept for no session, and a
	// negative number means none. The default is the least of 16 windows, a
	// quarter of the device's budget and 1 GiB.
	PromptCache int64
	// Timeout is the deadline of a command buffer. The default is 30 seconds.
	Timeout time.Duration
	// Audit also catches wrong but finite numbers, as [ErrCorrupt]. It does all
	// work twice, on second copies of the weights, KV and scratch, which the
	// device's budget does not count.
	Audit bool

	// Logger is told each session's decode path. The default discards.
	Logger *slog.Logger
	// DebugLogits also logs each command buffer's status, with a summary of
	// its logits and hidden states.
	DebugLogits bool
}

// complete fills in the defaults, and checks the rest.
func (c *Config) complete(info Info) error {
	c.Path = cmp.Or(c.Path, device.PathAuto)
	c.KV = cmp.Or(c.KV, device.KVF16)
	c.Window = cmp.Or(c.Window, info.Window)
	c.Chunk = cmp.Or(c.Chunk, 512)
	c.Chain = cmp.Or(c.Chain, 8)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	switch {
	case !slices.Contains(device.KVModes(), c.KV):
		return errorf(ErrInvalid, "unknown KV mode %q", c.KV)
	case c.Chunk < 1:
		return errorf(ErrInvalid, "a prefill chunk of %d tokens is not positive", c.Chunk)
	case c.Chain < 1 || c.Chain > maxChain:
		return errorf(ErrInvalid, "a chain of %d tokens is outside 1 to %d", c.Chain, maxChain)
	case c.ExpertSlots < 0:
		return errorf(ErrInvalid, "a count of %d expert slots is negative", c.ExpertSlots)
	case c.Timeout < 0:
		return errorf(ErrInvalid, "a timeout of %v is negative", c.Timeout)
	}
	return cmp.Or(checkPath(c.Path), checkWindow(c.Window))
}

// defaultCache suits a model whose positions take that many bytes of KV.
func (c *Config) defaultCache(positionSize float64, budget int64) int64 {
	return min(int64(16*float64(c.Window)*positionSize), budget/4, kv.LargestCache)
}

func (c *Config) forPasses() pass.Config {
	config := pass.Config{KV: c.KV, RopeSegment: c.Window, Chunk: c.Chunk, ExpertSlots: c.ExpertSlots, Audit: c.Audit, Timeout: c.Timeout}
	if c.DebugLogits {
		config.Debug = c.Logger
	}
	return config
}

func checkPath(path device.Path) error {
	if path != device.PathAuto && pass.PathNamed(path) == nil {
		return errorf(ErrInvalid, "unknown decode path %q", path)
	}
	return nil
}

func checkWindow(window int) error {
	if window < 1 || window > MaxWindow {
		return errorf(ErrInvalid, "a window of %d positions is outside 1 to %d", window, MaxWindow)
	}
	return nil
}
