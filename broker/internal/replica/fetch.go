package replica

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
)

// DebuggingConsumer is the replica id of a Fetch that any replica answers, up to the end of its log.
const DebuggingConsumer = -2

// FetchRequest is a Fetch of any version.
type FetchRequest struct {
	// ReplicaID is a follower's broker id, or negative for a consumer.
	ReplicaID          int32
	MaxWait            time.Duration
	MinBytes, MaxBytes int32
	// WholeFirstBatch lets the response's first batch exceed the limits, as from Fetch v3.
	// Without it each partition's first batch is whole, for the caller to convert and cut.
	WholeFirstBatch bool
	Isolation       commitlog.Isolation
	// WithoutRecords is for a consumer that is over its quota.
	WithoutRecords bool
	// PredatesTransactions marks a client that cannot leave out aborted records, and so reads committed ones.
	PredatesTransactions bool
	// SessionID and SessionEpoch are 0 and -1 for a fetch without a session.
	SessionID, SessionEpoch int32
	Partitions              []FetchPartition
	Forgotten               []kafka.TopicPartition
	ForgottenByID           []PartitionByID
	// TopicNames is set if topics are given by their ids, and not by name.
	TopicNames TopicNames
	// Guard, if set, is asked before each look at a partition, so a session loses a topic as soon as its client does.
	Guard Guard
	// Owner is the only one who may go on with the session that this request begins.
	Owner string
}

// FetchPartition is one partition of a FetchRequest. Epochs that are not given are -1.
type FetchPartition struct {
	kafka.TopicPartition
	// TopicID stands in for the topic's name in a request with TopicNames.
	TopicID kafka.ID
	// LogStart is a follower's own first offset.
	Offset, LogStart                        int64
	MaxBytes, LeaderEpoch, LastFetchedEpoch int32
	LastChecksum                            role.Checksum
	// TopicMark, unless 0, tells a follower's topic from another of the same name.
	TopicMark int64
}

// FetchResponse lists partitions in the order asked. Within a session it has only those with news.
type FetchResponse struct {
	SessionID  int32
	Partitions []Fetched
}

// Release lets go of the files behind the records.
func (r *FetchResponse) Release() {
	for i := range r.Partitions {
		r.Partitions[i].release()
	}
}

// Fetched is one partition of a FetchResponse.
type Fetched struct {
	kafka.TopicPartition
	// TopicID is the one asked for, if any. The topic has no name if the id is unknown.
	TopicID kafka.ID
	Err     error
	// Offset is the one asked for. The others are -1 unless this broker leads.
	Offset, HighWatermark, LastStable, LogStart int64
	// Diverging is {-1, -1} unless the fetcher holds records that the leader does not.
	Diverging EpochEnd
	// ReplicatedTo, unless 0, tells a follower of a compacted topic how far every replica has come.
	ReplicatedTo int64
	// Epochs tell a follower the leader epochs of messages in the old formats.
	Epochs  []format.EpochStart
	Records commitlog.Range
}

func (f *Fetched) release() {
	f.Records.Release()
	f.Records = commitlog.Range{}
}

// Fetch waits until a request has MinBytes to return, or something else that cannot wait, or for
// MaxWait. It fails only for a bad session, or when ctx ends. It keeps nothing of the request.
func (m *Manager) Fetch(ctx context.Context, request *FetchRequest) (*FetchResponse, error) {
	cache := m.consumerSessions
	if request.ReplicaID >= 0 {
		cache = m.followerSessions
	}
	now := time.Now()
	s, err := cache.acquire(request, now)
	if err != nil {
		return nil, err
	}
	looked, err := m.await(ctx, s, request, now)
	if err != nil {
		cache.release(s, false)
		return nil, err
	}
	response := s.respond(looked)
	cache.release(s, true)
	return response, nil
}

