package consumer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// offsetStore reads and writes a group's offsets wherever Config.Storage says.
type offsetStore struct {
	config  Config
	cluster *route.Cluster
	// spare holds the session for a consumer that has none as a member, nil until it is needed.
	// Taking it out is the lock.
	spare chan *zkmeta.Conn
}

func newOffsetStore(config Config, cluster *route.Cluster) *offsetStore {
	s := &offsetStore{config: config, cluster: cluster, spare: make(chan *zkmeta.Conn, 1)}
	s.spare <- nil
	return s
}

func (s *offsetStore) close() {
	if session := <-s.spare; session != nil {
		session.Close()
	}
	close(s.spare)
}

// onZooKeeper prefers the member's own session: a read there follows its claim, and so follows
// the last owner's commit, whichever server of the ensemble it reaches.
func (s *offsetStore) onZooKeeper(ctx context.Context, id identity, use func(*zkmeta.Conn) error) (err error) {
	if id.session != nil {
		return use(id.session)
	}
	var session *zkmeta.Conn
	var open bool
	select {
	case session, open = <-s.spare:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !open {
		return ErrClosed
	}
	defer func() { s.spare <- session }()
	if session != nil && !session.Sure() {
		session.Close()
		session = nil
	}
	if session == nil {
		if session, err = zkmeta.Dial(ctx, s.config.route().ZooKeeperConfig()); errors.Is(err, zkmeta.ErrNoAuth) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w: %w", zkmeta.ErrSessionLost, err)
		}
	}
	return use(session)
}

// read may return some offsets beside a route.PartitionErrors for the rest.
func (s *offsetStore) read(ctx context.Context, id identity, partitions []TopicPartition) (Offsets, error) {
	offsets, failed := Offsets{}, route.PartitionErrors{}
	if s.config.Group == "" || len(partitions) == 0 {
		return offsets, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.connection.RequestTimeout)
	defer cancel()
	merge := func(found Offsets, err error) {
		for _, tp := range partitions {
			if err := errorOf(tp, err); err != nil {
				failed[tp] = err
			} else if offset, committed := found[tp]; committed {
				offsets[tp] = max(offsets[tp], offset)
			}
		}
	}
	if s.config.Storage != ZooKeeperStorage {
		merge(s.readKafka(ctx, partitions))
	}
	if s.config.Storage != KafkaStorage {
		merge(s.readZooKeeper(ctx, id, partitions))
	}
	if len(failed) == 0 {
		return offsets, nil
	}
	for tp := range failed {
		delete(offsets, tp)
	}
	return offsets, failed
}

func (s *offsetStore) readKafka(ctx context.Context, partitions []TopicPartition) (Offsets, error) {
	committed, err := s.cluster.FetchOffsets(ctx, s.config.Group, partitions)
	offsets := make(Offsets, len(committed))
	for tp, commit := range committed {
		offsets[tp] = commit.Offset
	}
	return offsets, err
}

func (s *offsetStore) readZooKeeper(ctx context.Context, id identity, partitions []TopicPartition) (offsets Offsets, err error) {
	err = s.onZooKeeper(ctx, id, func(session *zkmeta.Conn) error {
		offsets, err = session.Offsets(ctx, s.config.Group, partitions)
		if !errors.Is(err, zkmeta.ErrMalformed) {
			return err
		}
		// Find out whose znodes they are, so that the other partitions can go on.
		failed := route.PartitionErrors{}
		for _, tp := range partitions {
			if _, found := offsets[tp]; found {
				continue
			}
			if _, err := session.Offsets(ctx, s.config.Group, []TopicPartition{tp}); err != nil && !meansNoOffset(err) {
				failed[tp] = err
			}
		}
		return failed
	})
	return offsets, err
}

// meansNoOffset recognises the -1 that Kafka's own clients read as no commit.
func meansNoOffset(err error) bool {
	malformed, ok := errors.AsType[*zkmeta.MalformedError](err)
	return ok && strings.TrimSpace(string(malformed.Data)) == "-1"
}

// warnOfUnmigrated speaks up for a group that was switched to Kafka's store too soon: it is
// about to skip or repeat records.
func (s *offsetStore) warnOfUnmigrated(ctx context.Context, id identity, uncommitted []TopicPartition) {
	if s.config.Storage != KafkaStorage || s.config.ZooKeeper == "" || s.config.Group == "" || len(uncommitted) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.connection.ConnectTimeout)
	defer cancel()
	left, err := s.readZooKeeper(ctx, id, uncommitted)
	if len(left) > 0 {
		s.config.Logger.Warnf("Ignoring offsets that only ZooKeeper has, %v; to keep them, set dual.commit.enabled or run gregor migrate", left)
	} else if err != nil {
		s.config.Logger.WithError(err).Debug("Cannot look for offsets left in ZooKeeper")
	}
}

// write makes one try. ZooKeeper comes first, so that its fence covers a dual commit.
func (s *offsetStore) write(ctx context.Context, id identity, offsets Offsets) error {
	var err error
	if s.config.Storage != KafkaStorage {
		err = s.onZooKeeper(ctx, id, func(session *zkmeta.Conn) error {
			return session.CommitOffsets(ctx, s.config.Group, id.consumerID, offsets)
		})
	}
	if err == nil && s.config.Storage != ZooKeeperStorage {
		err = s.writeKafka(ctx, id, offsets)
	}
	switch {
	case errors.Is(err, kerr.UnknownMemberID) && id.member.ID == "":
		return fmt.Errorf("%w: the coordinator has members in group %s, and this consumer is not one", ErrFenced, s.config.Group)
	case errs.IsAny(err, zkmeta.ErrFenced, kerr.UnknownMemberID, kerr.FencedInstanceID),
		errors.Is(err, zkmeta.ErrSessionLost) && id.session != nil:
		return fmt.Errorf("%w: %w", ErrFenced, err)
	}
	return err
}

func (s *offsetStore) writeKafka(ctx context.Context, id identity, offsets Offsets) error {
	// Kafka cannot fence a member of a ZooKeeper group, so the best is not to send when in doubt.
	if id.session != nil {
		if err := id.session.AwaitSure(ctx); err != nil {
			return err
		}
	}
	commits := make(map[TopicPartition]route.Committed, len(offsets))
	for tp, offset := range offsets {
		commits[tp] = route.Committed{Offset: offset}
	}
	err := s.cluster.CommitOffsetsOnce(ctx, s.config.Group, id.member, commits)
	if refused, ok := errors.AsType[route.PartitionErrors](err); ok && s.allDeleted(ctx, refused) {
		return fmt.Errorf("%v: %w", kafka.Sorted(refused), errDeleted)
	}
	return err
}

// errDeleted is final, so that a commit for a deleted topic does not hold up a rebalance.
var errDeleted = errors.New("no such partition exists")

// allDeleted tells partitions that are gone from those that the coordinator has yet to hear of.
func (s *offsetStore) allDeleted(ctx context.Context, refused route.PartitionErrors) bool {
	for tp, refusal := range refused {
		if !errors.Is(refusal, kerr.UnknownTopicOrPartition) {
			return false
		}
		if _, err := s.cluster.Leader(ctx, tp); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			s.cluster.Invalidate()
			return false
		}
	}
	return true
}
