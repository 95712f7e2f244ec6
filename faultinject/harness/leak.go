package harness

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// lastRun numbers the profiler label that a run's goroutines inherit. A count
// of goroutines would not do: one that ends elsewhere would hide one left here.
var lastRun atomic.Int64

// exitGrace is how long a goroutine that was told to stop may take to do so.
// Only a real leak waits it out.
var exitGrace = 5 * time.Second

// goroutineLeftBy calls run and, if check is set, names the function in which a
// goroutine that it left behind started. It is empty if there is none.
func goroutineLeftBy(ctx context.Context, check bool, run func(context.Context)) string {
	const key = "sputter-run"
	id := strconv.FormatInt(lastRun.Add(1), 10)
	pprof.Do(ctx, pprof.Labels(key, id), run)
	label := fmt.Sprintf("%q:%q", key, id)
	runtime.Gosched()
	for waited := time.Duration(0); check; {
		function, found := goroutineLabelled(label)
		if !found || waited > exitGrace {
			return function
		}
		pause := max(waited, 50*time.Microsecond)
		time.Sleep(pause)
		waited += pause
	}
	return ""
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
