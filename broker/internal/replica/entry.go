package replica

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
)

// TopicNames finds topics by their ids.
type TopicNames interface {
	TopicName(id kafka.ID) (name string, found bool)
}

// Guard refuses the topics that a client may not read.
type Guard interface {
	CheckTopic(name string) error
}

// PartitionByID names a partition as Fetch does from v13.
type PartitionByID struct {
	TopicID   kafka.ID
	Partition int32
}

// entry is one partition in a session.
type entry struct {
	FetchPartition
	session *session

	partition *partition // nil while this broker does not have it
	// rank orders reading. A partition that returned records goes last, so that none starves.
	rank                                             int64
	result                                           Fetched
	behind                                           bool // the log has records at Offset, returned or not
	reportedWatermark, reportedStable, reportedStart int64
	forgotten                                        bool

	queued       bool // guarded by session.mu
	watcherIndex int  // guarded by partition.mu
}

// unresolved reports whether the entry must be looked at again even if its partition stays as it is.
func (e *entry) unresolved() bool {
	return e.behind || e.result.Err != nil || e.result.Diverging != role.NoDivergence
}

func (e *entry) hasNews() bool {
	result := &e.result
	return result.Records.Size > 0 || result.Err != nil || result.Diverging != role.NoDivergence ||
		result.HighWatermark != e.reportedWatermark || result.LastStable != e.reportedStable || result.LogStart != e.reportedStart
}

// report gives the result, with the duty to release it.
func (e *entry) report() Fetched {
	result := e.result
	e.result.Records = commitlog.Range{}
	e.reportedWatermark, e.reportedStable, e.reportedStart = result.HighWatermark, result.LastStable, result.LogStart
	if result.Records.Size > 0 {
		e.session.lastRank++
		e.rank = e.session.lastRank
	}
	return result
}

// attach makes sure that the entry watches the partition that now has its name or its id, and that the client may read it.
func (e *entry) attach(m *Manager, request *FetchRequest) error {
	if e.partition != nil && e.partition.removed.Load() {
		e.detach()
	}
	if e.partition == nil && e.session.byID {
		var found bool
		if e.Topic, found = request.TopicNames.TopicName(e.TopicID); !found {
			return kerr.UnknownTopicID
		}
	}
	if request.Guard != nil {
		if err := request.Guard.CheckTopic(e.Topic); err != nil {
			return err
		}
	}
	if e.partition != nil {
		return nil
	}
	p, err := m.partition(e.TopicPartition)
	if err != nil {
		return err
	}
	if e.session.byID && !p.mayHaveID(e.TopicID) {
		return kerr.InconsistentTopicID
	}
	e.partition = p
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchersLike(e).add(e)
	return nil
}

// mayHaveID is false if the log is that of another topic of the same name.
func (p *partition) mayHaveID(id kafka.ID) bool {
	return p.topicMark == 0 || p.topicMark == int64(binary.BigEndian.Uint64(id[:]))
}

func (e *entry) detach() {
	if p := e.partition; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.watchersLike(e).remove(e)
		e.partition = nil
	}
}

// watchers are the fetches that are interested in a partition.
type watchers []*entry

func (w *watchers) add(e *entry) {
	e.watcherIndex = len(*w)
	*w = append(*w, e)
}

func (w *watchers) remove(e *entry) {
	all := *w
	last := len(all) - 1
	all[e.watcherIndex] = all[last]
	all[e.watcherIndex].watcherIndex = e.watcherIndex
	all[last] = nil
	*w = all[:last]
}

// notify announces news, with at most this many bytes of records.
func (w watchers) notify(bytes int64) {
	for _, e := range w {
		e.session.notify(e, bytes)
	}
}

func (p *partition) watchersLike(e *entry) *watchers {
	if e.session.isFollower() {
		return &p.followers
	}
	return &p.consumers
}
