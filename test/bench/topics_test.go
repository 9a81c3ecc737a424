//go:build bench && linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// partitions is the size of the topics that carry load.
	partitions = 6
	// idleTopicSize is the size of those that only make up numbers.
	idleTopicSize = 100
	patience      = 3 * time.Minute
)

// await polls finely at first, and then at a fiftieth of the time waited, which bounds both the
// error of a timing and the load of asking.
func (t *trial) await(what string, check func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for began := time.Now(); ; time.Sleep(max(time.Millisecond, time.Since(began)/50)) {
		if err := check(ctx); err == nil {
			return
		} else if ctx.Err() != nil {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

func (t *trial) awaitBrokers() {
	client := t.client()
	defer client.Close()
	for _, seed := range client.SeedBrokers() {
		t.await("the brokers to know each other", func(ctx context.Context) error {
			metadata, err := describe(ctx, seed, nil)
			if err == nil && len(metadata.Brokers) < len(t.brokers) {
				return fmt.Errorf("only %d are listed", len(metadata.Brokers))
			}
			return err
		})
	}
}

func describe(ctx context.Context, from kmsg.Requestor, topics []string) (*kmsg.MetadataResponse, error) {
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return request.RequestWith(ctx, from)
}

// createTopics places replicas on every broker, alike in both systems, and returns once all are served.
func (t *trial) createTopics(count, size int, configs ...string) (names []string) {
	request := kmsg.CreateTopicsRequest{TimeoutMillis: int32(patience.Milliseconds())}
	for range count {
		t.topicsMade++
		topic := kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint("t", t.topicsMade), NumPartitions: -1, ReplicationFactor: -1}
		for p := range size {
			topic.ReplicaAssignment = append(topic.ReplicaAssignment,
				kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(p), Replicas: replicasOf(t.topicsMade*size+p, len(t.brokers))})
		}
		for _, config := range configs {
			name, value, _ := strings.Cut(config, "=")
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
		names, request.Topics = append(names, topic.Topic), append(request.Topics, topic)
	}
	client := t.client(kgo.RequestTimeoutOverhead(patience))
	defer client.Close()
	response, err := request.RequestWith(t.Context(), client)
	t.must(err)
	for _, topic := range response.Topics {
		t.must(kerr.ErrorForCode(topic.ErrorCode))
	}
	t.awaitServed(client, 1, names, anyLeader)
	for id := range t.brokers {
		t.awaitListed(client, int32(id+1), names[count-1:], anyLeader)
	}
	return names
}

// replicasOf shares out both the leaders and their successors evenly.
func replicasOf(nth, brokers int) (replicas []int32) {
	for i := range brokers {
		replicas = append(replicas, int32((nth+i)%brokers+1))
	}
	if nth/brokers%2 == 1 {
		slices.Reverse(replicas[1:])
	}
	return replicas
}

// withTopic lends use a new topic, and waits until its files are gone again.
func (t *trial) withTopic(size int, use func(topic string), configs ...string) {
	topic := t.createTopics(1, size, configs...)[0]
	use(topic)
	t.delete(topic)
	for _, b := range t.brokers {
		t.awaitRemoved(b, topic)
	}
}

func (t *trial) delete(topics ...string) {
	admin := kadm.NewClient(t.client(kgo.RequestTimeoutOverhead(patience)))
	defer admin.Close()
	admin.SetTimeoutMillis(int32(patience.Milliseconds()))
	deleted, err := admin.DeleteTopics(t.Context(), topics...)
	t.must(err)
	t.must(deleted.Error())
}

// awaitRemoved waits until a broker has no directory of the topics, under whatever name it deletes them by.
func (t *trial) awaitRemoved(b broker, topics ...string) {
	topics = slices.Sorted(slices.Values(topics))
	t.await("the removal of logs", func(context.Context) error {
		entries, err := os.ReadDir(b.logDir)
		for _, entry := range entries {
			topic, _, _ := strings.Cut(entry.Name(), "-")
			if _, found := slices.BinarySearch(topics, topic); found {
				return fmt.Errorf("%s is left", entry.Name())
			}
		}
		return err
	})
}

// eachSegment visits a topic's .log files on the first broker.
func (t *trial) eachSegment(topic string, visit func(*os.File) error) {
	paths, err := filepath.Glob(filepath.Join(t.brokers[0].logDir, topic+"-*", "*.log"))
	t.must(err)
	for _, path := range paths {
		file, err := os.Open(path)
		t.must(err)
		t.must(errors.Join(visit(file), file.Close()))
	}
}

type partitionCheck = func(kmsg.MetadataResponseTopicPartition) bool

func anyLeader(kmsg.MetadataResponseTopicPartition) bool { return true }

// awaitListed waits until a broker's Metadata shows each partition with a leader, and as wanted.
// It asks seeds, since to find a broker by its id the client might ask one that is frozen.
func (t *trial) awaitListed(client *kgo.Client, via int32, topics []string, wanted partitionCheck) (listed []kmsg.MetadataResponseTopic) {
	// Polling one topic takes little from the cores, which the brokers need.
	for _, asked := range [][]string{topics[:1], topics} {
		t.await("leaders", func(ctx context.Context) error {
			metadata, err := describe(ctx, client.SeedBrokers()[via-1], asked)
			if err != nil {
				return err
			}
			for _, topic := range metadata.Topics {
				if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
					return err
				}
				for _, p := range topic.Partitions {
					if p.Leader < 0 || !wanted(p) {
						return fmt.Errorf("%s-%d has leader %d and ISR %v", *topic.Topic, p.Partition, p.Leader, p.ISR)
					}
				}
			}
			listed = metadata.Topics
			return nil
		})
	}
	return listed
}

// awaitServed is awaitListed, and then waits until each leader answers for its partitions.
func (t *trial) awaitServed(client *kgo.Client, via int32, topics []string, wanted partitionCheck) {
	const latest = -1
	led := map[int32][]kmsg.ListOffsetsRequestTopic{}
	for _, topic := range t.awaitListed(client, via, topics, wanted) {
		shares := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
		for _, p := range topic.Partitions {
			shares[p.Leader] = append(shares[p.Leader],
				kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, CurrentLeaderEpoch: -1, Timestamp: latest})
		}
		for leader, share := range shares {
			led[leader] = append(led[leader], kmsg.ListOffsetsRequestTopic{Topic: *topic.Topic, Partitions: share})
		}
	}
	for leader, all := range led {
		for _, asked := range [][]kmsg.ListOffsetsRequestTopic{all[:1], all} {
			t.await("a leader to serve", func(ctx context.Context) error { return listOffsets(ctx, client.SeedBrokers()[leader-1], asked) })
		}
	}
}

func listOffsets(ctx context.Context, from kmsg.Requestor, topics []kmsg.ListOffsetsRequestTopic) error {
	response, err := (&kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: topics}).RequestWith(ctx, from)
	if err != nil {
		return err
	}
	if len(response.Topics) != len(topics) {
		return errors.New("the response leaves topics out")
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return fmt.Errorf("%s-%d: %w", topic.Topic, p.Partition, err)
			}
		}
	}
	return nil
}
