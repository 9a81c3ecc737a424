package controller

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// requestVersion is the version of a request and its response as JSON.
const requestVersion = 1

type requestKind string

const (
	kindAwaitBrokers       requestKind = "await_brokers"
	kindControlledShutdown requestKind = "shut_down"
	kindElectPreferred     requestKind = "elect_preferred"
	kindElectUnclean       requestKind = "elect_unclean"
	kindAcceptLoss         requestKind = "accept_loss"
	kindReassign           requestKind = "reassign"
	kindListReassignments  requestKind = "list_reassignments"
)

// request is an administrator's or a broker's request. It is plain data, so that it can also reach
// the controller through ZooKeeper.
type request struct {
	Version     int         `json:"version"`
	Kind        requestKind `json:"kind"`
	Broker      int32       `json:"broker,omitempty"`
	BrokerEpoch int64       `json:"broker_epoch,omitempty"`
	// Partitions is nil for an election of all that need one.
	Partitions []partitionItem `json:"partitions"`
}

type response struct {
	Version    int             `json:"version"`
	Error      *responseError  `json:"error,omitempty"`
	Partitions []partitionItem `json:"partitions,omitempty"`
}

type partitionItem struct {
	Move
	Error *responseError `json:"error,omitempty"`
}

// responseError is an error with its protocol code.
type responseError struct {
	Code    int16  `json:"code"`
	Message string `json:"message"`
}

func errorOf(err error) *responseError {
	if err == nil {
		return nil
	}
	return &responseError{control.Code(err), err.Error()}
}

func (f *responseError) err() error {
	if f == nil {
		return nil
	}
	return kafka.Refuse(cmp.Or(kerr.TypedErrorForCode(f.Code), kerr.UnknownServerError), "%s", f.Message)
}

// start applies a request. The response is not final until finish.
func (m *Machine) start(req request) response {
	r := response{Version: requestVersion, Partitions: slices.Clone(req.Partitions)}
	switch req.Kind {
	case kindAwaitBrokers:
	case kindControlledShutdown:
		r.Error = errorOf(m.ShutDown(req.Broker, req.BrokerEpoch))
	case kindElectPreferred, kindElectUnclean, kindAcceptLoss:
		if req.Partitions == nil {
			m.eachPartition(func(p *partition) {
				if p.needsElection(req.Kind) {
					r.Partitions = append(r.Partitions, partitionItem{Move: Move{TopicPartition: p.TopicPartition}})
				}
			})
		}
		for i, e := range r.Partitions {
			r.Partitions[i].Error = errorOf(m.elect(req.Kind, e.TopicPartition))
		}
	case kindReassign:
		for i, e := range r.Partitions {
			r.Partitions[i].Error = errorOf(m.Reassign(e.TopicPartition, e.Replicas))
		}
	case kindListReassignments:
		for _, move := range m.Moves() {
			r.Partitions = append(r.Partitions, partitionItem{Move: move})
		}
	default:
		r.Error = errorOf(fmt.Errorf("the controller knows no request %.100q: %w", req.Kind, kerr.InvalidRequest))
	}
	return r
}

// finish completes a response once the request's writes are done.
func (m *Machine) finish(req request, r response) response {
	if req.Kind == kindControlledShutdown {
		for _, tp := range m.StillLed(req.Broker) {
			r.Partitions = append(r.Partitions, partitionItem{Move: Move{TopicPartition: tp}})
		}
	}
	for i, e := range r.Partitions {
		switch p := m.partition(e.TopicPartition); {
		case e.Error != nil || p == nil:
		case req.Kind == kindReassign && m.unreadable.has(e.Topic):
			r.Partitions[i].Error = errorOf(unwritableTopic(e.Topic))
		case p.needsElection(req.Kind): // The ISR changed meanwhile, or a replica has yet to answer.
			underWay := kafka.Refuse(kerr.RequestTimedOut, "the election for %s is still under way", p)
			r.Partitions[i].Error = errorOf(cmp.Or(m.elect(req.Kind, e.TopicPartition), underWay))
		}
	}
	return r
}

func (p *partition) needsElection(kind requestKind) bool {
	return (kind == kindElectUnclean || kind == kindAcceptLoss) && p.state.Leader == zkmeta.NoLeader || kind == kindElectPreferred && p.state.Leader != p.replicas[0]
}

func (m *Machine) elect(kind requestKind, tp kafka.TopicPartition) error {
	switch kind {
	case kindElectUnclean:
		return m.ElectUnclean(tp)
	case kindAcceptLoss:
		return m.AcceptLoss(tp)
	default:
		return m.ElectPreferred(tp)
	}
}
