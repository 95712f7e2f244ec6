package main

import (
	"net"
	"net/http"
	"sync"
)

// connections follows those of an [http.Server].
type connections struct {
	open sync.WaitGroup

	mu sync.Mutex
	// silent are those that have sent no request yet.
	silent   map[net.Conn]bool
	draining bool
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.silent, conn)
	switch state {
	case http.StateNew:
		c.open.Add(1)
		c.silent[conn] = true
		if c.draining {
			_ = conn.Close()
		}
	case http.StateClosed, http.StateHijacked:
		c.open.Done()
	}
}

// closeSilent closes the spare connections of browsers and connection pools.
// Shutdown would wait five seconds for them, and serve no request that they sent.
func (c *connections) closeSilent() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draining = true
	for conn := range c.silent {
		_ = conn.Close()
	}
}