// await returns the entries that may have news, with their results.
func (m *Manager) await(ctx context.Context, s *session, request *FetchRequest, now time.Time) ([]*entry, error) {
	deadline := now.Add(request.MaxWait)
	for {
		looked := s.takeReady()
		r := round{request: request, now: now}
		for _, e := range looked {
			m.look(e, &r)
		}
		if r.urgent || r.bytes >= int64(request.MinBytes) || !now.Before(deadline) || s.nothingToAwait() {
			m.leaderThrottle.charge(r.throttledBytes, now)
			return looked, nil
		}
		s.putBack(looked)
		pause := deadline.Sub(now)
		if r.heldBack > 0 {
			pause = min(pause, r.heldBack)
		}
		if err := s.sleep(ctx, int64(request.MinBytes)-r.bytes, pause); err != nil {
			return nil, err
		}
		now = time.Now()
	}
}

// round is one pass over the partitions of a fetch.
type round struct {
	request *FetchRequest
	now     time.Time
	// bytes is the size of the records found, of which throttledBytes count against the throttle.
	bytes, throttledBytes int64
	// urgent is set by news that must not wait for more bytes.
	urgent bool
	// heldBack is how long the throttle will keep records out.
	heldBack time.Duration
}

// look works out an entry's result.
func (m *Manager) look(e *entry, r *round) {
	for {
		err := e.attach(m, r.request)
		e.result = Fetched{
			TopicPartition: e.TopicPartition, TopicID: e.TopicID, Err: err,
			Offset: e.Offset, HighWatermark: -1, LastStable: -1, LogStart: -1, Diverging: role.NoDivergence,
		}
		e.behind = false
		if err != nil {
			break
		}
		p := e.partition
		var view logView
		p.update(func() { view = p.view(e, r.now) })
		e.behind = e.Offset < view.upTo
		if r.request.Isolation == commitlog.ReadCommitted && !e.session.isFollower() {
			view.upTo = min(view.upTo, view.stable)
		}
		if e.Offset >= view.upTo {
			break
		}
		m.read(e, view, r)
		if p.term.Load() == view.term {
			break
		}
		e.result.release() // The log may since have been cut, and filled from another leader.
	}
	r.count(e)
}

// logView is how much of a log a fetch may read.
type logView struct {
	term uint64
	upTo int64
	// stable takes its place for a reader of committed records.
	stable    int64
	throttled bool
	// copying is set for a replica that is not at the log's end, and must not be sent damage.
	copying bool
	// mendable means that another replica may yet have a good copy of what is damaged here.
	mendable bool
}

// view checks an entry's position, and fills in its result but for the records.
func (p *partition) view(e *entry, now time.Time) logView {
	at := role.Position{LeaderEpoch: e.LeaderEpoch, Offset: e.Offset, LastEpoch: e.LastFetchedEpoch, LogStart: e.LogStart}
	result, follower := &e.result, e.session.isFollower()
	debugging := e.session.replicaID == DebuggingConsumer
	switch {
	case follower && e.TopicMark != 0 && p.topicMark != 0 && e.TopicMark != p.topicMark:
		// One of the two has yet to hear that the topic was deleted and made again.
		result.Err = kerr.UnknownTopicOrPartition
	case follower:
		at.LastChecksum = e.LastChecksum
		result.Diverging, result.Err = p.role.FollowerFetched(e.session.replicaID, at, now)
		if p.compacted && result.Err == nil {
			result.ReplicatedTo = p.role.ReplicatedTo()
		}
	case debugging:
		result.Err = p.checkDebuggingFetch(at)
	default:
		result.Diverging, result.Err = p.role.CheckFetch(at)
	}
	if p.log.LostData() { // Followers must not cut their logs to match this one.
		result.Diverging, result.Err = role.NoDivergence, commitlog.ErrLostData
	}
	if result.Err == nil || errors.Is(result.Err, kerr.OffsetOutOfRange) {
		result.HighWatermark, result.LogStart = p.log.HighWatermark(), p.log.StartOffset()
		result.LastStable = p.log.StableBelow(result.HighWatermark)
	}
	view := logView{term: p.term.Load(), upTo: result.HighWatermark, stable: result.LastStable, mendable: len(p.replicas) > 1 && !p.noGoodCopy}
	switch {
	case result.Err != nil || result.Diverging != role.NoDivergence:
		return logView{upTo: e.Offset}
	case follower:
		view.upTo, view.copying = p.log.EndOffset(), !p.role.InSync(e.session.replicaID)
		view.throttled = p.leaderThrottled && view.copying
	case debugging:
		view.upTo, view.copying, view.mendable = p.log.EndOffset(), true, false
		view.stable = p.log.StableBelow(view.upTo)
	}
	return view
}

