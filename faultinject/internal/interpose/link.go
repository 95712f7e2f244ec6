package interpose

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"
)

// SocketVariable names the socket in a program's environment.
const SocketVariable = "SPUTTER_SOCKET"

// longestLine bounds what a program can make sputter hold.
const longestLine = 64 << 20

// A Link is sputter's end of one process's connection. One goroutine may read it
// while another writes. Once the process has gone, its methods do nothing.
type Link struct {
	lines  *bufio.Scanner
	orders *bufio.Writer
}

// Event waits for the next event, and splits off its first word.
func (l *Link) Event() (verb, rest string, ok bool) {
	if !l.lines.Scan() {
		return "", "", false
	}
	verb, rest, _ = strings.Cut(l.lines.Text(), " ")
	return verb, rest, true
}

// Order queues one order for the event in hand.
func (l *Link) Order(words ...any) { fmt.Fprintln(l.orders, words...) }

// Send sends the queued orders, of which some have an answer. Event reads that.
func (l *Link) Send() { l.orders.Flush() }

// Go sends the queued orders, and lets the process go on. sputter_ask returns n.
func (l *Link) Go(n int) {
	l.Order("go", n)
	l.Send()
}

// Listen calls serve, in a goroutine of its own, for each connection to a new
// socket. Call stop once the processes have ended: it returns when all that they
// said has been served.
func Listen(socket string, serve func(*Link)) (stop func(), err error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return nil, err
	}
	stopping, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	accept := func(conn net.Conn) {
		group.Go(func() {
			defer conn.Close()
			// A process that is not the program's child may have been handed the socket.
			defer context.AfterFunc(stopping, func() { _ = conn.SetDeadline(time.Now().Add(5 * time.Second)) })()
			lines := bufio.NewScanner(conn)
			lines.Buffer(nil, longestLine)
			serve(&Link{lines, bufio.NewWriter(conn)})
		})
	}
	group.Go(func() {
		defer listener.Close()
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accept(conn)
		}
		// A process may have connected, spoken and gone before it was accepted.
		for _, conn := range backlog(listener) {
			accept(conn)
		}
	})
	return func() {
		cancel()
		_ = listener.SetDeadline(time.Now())
		group.Wait()
	}, nil
}
