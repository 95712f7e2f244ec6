package server

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sputter/sputter/engine"
)

// metrics has a registry of its own, so that a process may hold many servers.
type metrics struct {
	handler http.Handler

	requests, faults, restarts, probes *prometheus.CounterVec
	promptTokens, completionTokens     prometheus.Counter
	firstToken                         prometheus.Histogram
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("sputter_", registry))
	// A series that first appears at 1 has no increase, so an alert would miss
	// the first fault. Hence the values given here start at 0.
	counters := func(name, label, help string, values ...string) *prometheus.CounterVec {
		vector := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	faults := []string{string(engine.ErrKVExhausted)}
	for _, code := range deviceErrors {
		faults = append(faults, string(code))
	}
	outcomes := slices.Concat(faults, []string{"stop", "length", "cancelled", errQueueFull.Code})
	gauge := func(name, help string, value func() int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}

	gauge("requests_waiting", "Requests in the queue.", func() int {
		waiting, _ := s.queue.lengths()
		return waiting
	})
	gauge("requests_running", "Requests that hold a slot.", func() int {
		_, running := s.queue.lengths()
		return running
	})
	gauge("kv_pages", "KV pages that requests hold.", func() int { return s.model.Usage().Pages })
	gauge("kv_cached_pages", "KV pages that only the prompt cache holds.", func() int { return s.model.Usage().CachedPages })

	tokens := counters("tokens_total", "kind", "Tokens of the requests that have ended.")
	return &metrics{
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: counters("requests_total", "outcome", "Completion requests, by finish reason or error code.", outcomes...),
		faults:   counters("faults_total", "code", "Attempts that failed, whether or not the client saw it.", faults...),
		restarts: counters("restarts_total", "how", "Attempts after the first: retry, resume or requeue.", "retry", "resume", "requeue"),
		probes:   counters("health_probes_total", "result", "Health probes that passed or failed.", "passed", "failed"),

		promptTokens:     tokens.WithLabelValues("prompt"),
		completionTokens: tokens.WithLabelValues("completion"),
		firstToken: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "time_to_first_token_seconds", Help: "From a request's arrival to its first token.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}),
	}
}
