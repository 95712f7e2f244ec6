package interpose

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync"
)

// SocketVariable names the socket in a program's environment.
const SocketVariable = "SPUTTER_SOCKET"

// longestLine bounds what a program can make sputter hold.
const longestLine = 64 << 20

// A Link is sputter's end of one process's connection. It is for one goroutine.
// Once the process has gone, its methods do nothing and return zero values.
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

// Answer sends the queued orders, and waits for one line in return.
func (l *Link) Answer() string {
	l.orders.Flush()
	l.lines.Scan()
	return l.lines.Text()
}

// Go sends the queued orders, and lets the process go on. sputter_ask returns n.
func (l *Link) Go(n int) {
	l.Order("go", n)
	l.orders.Flush()
}

// Listen calls serve, in a goroutine of its own, for each connection to a new
// socket. stop waits for those calls, so the processes must have ended first.
func Listen(socket string, serve func(*Link)) (stop func(), err error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	var group sync.WaitGroup
	group.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			group.Go(func() {
				defer conn.Close()
				lines := bufio.NewScanner(conn)
				lines.Buffer(nil, longestLine)
				serve(&Link{lines, bufio.NewWriter(conn)})
			})
		}
	})
	return func() {
		listener.Close()
		group.Wait()
	}, nil
}
