package llamaserver

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/x448/float16"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
)

// fills has the writes that are due after a node, by its address.
type fills map[uint64][]fill

// A graph is a ggml graph that is about to run, and what faults will do to it.
type graph struct {
	link  *link
	batch *batch
	nodes []tensor
	muted map[int]bool
	fills fills
}

// arm tells the interposer which nodes to leave out, and where to stop.
func (g *graph) arm() {
	for address := range g.fills {
		g.link.watch(address)
	}
	for i := range g.muted {
		g.link.mute(g.nodes[i])
	}
}

func (g *graph) muteFrom(first int) {
	for i := first; i < len(g.nodes); i++ {
		g.muted[i] = true
	}
}

// fail runs the first nodes, and leaves the fault's residue in unwritten logits.
func (g *graph) fail(f faultinject.Fault) error {
	ran := f.Ran
	if f.RanPercent {
		ran = len(g.nodes) * f.Ran / 100
	}
	g.muteFrom(ran)
	residue, writes := map[string]faultinject.Value{"zero": 0, "junk": 0x5eadbeef}[f.Residue]
	if !writes || ran >= len(g.nodes) {
		return nil
	}
	logits := g.nodes[len(g.nodes)-1]
	return g.overwrite(logits.address, logits, upTo(logits.rows), device.Range{}, residue)
}

func (g *graph) stub(f faultinject.Fault) {
	// Not every node's name gives its layer, but each layer starts with a norm.
	from, to := 0, len(g.nodes)
	if f.Layer != faultinject.Any {
		from = max(g.entry(f.Layer), 0)
		end := fmt.Sprint("l_out-", f.Layer)
		to = slices.IndexFunc(g.nodes, func(t tensor) bool { return t.name == end }) + 1
	}
	for i := from; i < to; i++ {
		if slices.Contains(kernels[f.Op], g.nodes[i].op) {
			g.muted[i] = true
		}
	}
}

// entry is the index of the norm that a layer starts with, or -1.
func (g *graph) entry(layer int) int {
	suffix := "-" + strconv.Itoa(layer)
	return slices.IndexFunc(g.nodes, func(t tensor) bool { return t.op == "RMS_NORM" && strings.HasSuffix(t.name, suffix) })
}

func (g *graph) poison(f faultinject.Fault) error {
	rows := g.batch.selected(f)
	switch f.Target {
	case faultinject.Logits:
		var outputs []int
		for _, i := range rows {
			if output := g.batch.rows[i].output; output >= 0 {
				outputs = append(outputs, output)
			}
		}
		logits := g.nodes[len(g.nodes)-1]
		if logits.name != "result_output" {
			return fmt.Errorf("its graph ends in %q, not in logits", logits.name)
		}
		return g.overwrite(logits.address, logits, outputs, f.Lanes, f.Value)
	case faultinject.Hidden:
		entry := g.entry(max(f.Layer, 0))
		if entry < 0 {
			return errors.New("its graph has no norm at the start of the layer")
		}
		hidden := g.link.describe(g.nodes[entry].sources[0])
		return g.overwrite(g.nodes[entry-1].address, hidden, rows, f.Lanes, f.Value)
	default:
		return g.poisonCache(f, rows)
	}
}

// poisonCache writes to keys and values after the batch has stored its own, and
// before attention reads them.
func (g *graph) poisonCache(f faultinject.Fault, rows []int) error {
	var cells []int
	stores := 0
	for _, node := range g.nodes {
		var half rune
		var layer int
		if _, err := fmt.Sscanf(node.name, "cache_%c_l%d", &half, &layer); err != nil || node.op != "SET_ROWS" {
			continue
		}
		if stores++; stores == 1 {
			cells = g.cells(f, rows, node)
		}
		if !allows(f.Layer, layer) {
			continue
		}
		cache, overwrite := g.link.describe(node.viewed), g.overwrite
		// Without flash attention, values are stored one by one, and transposed.
		if node.cols == 1 {
			overwrite = g.overwriteTransposed
		}
		if err := overwrite(node.address, cache, cells, f.Lanes, f.Value); err != nil {
			return err
		}
	}
	if stores == 0 || (len(cells) == 0 && f.Target == faultinject.KV) {
		return errors.New("its graph shows no KV cells")
	}
	return nil
}

// cacheWidth is the lanes of a position's keys, in a graph of size nodes. If the
// graph shows no cache it rules no lane out, and poisonCache says what is wrong.
func cacheWidth(l *link, size int) int {
	for _, node := range l.nodes(size) {
		if node.op == "SET_ROWS" && strings.HasPrefix(node.name, "cache_k") {
			return l.describe(node.viewed).cols
		}
	}
	return math.MaxInt
}

