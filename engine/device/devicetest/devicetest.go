// Package devicetest is the conformance suite that every [device.Device] must
// pass, whether it is a backend or a wrapper round one.
//
// It checks the life of buffers and command buffers, page faults, and every op,
// weight type and KV mode against a plain float64 reference. It then checks the
// two promises that the guards and the oracle rest on: a row has the same bits
// however work is cut, and no kernel turns a NaN or Inf into a number or lets
// unused memory into a result. Sizes are small but awkward, and inputs seeded.
//
// The checks of the ops that a device may lack skip if it refuses [device.Scale].
package devicetest

import (
	"math/rand/v2"
	"testing"

	"github.com/sputter/sputter/engine/device"
)

// Run runs the suite as subtests of t. Each calls open for a fresh device, and
// closes it.
func Run(t *testing.T, open func(*testing.T) device.Device) {
	run := func(name string, check func(*rig)) {
		t.Run(name, func(t *testing.T) {
			r := &rig{T: t, dev: open(t), random: rand.New(rand.NewPCG(1, 2))}
			defer r.close()
			check(r)
		})
	}
	run("buffers hold what was written", checkBuffers)
	run("a command buffer completes", checkLifecycle)
	run("work runs in order", checkOrder)
	run("a malformed op is refused", checkRefusals)
	run("released work still runs", checkRelease)
	run("goroutines share a device", checkConcurrency)
	run("close ends every command buffer", checkClose)
	run("an access out of bounds is a page fault", checkPageFaults)

	run("fill", checkFill)
	run("norm", checkNorm)
	run("add", checkAdd)
	run("swiglu", checkSwiGLU)
	run("rope", checkRope)
	run("scan and argmax", checkPicks)
	run("feed", checkFeed)
	run("row ops keep non-finite lanes", checkRowOpsKeepPoison)
	run("matmuls see earlier writes", checkMatMulSequence)
	run("scale", checkScale)
	run("xor", checkXor)
	run("geglu", checkGeGLU)
	run("route", checkRoute)
	run("combine", checkCombine)

	for _, typ := range device.WeightTypes() {
		each := func(name string, check func(*rig, device.Type)) {
			run(typ.String()+"/"+name, func(r *rig) { check(r, typ) })
		}
		each("embed", checkEmbed)
		each("matmul", checkMatMul)
		each("matmul gives a row the same bits", checkMatMulBits)
		each("matmul keeps non-finite lanes", checkMatMulKeepsPoison)
		each("experts", checkExperts)
	}
	for _, mode := range device.KVModes() {
		each := func(name string, check func(*rig, device.KVMode)) {
			run("kv "+string(mode)+"/"+name, func(r *rig) { check(r, mode) })
		}
		each("attention", checkAttention)
		each("chunks give the same bits", checkChunking)
		each("free positions reach no result", checkFreeKV)
		each("non-finite lanes reach their readers only", checkAttentionKeepsPoison)
		each("fill-kv", checkFillKV)
		each("sliding attention", checkSliding)
	}
}