// checkDebuggingFetch lets a tool read any replica. A broker that is mending its own log names a
// leader epoch, and gets only records that are also that leader's.
func (p *partition) checkDebuggingFetch(at role.Position) error {
	if at.LeaderEpoch != AnyEpoch && (at.LeaderEpoch != p.role.LeaderEpoch() || !p.role.AgreesWithLeader()) {
		return kerr.NotLeaderForPartition
	}
	if at.Offset < p.log.StartOffset() || at.Offset > p.log.EndOffset() {
		return kerr.OffsetOutOfRange
	}
	return nil
}

func (m *Manager) read(e *entry, view logView, r *round) {
	if r.request.WithoutRecords || e.session.isFollower() && e.MaxBytes == 0 {
		return // It is throttled, or is throttling itself.
	}
	if view.throttled {
		if r.heldBack = m.leaderThrottle.delay(r.throttledBytes, r.now); r.heldBack > 0 {
			return
		}
	}
	room := max(0, min(int64(e.MaxBytes), int64(r.request.MaxBytes)-r.bytes))
	whole := r.bytes == 0 || !r.request.WholeFirstBatch && room > 0
	if room == 0 && !whole {
		return
	}
	result := &e.result
	switch log := e.partition.log; {
	case view.copying && (r.request.Isolation == commitlog.ReadUncommitted || !log.Transactional() || e.session.isFollower()):
		result.Records, result.Err = log.ReadChecked(e.Offset, view.upTo, int(room), whole)
	case e.session.isFollower():
		result.Records, result.Err = log.Read(e.Offset, view.upTo, int(room), whole)
		result.Records = log.WithoutCutBatch(result.Records)
	case r.request.PredatesTransactions:
		result.Records, result.Err = log.ReadForOldConsumer(e.Offset, view.upTo, int(room), whole)
	default:
		result.Records, result.Err = log.ReadRecords(e.Offset, view.upTo, int(room), whole, r.request.Isolation)
	}
	if result.Err != nil && view.mendable && errors.Is(result.Err, kerr.CorruptMessage) {
		// Clients give up on a corrupt message. On this they look for the leader, and try again.
		result.Err = kerr.KafkaStorageError
	}
	if result.Records.FirstCut {
		result.release()
	}
	if e.session.isFollower() && result.Records.Magics.HasLegacy() {
		result.Epochs = e.partition.log.EpochsFrom(e.Offset)
	}
	if view.throttled {
		r.throttledBytes += int64(result.Records.Size)
	}
}

func (r *round) count(e *entry) {
	result := &e.result
	r.bytes += int64(result.Records.Size)
	switch {
	case result.Diverging != role.NoDivergence, result.Records.Size > 0 && result.Records.More:
		r.urgent = true
	case !e.session.isFollower():
		r.urgent = r.urgent || result.Err != nil
	case result.Err != nil:
		// When two brokers disagree about roles, one of them is about to hear from the controller.
		// Holding the fetch until then spares the follower a backoff.
		r.urgent = r.urgent || errors.Is(result.Err, kerr.OffsetOutOfRange)
	case result.LogStart > e.LogStart && result.LogStart != e.reportedStart:
		r.urgent = true // DeleteRecords waits for the follower.
	}
}
