package console

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

const maxSent, maxCreatedPartitions = 10_000, 1000

// senderID gives the producer a lane of its own in a trace.
const senderID = "console-producer"

// action is a request to change a local cluster. Which fields count depends on Do.
type action struct {
	Do     string `json:"do"`
	Broker int32  `json:"broker"`
	Topic  string `json:"topic"`
	// Count is of the records to send, or of a new topic's partitions.
	Count int `json:"count"`
	// Replicas is a new topic's replication factor.
	Replicas int16  `json:"replicas"`
	Key      string `json:"key"`
	Value    string `json:"value"`
	Group    string `json:"group"`
	// Membership is zookeeper or coordinator.
	Membership string `json:"membership"`
	Consumer   string `json:"consumer"`
}

// playground carries out actions on a cluster whose brokers are children of this process.
type playground struct {
	cluster           *localcluster.Cluster
	conns             *connections
	board             *board
	sent, readersMade atomic.Int64

	mu      sync.Mutex
	readers []*reader
}

type localView struct {
	// Running has every broker, by id.
	Running   map[int32]bool `json:"running"`
	Consumers []*reader      `json:"consumers"`
}

func (p *playground) view() *localView {
	view := &localView{Running: map[int32]bool{}}
	for _, b := range p.cluster.Brokers() {
		view.Running[b.ID] = b.Running()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	view.Consumers = append([]*reader{}, p.readers...)
	return view
}

// segments reads a broker's directory, which tells more than the protocol does.
func (p *playground) segments(id int32, tp kafka.TopicPartition) ([]segment, error) {
	files, err := os.ReadDir(filepath.Join(p.cluster.Broker(id).LogDir, tp.String()))
	segments := []segment{}
	for _, file := range slices.Backward(files) {
		base, suffix, ok := format.ParseFileName(file.Name())
		if !ok || suffix != format.Log || len(segments) == maxSegments {
			continue
		}
		if info, err := file.Info(); err == nil { // Retention may just have taken it.
			segments = append(segments, segment{Base: base, File: file.Name(), Bytes: new(info.Size())})
		}
	}
	return segments, err
}

func (p *playground) do(ctx context.Context, a action) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	switch a.Do {
	case "crash", "stop", "restart", "expire":
		return p.actOnBroker(ctx, a)
	case "create-topic":
		return p.createTopic(ctx, a)
	case "send":
		return p.send(ctx, a)
	case "add-consumer":
		return p.addReader(ctx, a)
	case "remove-consumer":
		return p.removeReader(a.Consumer)
	}
	return badRequest("there is no action %q", a.Do)
}

func (p *playground) actOnBroker(ctx context.Context, a action) error {
	b := p.cluster.Broker(a.Broker)
	switch {
	case b == nil:
		return badRequest("there is no broker %d", a.Broker)
	case !b.Running() && a.Do == "restart":
		p.board.note(eventf(toneAction, "you started broker %d", b.ID))
		return b.Start(ctx)
	case !b.Running():
		return badRequest("broker %d is not running", b.ID)
	}
	announce := func(cause fate, format string) {
		p.board.foretell(b.ID, cause)
		p.board.note(eventf(toneAction, format, b.ID))
	}
	switch a.Do {
	case "crash":
		announce(fateExpired, "you crashed broker %d; it stays registered until its session expires")
		return b.Kill()
	case "expire":
		announce(fateExpired, "you froze broker %d until its session expires")
		return p.expire(ctx, b)
	case "stop":
		announce(fateStopped, "you stopped broker %d, which hands its partitions over first")
		return b.Stop()
	}
	announce(fateStopped, "you restarted broker %d")
	if err := b.Stop(); err != nil {
		return err
	}
	return b.Start(ctx)
}

// expire does what a long pause of the garbage collector does. Unlike asking the keeper to end the
// session, it works on a quorum and on Apache ZooKeeper too.
func (p *playground) expire(ctx context.Context, b *localcluster.Broker) (err error) {
	if err := b.Pause(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Resume()) }()
	for wait.Sleep(ctx, lookInterval/10) {
		if latest := p.board.latestPicture(); latest != nil && !latest.broker(b.ID).Live {
			return nil
		}
	}
	return fmt.Errorf("broker %d was thawed with its session still alive: %w", b.ID, ctx.Err())
}

func checkTopicAndCount(a action, limit int) error {
	if err := kafka.ValidateTopic(a.Topic); err != nil {
		return badRequest("%v", err)
	}
	if a.Count < 1 || a.Count > limit {
		return badRequest("the count must be 1 to %d", limit)
	}
	return nil
}

func (p *playground) createTopic(ctx context.Context, a action) error {
	if err := checkTopicAndCount(a, maxCreatedPartitions); err != nil {
		return err
	}
	if a.Replicas < 1 {
		return badRequest("a topic needs at least 1 replica")
	}
	conn, err := p.conns.zooKeeper()
	if err != nil {
		return err
	}
	spec := topics.Spec{Name: a.Topic, Partitions: int32(a.Count), ReplicationFactor: a.Replicas}
	if err := admin.ViaZooKeeper(conn).Create(ctx, spec); err != nil {
		return err
	}
	return topics.AwaitLeaders(ctx, conn, a.Topic) // Records sent sooner would pass over the partitions that have none.
}

// checkTopicExists comes before a client is started, since a producer would create the topic.
func (p *playground) checkTopicExists(ctx context.Context, name string) error {
	conn, err := p.conns.zooKeeper()
	if err != nil {
		return err
	}
	names, err := conn.TopicNames(ctx)
	if err == nil && !slices.Contains(names, name) {
		return badRequest("no topic is called %s", name)
	}
	return err
}

// send numbers the records, unless they are given a value.
func (p *playground) send(ctx context.Context, a action) error {
	if err := checkTopicAndCount(a, maxSent); err != nil {
		return err
	}
	if err := p.checkTopicExists(ctx, a.Topic); err != nil {
		return err
	}
	zooKeeper, err := p.cluster.ZooKeeperFor(senderID)
	if err != nil {
		return err
	}
	config := producer.DefaultConfig()
	config.Logger = logging.Silent() // The page stops brokers on purpose.
	config.ZooKeeper, config.ClientID = zooKeeper, senderID
	config.Acks, config.Keyless, config.DeliveryTimeout = producer.AcksAll, producer.RoundRobin, 30*time.Second
	sender, err := producer.New(ctx, config)
	if err != nil {
		return err
	}
	for i := 0; i < a.Count && err == nil; i++ {
		r := producer.Record{Topic: a.Topic, Value: []byte(a.Value)}
		if a.Value == "" {
			r.Value = fmt.Appendf(nil, "record %d", p.sent.Add(1))
		}
		if a.Key != "" {
			r.Key = []byte(a.Key)
		}
		err = sender.Send(ctx, r, nil)
	}
	if err = errors.Join(err, sender.Close(ctx)); err == nil {
		p.board.note(eventf(toneAction, "you sent %s to %s", narrate.Count(a.Count, "record"), a.Topic))
	}
	return err
}
