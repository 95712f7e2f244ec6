package faultapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/sputter/sputter/faultinject"
)

// ProxyOptions are the settings of [Proxy]. The zero value of a field is its default.
type ProxyOptions struct {
	Options
	// Seed is that of faults with p.
	Seed uint64
	// Timeout is how long the upstream may be silent. The default is 5 minutes.
	Timeout time.Duration
	// MaxBody is the largest request body, in bytes. The default is 64 MiB.
	MaxBody int64
	// WriteTimeout is how long a client may leave its reply unread. The default
	// is 30 seconds.
	WriteTimeout time.Duration
}

// Proxy is the middleware in front of another server, to which it passes every
// request on. It numbers each POST, and takes only wire faults. The upstream's URL
// may end in /v1, as a client's base URL does.
func Proxy(upstream string, options ProxyOptions, faults ...faultinject.Fault) (http.Handler, error) {
	// No error quotes the URL, which may hold a key.
	target, err := url.Parse(upstream)
	switch {
	case err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https":
		return nil, errors.New("the upstream is not a URL such as http://127.0.0.1:8000")
	case target.User != nil:
		return nil, errors.New("the upstream's URL has a user or a password: have the client send its own Authorization header")
	}
	plan := &wireOnly{seed: options.Seed}
	plan.SetPlan(faults...)
	h := newHandler(nil, plan, options.Options)
	options.Options = h.options
	options.Timeout = cmp.Or(options.Timeout, 5*time.Minute)
	options.MaxBody = cmp.Or(options.MaxBody, 64<<20)
	options.WriteTimeout = cmp.Or(options.WriteTimeout, 30*time.Second)
	h.next, h.proxying = newForwarder(target, options), true
	for _, fault := range faults {
		if err := h.checkServable(fault); err != nil {
			return nil, fmt.Errorf("fault %q: %w", fault, err)
		}
	}
	return h, nil
}

// wireOnly is an injector with no device.
type wireOnly struct {
	seed uint64

	mu    sync.Mutex
	plan  *faultinject.Plan
	added []*faultinject.Plan
}

func (o *wireOnly) SetPlan(faults ...faultinject.Fault) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.plan = faultinject.NewPlan(o.seed, faults...)
}

func (o *wireOnly) Add(fault faultinject.Fault) (remove func() (fired int)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	own := faultinject.NewPlan(o.seed, fault)
	o.added = append(o.added, own)
	return func() int {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.added = slices.DeleteFunc(o.added, func(p *faultinject.Plan) bool { return p == own })
		return own.Fired()[0].Count
	}
}

func (o *wireOnly) Fired() []faultinject.Firing {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.plan.Fired()
}

func (o *wireOnly) Wire(request int) (fault faultinject.Fault, fires bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	site := faultinject.Site{Unit: faultinject.Reply, Work: []faultinject.Work{{Request: request}}}
	for _, plan := range append([]*faultinject.Plan{o.plan}, o.added...) {
		if _, fired := plan.Match(site, nil); len(fired) > 0 && !fires {
			fault, fires = plan.Fired()[fired[0]].Fault, true
		}
	}
	return fault, fires
}
