package mirror

import (
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// Metrics serves a run's last progress to Prometheus.
type Metrics struct {
	last   atomic.Pointer[Progress]
	server http.Server
	served chan error
}

var (
	recordsMetric = prometheus.NewDesc("gregor_mirror_records_total", "Records that this process has copied.", nil, nil)
	bytesMetric   = prometheus.NewDesc("gregor_mirror_bytes_total", "Bytes that this process has written to the target.", nil, nil)
	lagMetric     = prometheus.NewDesc("gregor_mirror_lag_offsets", "Offsets of the source that no process has copied yet, where that is known.", []string{"topic"}, nil)
	stateMetric   = prometheus.NewDesc("gregor_mirror_partitions", "Partitions by their state.", []string{"state"}, nil)
)

// ServeMetrics answers GET /metrics on a listener until Close.
func ServeMetrics(listener net.Listener) *Metrics {
	m, registry, routes := &Metrics{served: make(chan error, 1)}, prometheus.NewRegistry(), http.NewServeMux()
	m.last.Store(&Progress{})
	registry.MustRegister(prometheus.CollectorFunc(m.collect), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	m.server = http.Server{Handler: routes, ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	go func() { m.served <- m.server.Serve(netutil.LimitListener(listener, 16)) }()
	return m
}

// Show takes the progress to serve.
func (m *Metrics) Show(progress Progress) { m.last.Store(&progress) }

// Close reports a listener that failed before.
func (m *Metrics) Close() error {
	return errors.Join(m.server.Close(), errs.Unless(<-m.served, http.ErrServerClosed))
}

func (m *Metrics) collect(metrics chan<- prometheus.Metric) {
	progress := m.last.Load()
	metrics <- prometheus.MustNewConstMetric(recordsMetric, prometheus.CounterValue, float64(progress.Records))
	metrics <- prometheus.MustNewConstMetric(bytesMetric, prometheus.CounterValue, float64(progress.Bytes))
	states, lags := Summarize(progress.Partitions).States, map[string]migrate.Offset{}
	for _, state := range []State{NotStarted, Copying, CaughtUp, Opened, Stopped, Unknown} {
		metrics <- prometheus.MustNewConstMetric(stateMetric, prometheus.GaugeValue, float64(states[state]), string(state))
	}
	for _, p := range progress.Partitions {
		if p.Lag >= 0 {
			lags[p.Topic] += p.Lag
		}
	}
	for topic, lag := range lags {
		metrics <- prometheus.MustNewConstMetric(lagMetric, prometheus.GaugeValue, float64(lag), topic)
	}
}
