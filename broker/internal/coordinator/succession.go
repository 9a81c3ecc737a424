package coordinator

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka/txnlog"
)

// Sender is where a request of a transaction comes from.
type Sender struct {
	Producer txnlog.Producer
	// Connected is when this broker accepted the request's connection.
	Connected time.Time
}

// ErrSuperseded refuses what may be the late copy of a request from an earlier transaction. Hang up
// after answering: a client that does still use the connection then tries again on a new one.
var ErrSuperseded = fmt.Errorf("the producer may have given up this connection for a newer one: %w", kerr.CoordinatorNotAvailable)

// succession knows which of a producer's connections are out of date.
//
// Nothing in a request says which of a producer's transactions it is about, so a copy that was delayed
// could act on the next one (KAFKA-17754). But a client sends a request again, or goes on without its
// answer, only after it has given up the connection.
type succession struct {
	// newest is the latest connection that the producer was heard on.
	newest time.Time
	// since is when this coordinator took over. The producer may have left any connection older than
	// that for one to another broker.
	since time.Time
}

func (s *succession) note(connected time.Time) {
	if connected.After(s.newest) {
		s.newest = connected
	}
}

func (s succession) supersedes(connected time.Time) bool {
	return connected.Before(s.newest) || connected.Before(s.since) && !connected.Equal(s.newest)
}
