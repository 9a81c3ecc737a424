package controller

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// orderVersion is the version of an order and its report as JSON.
const orderVersion = 1

type orderKind string

const (
	orderAwaitBrokers   orderKind = "await_brokers"
	orderShutDown       orderKind = "shut_down"
	orderElectPreferred orderKind = "elect_preferred"
	orderElectUnclean   orderKind = "elect_unclean"
	orderReassign       orderKind = "reassign"
	orderListMoves      orderKind = "list_reassignments"
)

// order is an administrator's or a broker's request. It is plain data, so that it can also reach
// the controller through ZooKeeper.
type order struct {
	Version     int       `json:"version"`
	Kind        orderKind `json:"kind"`
	Broker      int32     `json:"broker,omitempty"`
	BrokerEpoch int64     `json:"broker_epoch,omitempty"`
	// Partitions is nil for an election of all that need one.
	Partitions []entry `json:"partitions"`
}

type report struct {
	Version    int     `json:"version"`
	Fault      *fault  `json:"error,omitempty"`
	Partitions []entry `json:"partitions,omitempty"`
}

type entry struct {
	Move
	Fault *fault `json:"error,omitempty"`
}

// fault is an error with its protocol code.
type fault struct {
	Code    int16  `json:"code"`
	Message string `json:"message"`
}

func faultOf(err error) *fault {
	if err == nil {
		return nil
	}
	return &fault{control.Code(err), err.Error()}
}

func (f *fault) err() error {
	if f == nil {
		return nil
	}
	return topics.Refuse(cmp.Or(kerr.TypedErrorForCode(f.Code), kerr.UnknownServerError), "%s", f.Message)
}

// start applies an order. The report is not final until finish.
func (m *Machine) start(o order) report {
	r := report{Version: orderVersion, Partitions: slices.Clone(o.Partitions)}
	switch o.Kind {
	case orderAwaitBrokers:
	case orderShutDown:
		r.Fault = faultOf(m.ShutDown(o.Broker, o.BrokerEpoch))
	case orderElectPreferred, orderElectUnclean:
		if o.Partitions == nil {
			m.eachPartition(func(p *partition) {
				if p.needsElection(o.Kind) {
					r.Partitions = append(r.Partitions, entry{Move: Move{TopicPartition: p.TopicPartition}})
				}
			})
		}
		for i, e := range r.Partitions {
			r.Partitions[i].Fault = faultOf(m.elect(o.Kind, e.TopicPartition))
		}
	case orderReassign:
		for i, e := range r.Partitions {
			r.Partitions[i].Fault = faultOf(m.Reassign(e.TopicPartition, e.Replicas))
		}
	case orderListMoves:
		for _, move := range m.Moves() {
			r.Partitions = append(r.Partitions, entry{Move: move})
		}
	default:
		r.Fault = faultOf(fmt.Errorf("the controller knows no order %.100q: %w", o.Kind, kerr.InvalidRequest))
	}
	return r
}

// finish completes a report once the order's writes are done.
func (m *Machine) finish(o order, r report) report {
	if o.Kind == orderShutDown {
		for _, tp := range m.StillLed(o.Broker) {
			r.Partitions = append(r.Partitions, entry{Move: Move{TopicPartition: tp}})
		}
	}
	for i, e := range r.Partitions {
		switch p := m.partition(e.TopicPartition); {
		case e.Fault != nil || p == nil:
		case o.Kind == orderReassign && m.unreadable.has(e.Topic):
			r.Partitions[i].Fault = faultOf(unwritableTopic(e.Topic))
		case p.needsElection(o.Kind): // The ISR changed meanwhile, or a replica has yet to answer.
			underWay := topics.Refuse(kerr.RequestTimedOut, "the election for %s is still under way", p)
			r.Partitions[i].Fault = faultOf(cmp.Or(m.elect(o.Kind, e.TopicPartition), underWay))
		}
	}
	return r
}

func (p *partition) needsElection(kind orderKind) bool {
	return kind == orderElectUnclean && p.state.Leader == zkmeta.NoLeader || kind == orderElectPreferred && p.state.Leader != p.replicas[0]
}

func (m *Machine) elect(kind orderKind, tp kafka.TopicPartition) error {
	if kind == orderElectUnclean {
		return m.ElectUnclean(tp)
	}
	return m.ElectPreferred(tp)
}
