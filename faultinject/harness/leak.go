package harness

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// lastRun numbers the profiler label that a run's goroutines inherit. A count
// of goroutines would not do: one that ends elsewhere would hide one left here.
var lastRun atomic.Int64

// exitGrace is how long a goroutine that was told to stop may take to do so.
// Only a real leak waits it out.
var exitGrace = 5 * time.Second

// ownStarts counts the goroutines that start has started.
var ownStarts struct {
	sync.Mutex
	count uint64
}

// start runs f on a goroutine that is no part of any instance.
func start(f func()) {
	ownStarts.Lock()
	defer ownStarts.Unlock()
	ownStarts.count++
	go func() {
		growStack(0)
		f()
	}()
}

// growStack takes at once the stack that an engine needs. Doubling it from deep in a
// forward pass, again and again, would copy every frame each time.
//
//go:noinline
func growStack(i int) byte {
	var frame [24 << 10]byte
	return frame[i]
}

// otherStarts counts all the other goroutines that the process has ever started. It
// never falls, so a run over which it stays the same has left none.
func otherStarts() uint64 {
	ownStarts.Lock()
	defer ownStarts.Unlock()
	all := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	metrics.Read(all)
	return all[0].Value.Uint64() - ownStarts.count
}

// goroutineLeftBy calls run and, if check is set, names the function in which a
// goroutine that it left behind started. It is empty if there is none.
func goroutineLeftBy(ctx context.Context, check bool, run func(context.Context)) string {
	const key = "sputter-run"
	id := strconv.FormatInt(lastRun.Add(1), 10)
	before := otherStarts()
	pprof.Do(ctx, pprof.Labels(key, id), run)
	if !check || otherStarts() == before {
		return ""
	}
	label := fmt.Sprintf("%q:%q", key, id)
	runtime.Gosched()
	for waited := time.Duration(0); ; {
		function, found := goroutineLabelled(label)
		if !found || waited > exitGrace {
			return function
		}
		pause := max(waited, 50*time.Microsecond)
		time.Sleep(pause)
		waited += pause
	}
}

// goroutineLabelled is the function that a goroutine with this label started in.
func goroutineLabelled(label string) (function string, found bool) {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		if !strings.Contains(record, label) {
			continue
		}
		// The last line is "#  ADDRESS  FUNCTION+OFFSET  FILE:LINE".
		frame := strings.Fields(record[strings.LastIndexByte(record, '\n')+1:])
		function, _, _ = strings.Cut(frame[min(2, len(frame)-1)], "+")
		return function, true
	}
	return "", false
}
