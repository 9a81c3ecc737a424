package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// offsetStore reads and writes a group's offsets wherever Config.Storage says.
type offsetStore struct {
	config  Config
	cluster *route.Cluster
	// inspector reads Kafka's store without making the cluster create it.
	inspector offsets.Kafka
	// spare holds the session for a consumer that has none as a member, nil until it is needed.
	// Its user takes it out of the channel and puts it back, so there is one user at a time.
	spare chan *zkmeta.Conn
}

func newOffsetStore(config Config, cluster *route.Cluster) *offsetStore {
	s := &offsetStore{config: config, cluster: cluster, inspector: offsets.Inspect(cluster), spare: make(chan *zkmeta.Conn, 1)}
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

// of puts together the store that a member uses.
func (s *offsetStore) of(id identity, storage Storage) offsets.Store {
	inZooKeeper, inKafka := zooKeeperStore{s, id}, kafkaStore{offsets.Kafka{Cluster: s.cluster, Member: id.member, Once: true, Isolation: s.config.isolation()}, id}
	switch storage {
	case ZooKeeperStorage:
		return inZooKeeper
	case KafkaStorage:
		return inKafka
	}
	return offsets.Dual{ZooKeeper: inZooKeeper, Kafka: inKafka}
}

func (s *offsetStore) read(ctx context.Context, id identity, partitions []TopicPartition) offsets.Results {
	if s.config.Group == "" || len(partitions) == 0 {
		return offsets.All(partitions, offsets.Result{State: offsets.NoCommit})
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.connection.RequestTimeout)
	defer cancel()
	return s.of(id, s.config.Storage).Read(ctx, s.config.Group, partitions)
}

// readSettled is read, repeated for the offsets that a transaction has pending.
func (s *offsetStore) readSettled(ctx context.Context, id identity, partitions []TopicPartition) offsets.Results {
	ctx, cancel := context.WithTimeout(ctx, s.config.connection.RequestTimeout)
	defer cancel()
	results := offsets.Results{}
	for failures := 1; ; failures++ {
		maps.Copy(results, s.read(ctx, id, partitions))
		partitions = slices.DeleteFunc(slices.Clone(partitions), func(tp TopicPartition) bool {
			return !errors.Is(results[tp].Err, kerr.UnstableOffsetCommit)
		})
		if len(partitions) == 0 || !wait.Sleep(ctx, backoff.After(failures)) {
			return results
		}
	}
}

// readOther reads the store that the consumer does not use, in case the group was switched too soon.
func (s *offsetStore) readOther(ctx context.Context, id identity, partitions []TopicPartition) offsets.Results {
	ctx, cancel := context.WithTimeout(ctx, s.config.connection.ConnectTimeout)
	defer cancel()
	switch {
	case s.config.Group == "" || len(partitions) == 0:
	case s.config.Storage == KafkaStorage && s.config.ZooKeeper != "" && znode.ValidateName("group", s.config.Group) == nil:
		return s.of(id, ZooKeeperStorage).Read(ctx, s.config.Group, partitions)
	case s.config.Storage == ZooKeeperStorage && s.config.Reset == NoSkip:
		return s.inspector.Read(ctx, s.config.Group, partitions)
	}
	return nil
}

// zooKeeperStore lends offsets.ZooKeeper a session for each call.
type zooKeeperStore struct {
	sessions *offsetStore
	id       identity
}

func (z zooKeeperStore) Read(ctx context.Context, group string, partitions []TopicPartition) (results offsets.Results) {
	err := z.sessions.onZooKeeper(ctx, z.id, func(session *zkmeta.Conn) error {
		results = offsets.ZooKeeper{Conn: session}.Read(ctx, group, partitions)
		return nil
	})
	if err != nil {
		return offsets.All(partitions, offsets.Result{Err: err})
	}
	return results
}

func (z zooKeeperStore) Write(ctx context.Context, group string, commits offsets.Commits) error {
	return z.sessions.onZooKeeper(ctx, z.id, func(session *zkmeta.Conn) error {
		return offsets.ZooKeeper{Conn: session, MemberID: z.id.consumerID}.Write(ctx, group, commits)
	})
}

// kafkaStore sends no commit while a ZooKeeper member's session is in doubt, since Kafka cannot fence it.
type kafkaStore struct {
	offsets.Kafka
	id identity
}

func (k kafkaStore) Write(ctx context.Context, group string, commits offsets.Commits) error {
	if k.id.session != nil {
		if err := k.id.session.AwaitSure(ctx); err != nil {
			return err
		}
	}
	return k.Kafka.Write(ctx, group, commits)
}

// write makes one try.
func (s *offsetStore) write(ctx context.Context, id identity, positions Offsets) error {
	err := s.of(id, s.config.Storage).Write(ctx, s.config.Group, offsets.At(positions))
	refused, partial := errors.AsType[route.PartitionErrors](err)
	switch {
	case partial && s.allDeleted(ctx, refused):
		return fmt.Errorf("%v: %w", kafka.Sorted(refused), errDeleted)
	case errors.Is(err, kerr.UnknownMemberID) && id.member.ID == "":
		return fmt.Errorf("%w: the coordinator has members in group %s, and this consumer is not one", ErrFenced, s.config.Group)
	case errs.IsAny(err, zkmeta.ErrFenced, kerr.UnknownMemberID, kerr.FencedInstanceID),
		errors.Is(err, zkmeta.ErrSessionLost) && id.session != nil:
		return fmt.Errorf("%w: %w", ErrFenced, err)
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
