// Package metrics is a broker's optional HTTP listener: Prometheus metrics, health, readiness and
// profiles. The parts keep plain counters, which are read here at each scrape.
package metrics

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/net/netutil"

	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/internal/base/settings"
)

const maxConnections = 64

// Config's zero value has no listener.
type Config struct {
	Listen string
	Pprof  bool
}

// Settings binds the config to its keys.
func (c *Config) Settings() settings.Table {
	return settings.Table{
		settings.String("gregor.http.listen", &c.Listen, "The host:port of /metrics, /healthz and /readyz. Unset: none is served."),
		settings.Bool("gregor.pprof.enable", &c.Pprof, "Whether gregor.http.listen also serves Go's profiles under /debug/pprof/."),
	}
}

// Server is the listener. A nil Server does nothing.
type Server struct {
	http     http.Server
	serving  sync.WaitGroup
	registry *prometheus.Registry
	log      logrus.FieldLogger
}

// Listen serves at once, so that a broker which is recovering its logs is seen to be alive. It
// returns nil if the config asks for no listener.
func Listen(config Config, readiness func() error, log logrus.FieldLogger) (*Server, error) {
	if config.Listen == "" {
		if config.Pprof {
			return nil, errors.New("gregor.pprof.enable needs gregor.http.listen")
		}
		return nil, nil
	}
	socket, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, fmt.Errorf("gregor.http.listen: %w", err)
	}
	if address := socket.Addr().(*net.TCPAddr); !address.IP.IsLoopback() {
		log.Warnf("gregor.http.listen on %s has no authentication: anyone who can reach it can read the names of topics and groups", address)
	}
	s := &Server{registry: prometheus.NewRegistry(), log: log}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.http = http.Server{Handler: s.routes(config, readiness), ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	s.serving.Go(func() {
		if err := s.http.Serve(netutil.LimitListener(socket, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.WithError(err).Error("the HTTP listener failed")
		}
	})
	log.Infof("metrics are at http://%s/metrics", socket.Addr())
	return s, nil
}

func (s *Server) routes(config Config, readiness func() error) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{
		ErrorLog: s.log, ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4,
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := readiness(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	if config.Pprof { // Not pprof.Cmdline: an --override may hold a password.
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return mux
}

// Observer returns the function that times requests, or nil if nobody would see the result.
func (s *Server) Observer() func(kmsg.Key, time.Duration) {
	if s == nil {
		return nil
	}
	histograms := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gregor_request_duration_seconds", Help: "Time from a request's last byte until its response is ready, waits included.",
		Buckets: prometheus.ExponentialBuckets(0.000_025, 4, 11),
	}, []string{"request"})
	s.registry.MustRegister(histograms)
	var byKey [kmsg.MaxKey + 1]func() prometheus.Observer
	for key := range byKey {
		byKey[key] = sync.OnceValue(func() prometheus.Observer { return histograms.WithLabelValues(kmsg.Key(key).Name()) })
	}
	return func(key kmsg.Key, elapsed time.Duration) { byKey[key]().Observe(elapsed.Seconds()) }
}

// ReportBroker adds a broker's metrics.
func (s *Server) ReportBroker(sources Sources) {
	if s != nil {
		s.registry.MustRegister(scrape(collector{sources, s.log}.collect))
	}
}

// ReportController adds the controller's, which a node that is no broker has too.
func (s *Server) ReportController(c *controller.Controller) {
	if s != nil {
		s.registry.MustRegister(scrape(func(out sink) { collectController(out, c.Stats()) }))
	}
}

// Close stops serving.
func (s *Server) Close() {
	if s == nil {
		return
	}
	if err := s.http.Close(); err != nil {
		s.log.WithError(err).Warn("closing the HTTP listener")
	}
	s.serving.Wait()
}
