// Package api serves Kafka's requests. Each has a file that decodes it, calls one part of the
// broker and encodes the answer, and a row in the table of versions.go.
package api

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/broker/internal/auth"
	"github.com/gregor/gregor/broker/internal/authorizer"
	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/broker/internal/liveconfig"
	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/broker/internal/quota"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/broker/internal/witness"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/zkmeta"
)

// Parts is the broker, as requests reach it.
type Parts struct {
	BrokerID  int32
	ClusterID string
	Config    Config
	Log       logrus.FieldLogger
	// Settings is the broker's whole table, with the values that it started with.
	Settings settings.Table
	// DefaultSettings is the same table with nothing set.
	DefaultSettings settings.Table
	// Policies is keyed by listener name.
	Policies map[string]*auth.Policy
	// BrokerEpoch is that of the present registration, or -1.
	BrokerEpoch func() int64
	// Observe, if set, learns how long each request took until its response was ready.
	Observe func(key kmsg.Key, elapsed time.Duration)

	// Authorizer is nil unless ACLs are enforced.
	Authorizer *authorizer.Authorizer
	Quotas     *quota.Limiter

	Metadata     *metadata.Cache
	Configs      *liveconfig.Cache
	Logs         *commitlog.Store
	Replicas     *replica.Manager
	Witness      *witness.Witness
	Groups       *coordinator.Coordinator
	Transactions *coordinator.Transactions
	Controller   *controller.Controller
	// ZooKeeper returns the broker's session, and waits for one if the last was lost.
	ZooKeeper func(context.Context) (*zkmeta.Conn, error)
}

// Handler serves the requests of all connections.
type Handler struct {
	Parts
	// firstFlexible is, by key, the version from which a request has tagged fields.
	firstFlexible map[kmsg.Key]int16
	// advertised is the answer to ApiVersions, by whether the listener is the brokers'.
	advertised  map[bool][]kmsg.ApiVersionsResponseApiKey
	counters    counters
	producerIDs producerIDs
	// formatComplaints thins out the log, since a client that is refused may be restarted at once.
	formatComplaints rate.Sometimes
}

// New returns a handler whose NewSession suits network.NewServer.
func New(parts Parts) *Handler {
	h := &Handler{Parts: parts, firstFlexible: map[kmsg.Key]int16{}, formatComplaints: rate.Sometimes{Interval: time.Minute}}
	h.advertised = map[bool][]kmsg.ApiVersionsResponseApiKey{false: advertise(false), true: advertise(true)}
	for key := range routes {
		h.firstFlexible[key] = firstFlexible(key)
	}
	return h
}