// cells is the places in the cache that a fault hits. They come from the graph's
// inputs, whose memory is reused once it runs.
func (g *graph) cells(f faultinject.Fault, rows []int, firstStore tensor) []int {
	if f.Target == faultinject.KV && (f.Row != faultinject.Any || f.Position != faultinject.Any) {
		var cells []int
		indexes := g.link.describe(firstStore.sources[1])
		for _, i := range rows {
			cells = append(cells, int(binary.NativeEndian.Uint64(g.link.read(indexes, 8*i, 8))))
		}
		return cells
	}
	mask := g.mask()
	if f.Target == faultinject.KV {
		return slices.Sorted(maps.Keys(g.seen(mask, rows)))
	}
	inUse := g.seen(mask, upTo(len(g.batch.rows)))
	return slices.DeleteFunc(upTo(mask.cols), func(cell int) bool { return inUse[cell] })
}

// mask is the input that has, for each row and cell, 0 if the row attends to it.
func (g *graph) mask() (mask tensor) {
	for _, node := range g.nodes {
		if source, ok := map[string]int{"FLASH_ATTN_EXT": 3, "SOFT_MAX": 1}[node.op]; ok {
			mask = g.link.describe(node.sources[source])
			break
		}
	}
	if mask.op == "CPY" {
		return g.link.describe(mask.sources[0])
	}
	return mask
}

// seen is the set of cells that some rows attend to. A slot's last row sees all
// that its others do.
func (g *graph) seen(mask tensor, rows []int) map[int]bool {
	seen := map[int]bool{}
	if mask.cols == 0 {
		return seen
	}
	last := map[int]int{}
	for _, i := range rows {
		last[g.batch.rows[i].slot] = i
	}
	size := mask.stride / mask.cols
	for _, i := range last {
		data := g.link.read(mask, i*mask.stride, mask.stride)
		for cell := range mask.cols {
			if !slices.ContainsFunc(data[cell*size:][:size], func(b byte) bool { return b != 0 }) {
				seen[cell] = true
			}
		}
	}
	return seen
}

// An encoding is how a ggml type holds a number: in the first size bytes of a
// block that stands for some lanes. In quantised data that is the scale.
type encoding struct{ size, blockBytes, blockLanes int }

var encodings = map[string]encoding{"f32": {4, 4, 1}, "f16": {2, 2, 1}, "bf16": {2, 2, 1}, "q8_0": {2, 34, 32}, "q4_0": {2, 18, 32}}

func encode(kind string, value faultinject.Value) uint32 {
	switch kind {
	case "f32":
		return math.Float32bits(value.Float32())
	case "bf16":
		return math.Float32bits(value.Float32()) >> 16
	default:
		return uint32(float16.Fromfloat32(value.Float32()).Bits())
	}
}

// overwrite plans to write a value to some rows and lanes of t, after a node.
func (g *graph) overwrite(after uint64, t tensor, rows []int, lanes device.Range, value faultinject.Value) error {
	e, known := encodings[t.kind]
	if !known {
		return fmt.Errorf("sputter cannot write to a tensor of type %q", t.kind)
	}
	lanes, err := within(lanes, t)
	if err != nil {
		return err
	}
	first, last := lanes.From/e.blockLanes, (lanes.To-1)/e.blockLanes
	for _, row := range rows {
		g.fills[after] = append(g.fills[after], fill{
			address: t.address, offset: row*t.stride + first*e.blockBytes,
			size: e.size, count: last - first + 1, stride: e.blockBytes, bits: encode(t.kind, value),
		})
	}
	return nil
}

// overwriteTransposed is overwrite for a tensor that is stored lane by lane, and so is not quantised.
func (g *graph) overwriteTransposed(after uint64, t tensor, rows []int, lanes device.Range, value faultinject.Value) error {
	size := encodings[t.kind].size
	lanes, err := within(lanes, t)
	if err != nil {
		return err
	}
	for _, row := range rows {
		g.fills[after] = append(g.fills[after], fill{
			address: t.address, offset: (lanes.From*t.rows + row) * size,
			size: size, count: lanes.Len(), stride: t.rows * size, bits: encode(t.kind, value),
		})
	}
	return nil
}

// within is the lanes of t that a fault's lanes name.
func within(lanes device.Range, t tensor) (device.Range, error) {
	switch {
	case lanes.Len() == 0:
		return device.Range{To: t.cols}, nil
	case lanes.From >= t.cols:
		return lanes, fmt.Errorf("a row of %s has only %d lanes", t.name, t.cols)
	default:
		return device.Range{From: lanes.From, To: min(lanes.To, t.cols)}, nil
	}
}

func upTo(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}
