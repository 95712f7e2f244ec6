package cpu

import (
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/sputter/sputter/engine/cpu/internal/kernel"
	"github.com/sputter/sputter/engine/cpu/internal/kv"
	"github.com/sputter/sputter/engine/cpu/internal/matmul"
	"github.com/sputter/sputter/engine/cpu/internal/pool"
	"github.com/sputter/sputter/engine/device"
)

// taskLanes is the size of a task of a row-by-row op: a few microseconds' work.
const taskLanes = 1 << 13

// An executor runs steps on its caller's goroutine, with the pool's help.
type executor struct {
	set        *kernel.Set
	pool       *pool.Pool
	closed     *atomic.Bool
	attention  kv.Attention
	multiplier matmul.Multiplier
	mixture    matmul.Mixture
	products   []matmul.Product
	spares     [][]float32 // one for each worker

	step     *step // the one that is running
	rows     int
	taskRows int
}

func newExecutor(set *kernel.Set, threads int) *executor {
	e := &executor{set: set, pool: pool.New(threads), spares: make([][]float32, threads)}
	e.multiplier = matmul.Multiplier{Set: set, Pool: e.pool}
	e.mixture = matmul.Mixture{Set: set, Pool: e.pool}
	e.attention = kv.Attention{Pool: e.pool, Workspaces: slices.Repeat([]kv.Workspace{{Set: set}}, threads)}
	return e
}

// run does the steps in order, up to the first that fails.
func (e *executor) run(steps []step) (err error) {
	// A mapped model file that is cut short must fail the work, not the process.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer e.recoverFault(&err)
	for i := 0; !e.closed.Load(); i++ {
		if i == len(steps) {
			return nil
		}
		s := &steps[i]
		e.step = s
		if s.faults || s.kind == device.Embed && !idsInRange(s) {
			return failure(device.CodePageFault, fmt.Sprintf("dispatch %d (%v) reaches outside its buffers", s.index, s.kind))
		}
		if s.kind == device.MatMul || s.kind == device.Experts {
			i += e.matMuls(steps[i:]) - 1
		} else {
			e.do(s)
		}
	}
	return removed()
}

func (e *executor) recoverFault(err *error) {
	if cause := recover(); cause != nil {
		code := device.CodeInternal
		if _, ok := cause.(interface{ Addr() uintptr }); ok {
			code = device.CodePageFault
		}
		*err = failure(code, fmt.Sprintf("%v kernel: %v", e.step.kind, cause))
	}
}

func idsInRange(s *step) bool {
	return !slices.ContainsFunc(s.src.words(), func(id int32) bool { return id < 0 || int(id) >= s.arg.Rows })
}

func (e *executor) do(s *step) {
	switch s.kind {
	case device.Attention:
		e.attention.Attend(s.dst.floats(), s.src.floats(), s.src.Rows, &s.cache)
	case device.Store:
		e.store(s)
	case device.FillKV:
		s.cache.Fill(s.count, s.lanes, s.value)
	case device.Feed:
		pick := s.src.words()[0]
		if int(pick) < s.lanes.From || int(pick) >= s.lanes.To || s.arg.words()[0] == -s.word {
			pick = 0
		}
		s.dst.words()[0] = pick
	case device.Receipt:
		s.dst.words()[0] = s.word
	case device.LoadExpert:
		e.loadExpert(s)
	default:
		e.rows, e.taskRows = s.dst.Rows, 1+taskLanes/max(s.dst.Cols, s.src.Cols)
		e.pool.Run((*byRows)(e), (e.rows+e.taskRows-1)/e.taskRows)
	}
}

// byRows is the job of an op whose rows are independent.
type byRows executor

func (job *byRows) Run(worker, task int) {
	for r := task * job.taskRows; r < min((task+1)*job.taskRows, job.rows); r++ {
		(*executor)(job).doRow(job.step, worker, r)
	}
}

func (e *executor) doRow(s *step, worker, r int) {
	switch s.kind {
	case device.Fill:
		word := s.word
		if s.dst.Type == device.F32 {
			word = int32(math.Float32bits(s.value))
		}
		lanes := s.dst.words()[r*s.dst.Cols:][s.lanes.From:s.lanes.To]
		for i := range lanes {
			lanes[i] = word
		}
	case device.Embed:
		e.embed(s.dst.row(r), s, int(s.src.words()[r]))
	case device.Norm:
		e.set.Norm(s.dst.row(r), s.src.row(r), s.arg.floats(), s.eps)
	case device.Add:
		e.set.Blend(s.dst.row(r), s.src.row(r), s.addend.row(r%s.addend.Rows), 1, 1)
	case device.SwiGLU:
		e.set.SwiGLU(s.dst.row(r), s.src.row(r), s.arg.row(r))
	case device.GeGLU:
		e.set.GeGLU(s.dst.row(r), s.src.row(r), s.arg.row(r), kernel.Grow(&e.spares[worker], s.dst.Cols))
	case device.Scale:
		e.set.Blend(s.dst.row(r), s.src.row(r), s.src.row(r), s.value, 0)
	case device.Xor:
		dst := s.dst.wordRow(r)
		for i, word := range s.src.wordRow(r) {
			dst[i] = word ^ s.word
		}
	case device.Route:
		route(s.dst.wordRow(r), s.src.row(r))
	case device.Combine:
		e.combine(s, r)
	case device.Rope:
		e.set.Rope(s.dst.row(r), s.arg.row(r), s.halves)
	case device.Scan:
		s.dst.words()[r] = s.word
		if peak, hasNaN := e.set.Peak(s.src.row(r)); hasNaN || math.IsInf(float64(peak), 0) {
			s.dst.words()[r] = -s.word
		}
	case device.Argmax:
		s.dst.words()[r] = e.argmax(s.src.row(r))
	}
}

// embed reads the packed table where it can. Each lookup in the model's file
// would make up to 2 MB of it resident again, beside the packed copy.
func (e *executor) embed(dst []float32, s *step, id int) {
	table := &s.arg
	switch row := table.data[id*table.Type.RowSize(table.Cols):]; {
	case s.packed != nil && kernel.PacksExactly(table.Type) && id < table.Rows&-e.set.PanelRows:
		e.set.Unpack(dst, s.packed, table.Type, id)
	case table.Type == device.F16:
		e.set.Widen(dst, row)
	default:
		table.Type.Decode(dst, row)
	}
}

// argmax finds the first stretch that holds the peak, and then the lane in it.
func (e *executor) argmax(row []float32) int32 {
	const stretch = 512
	best, start := float32(math.Inf(-1)), -1
	for from := 0; from < len(row); from += stretch {
		if peak, _ := e.set.Peak(row[from:min(from+stretch, len(row))]); peak > best {
			best, start = peak, from
		}
	}
	if start < 0 {
		return device.Sentinel
	}
	return int32(start + slices.Index(row[start:], best))
}

func (e *executor) store(s *step) {
	if pages := len(s.cache.Pages); s.src.Rows*s.src.Cols < taskLanes {
		pool.RunAlone((*byPages)(e), pages)
	} else {
		e.pool.Run((*byPages)(e), pages)
	}
}

// byPages is the job of a [device.Store].
type byPages executor

func (job *byPages) Run(worker, page int) {
	s := job.step
	start := page*device.PagePositions - s.cache.Pos%device.PagePositions
	from, to := max(start, 0), min(start+device.PagePositions, s.src.Rows)
	keys := s.src.floats()[from*s.src.Cols : to*s.src.Cols]
	values := s.arg.floats()[from*s.src.Cols : to*s.src.Cols]
	s.cache.Store(&job.attention.Workspaces[worker], from, keys, values)
}
