package llamaserver

import (
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// A link is the conversation with the ggml interposer, whose source lists the
// events and orders. Once the server has died, lines is closed, and the methods
// do nothing and return zero values.
type link struct {
	// lines has the events, and the answers to orders. It has room for all that
	// the server can say unasked, so that its death is seen while none is taken.
	lines chan string
	// first guards to, which is set before the first line.
	first sync.Once
	to    *interpose.Link
	// broken is why the interposer ended the server.
	broken atomic.Pointer[string]
}

func newLink() *link { return &link{lines: make(chan string, 4)} }

// serve takes the first process that joins, which is the server.
func (l *link) serve(to *interpose.Link) {
	if l.first.Do(func() { l.to = to }); l.to != to {
		return
	}
	defer close(l.lines)
	for verb, rest, ok := to.Event(); ok; verb, rest, ok = to.Event() {
		switch verb {
		case "hello":
		case "broken":
			l.broken.Store(&rest)
		default:
			l.lines <- strings.TrimSpace(verb + " " + rest)
		}
	}
}

// A tensor is the description of a ggml_tensor in the server's memory.
type tensor struct {
	address  uint64
	op, kind string
	// A row has cols values, and starts stride bytes after the one before.
	cols, rows, stride int
	// viewed is the address of the tensor whose memory this one shares, or 0.
	viewed  uint64
	sources [4]uint64
	name    string
}

func (l *link) order(words ...any) { l.to.Order(words...) }

func (l *link) answer() string {
	l.to.Send()
	return <-l.lines
}

// resume lets the server go on from an event.
func (l *link) resume(refused bool) {
	if refused {
		l.order("refuse")
	}
	l.to.Go(1)
}

// nodes lists the graph, which has n, in the order in which it runs.
func (l *link) nodes(n int) []tensor {
	l.order("nodes")
	nodes := make([]tensor, n)
	for i := range nodes {
		nodes[i] = parseTensor(l.answer())
	}
	return nodes
}

func (l *link) describe(address uint64) tensor {
	if address == 0 {
		return tensor{}
	}
	l.order("describe", address)
	return parseTensor(l.answer())
}

func parseTensor(line string) (t tensor) {
	s := &t.sources
	// A tensor may have no name, and only the first word of one is wanted.
	_, _ = fmt.Sscan(line, &t.address, &t.op, &t.kind, &t.cols, &t.rows, &t.stride, &t.viewed, &s[0], &s[1], &s[2], &s[3], &t.name)
	return t
}

// mute makes a node do nothing in this run of the graph.
func (l *link) mute(node tensor) { l.order("mute", node.address) }

// watch stops this run of the graph after a node.
func (l *link) watch(address uint64) { l.order("watch", address) }

func (l *link) read(t tensor, offset, size int) []byte {
	l.order("read", t.address, offset, size)
	data := make([]byte, size)
	_, _ = hex.Decode(data, []byte(l.answer()))
	return data
}

// A fill is count copies of the low size bytes of bits, stride bytes apart.
type fill struct {
	address                     uint64
	offset, size, count, stride int
	bits                        uint32
}

func (l *link) fill(f fill) {
	l.order("fill", f.address, f.offset, f.size, f.count, f.stride, f.bits)
}
