// Package demo tells Gregor's story on a throwaway cluster: a group reads part of a topic in
// the ZooKeeper era, its offsets move to Kafka, and it reads the rest in the next era.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/tools/internal/study/narrate"
	"github.com/gregor/gregor/zkmeta"
)

const (
	topic      = "haha"
	group      = "jd-group"
	brokers    = 3
	partitions = 3
	records    = 300
	// readEarly is how many of each partition's records are read before the migration.
	readEarly = 40

	patience = 2 * time.Minute
)

// story is what the chapters share.
type story struct {
	narrate.Page
	cluster *localcluster.Cluster
	conn    *zkmeta.Conn

	sent          []string
	before, after []consumer.Record
}

// Run tells the story, and fails if any part of it does not come true. On a ZooKeeper that the
// config names, it works under a new chroot and deletes that afterwards.
func Run(ctx context.Context, out io.Writer, config localcluster.Config) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if config.ZooKeeper != "" {
		var release func() error
		if config.ZooKeeper, release, err = localcluster.ScratchChroot(ctx, config.ZooKeeper); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, release()) }()
	}
	config.Brokers = brokers
	s := &story{Page: narrate.Page{Out: out}}
	if s.cluster, err = localcluster.Start(ctx, config); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.cluster.Close()) }()
	if s.conn, err = zkmeta.Dial(ctx, zkmeta.Config{Connect: s.cluster.ZooKeeper}); err != nil {
		return err
	}
	defer s.conn.Close()
	return s.tell(ctx)
}

func (s *story) tell(ctx context.Context) error {
	chapters := []struct {
		title string
		tell  func(context.Context) error
	}{
		{"Three brokers have started, and registered in ZooKeeper", s.showBrokers},
		{"Writing a znode creates a topic; the controller gives each partition a leader", s.createTopic},
		{"A producer reads the leaders from ZooKeeper, and only then dials a broker", s.produce},
		{"Each partition is a directory of segments and their indexes", s.showSegments},
		{"A pre-0.9 consumer joins its group, claims partitions and commits, all in znodes", s.consumeInZooKeeper},
		{"The consumer has stopped, so its offsets can move to Kafka", s.migrate},
		{"There they are records of " + kafka.OffsetsTopic + ", in the partition that the group's name hashes to", s.showOffsetRecords},
		{"A consumer of the next era asks a broker, not ZooKeeper, where to go on", s.consumeInKafka},
		{"Was any record lost or repeated?", s.check},
	}
	for i, chapter := range chapters {
		s.Step(chapter.title)
		if err := chapter.tell(ctx); err != nil {
			return fmt.Errorf("step %d of the demo: %w", i+1, err)
		}
	}
	fmt.Fprintln(s.Out, "\nNext: `gregor up` runs a cluster that stays, and `gregor lab list` has experiments.")
	return nil
}

// poll reads until it has at least count records, and passes over those at endOffset or later.
func poll(ctx context.Context, from *consumer.Consumer, count int, endOffset int64) (kept []consumer.Record, err error) {
	for len(kept) < count {
		polled, err := from.Poll(ctx)
		if err != nil {
			return nil, fmt.Errorf("after %d of %d records: %w", len(kept), count, err)
		}
		for _, record := range polled {
			if record.Offset < endOffset {
				kept = append(kept, record)
			}
		}
	}
	return kept, nil
}
