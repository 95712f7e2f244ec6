// Package kv lays out the CPU device's KV pages, and attends over them.
//
// A page keeps each head together: its keys, its values, and in a quantised
// mode the scales of the keys and then of the values. Keys are transposed, a
// row for each channel, so that one vector holds many positions and a score
// needs no sum across lanes. Values have a row for each position.
package kv

import (
	"math"

	"github.com/x448/float16"

	"github.com/sputter/sputter/engine/cpu/internal/kernel"
	"github.com/sputter/sputter/engine/device"
)

const positions = device.PagePositions

// A Cache is [device.KV] with its buffers resolved to memory.
type Cache struct {
	device.KVLayout
	// Pos is the position of the op's first row.
	Pos int
	// Sliding is [device.Op.Sliding].
	Sliding int
	// Pages starts at page First, the first that the op binds, and Open at the
	// page of Pos.
	First       int
	Pages, Open [][]byte
}

// firstVisible is the first position that a query at pos attends to.
func (c *Cache) firstVisible(pos int) int {
	if c.Sliding == 0 {
		return 0
	}
	return max(0, pos+1-c.Sliding)
}

// A head is one head's part of a page.
type head struct {
	keys, values           []byte
	keyScales, valueScales []byte
}

func headOf(page []byte, mode device.KVMode, dim, index int) head {
	size, keyScales, valueScales := headSizes(mode, dim)
	page = page[index*(2*size+keyScales+valueScales):]
	return head{
		keys:        page[:size],
		values:      page[size:][:size],
		keyScales:   page[2*size:][:keyScales],
		valueScales: page[2*size+keyScales:][:valueScales],
	}
}

// headSizes gives the bytes of a head's keys (and so of its values) and scales.
func headSizes(mode device.KVMode, dim int) (size, keyScales, valueScales int) {
	switch mode {
	case device.KVF16:
		return 2 * positions * dim, 0, 0
	case device.KVF32:
		return 4 * positions * dim, 0, 0
	case device.KVInt8:
		return positions * dim, 4 * positions, 4 * positions
	default:
		return positions * dim / 4, 4 * dim, 4 * positions
	}
}

// Fill is [device.FillKV].
func (c *Cache) Fill(count int, lanes device.Range, value float32) {
	dim, half := c.HeadDim, float16.Fromfloat32(value)
	for pos := c.Pos; pos < c.Pos+count; pos++ {
		page, slot := c.Pages[pos/positions-c.Pos/positions], pos%positions
		for lane := lanes.From; lane < lanes.To; lane++ {
			h, channel := headOf(page, c.Mode, dim, lane/dim), lane%dim
			key, val := channel*positions+slot, slot*dim+channel
			switch c.Mode {
			case device.KVF32:
				kernel.As[float32](h.keys)[key] = value
				kernel.As[float32](h.values)[val] = value
			case device.KVF16:
				kernel.As[float16.Float16](h.keys)[key] = half
				kernel.As[float16.Float16](h.values)[val] = half
			case device.KVInt8:
				kernel.As[float32](h.keyScales)[slot] = value
				kernel.As[float32](h.valueScales)[slot] = value
			case device.KVKivi:
				kernel.As[kernel.Grid](h.keyScales)[channel].Step = half
				kernel.As[kernel.Grid](h.valueScales)[slot].Step = half
			}
		}
	}
}

// Store writes rows of keys and values that fall in one page, the first of them
// at position Pos+row.
func (c *Cache) Store(w *Workspace, row int, keys, values []float32) {
	dim, pos := c.HeadDim, c.Pos+row
	index := pos/positions - c.Pos/positions
	page, mode := c.Pages[index], c.Mode
	if mode == device.KVKivi {
		page, mode = c.Open[index], device.KVF16
	}
	rows := len(keys) / (c.Heads * dim)
	for i := range c.Heads {
		h := headOf(page, mode, dim, i)
		for r := range rows {
			at := (r*c.Heads + i) * dim
			w.put(h, mode, pos%positions+r, keys[at:at+dim], values[at:at+dim])
		}
		if c.Mode == device.KVKivi && (pos+rows)%positions == 0 {
			w.seal(headOf(c.Pages[index], c.Mode, dim, i), h, dim)
		}
	}
}

// put writes one position of one head.
func (w *Workspace) put(h head, mode device.KVMode, slot int, key, value []float32) {
	dim := len(key)
	switch mode {
	case device.KVF32:
		setColumn(kernel.As[float32](h.keys), slot, key)
		copy(kernel.As[float32](h.values)[slot*dim:], value)
	case device.KVF16:
		halves := kernel.Grow(&w.halves, dim)
		w.Set.Narrow(halves, key)
		setColumn(kernel.As[float16.Float16](h.keys), slot, halves)
		w.Set.Narrow(kernel.As[float16.Float16](h.values)[slot*dim:], value)
	default:
		codes := kernel.Grow(&w.codes, dim)
		kernel.As[float32](h.keyScales)[slot] = quantiseInt8(codes, key)
		setColumn(kernel.As[int8](h.keys), slot, codes)
		kernel.As[float32](h.valueScales)[slot] = quantiseInt8(kernel.As[int8](h.values)[slot*dim:], value)
	}
}

func setColumn[T any](rows []T, slot int, column []T) {
	for i, x := range column {
		rows[i*positions+slot] = x
	}
}

func quantiseInt8(codes []int8, src []float32) (scale float32) {
	// As integers, the magnitudes order NaN above Inf above every number.
	var largest uint32
	for _, x := range src {
		largest = max(largest, math.Float32bits(x)&^(1<<31))
	}
	scale = nanIfInf(math.Float32frombits(largest) / 127)
	if !(scale > 0) {
		clear(codes[:len(src)])
		return scale
	}
	for i, x := range src {
		codes[i] = int8(max(-127, min(127, int(math.RoundToEven(float64(x/scale))))))
	}
	return scale
}

// seal quantises a full f16 head to two bits a lane.
func (w *Workspace) seal(dst, open head, dim int) {
	lanes := kernel.Grow(&w.expanded, positions*dim)
	w.Set.Widen(lanes, open.keys)
	quantiseKivi(dst.keys, kernel.As[kernel.Grid](dst.keyScales), lanes)
	w.Set.Widen(lanes, open.values)
	quantiseKivi(dst.values, kernel.As[kernel.Grid](dst.valueScales), lanes)
}

// quantiseKivi gives each of len(grids) rows its own grid.
func quantiseKivi(codes []byte, grids []kernel.Grid, src []float32) {
	clear(codes)
	cols := len(src) / len(grids)
	for r := range grids {
		row := src[r*cols:][:cols]
		low, high := row[0], row[0]
		for _, x := range row {
			low, high = min(low, x), max(high, x) // both keep a NaN
		}
		grids[r] = kernel.Grid{Min: float16.Fromfloat32(low), Step: float16.Fromfloat32(nanIfInf((high - low) / 3))}
		step := grids[r].Step.Float32()
		if !(step > 0) {
			continue
		}
		for i, x := range row {
			code := min(3, int(math.RoundToEven(float64((x-low)/step))))
			codes[(r*cols+i)/4] |= byte(code) << (i % 4 * 2)
		}
	}
}

func nanIfInf(x float32) float32 {
	if math.IsInf(float64(x), 0) {
		return float32(math.NaN())
	}
	return x
}
