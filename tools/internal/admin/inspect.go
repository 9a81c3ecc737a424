package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// askEach asks the brokers with these ids, or with none all, at once. It returns the answers that
// came, by id, beside an error for the rest.
func askEach[Answer any](ctx context.Context, cluster *route.Cluster, ids []int32, ask func(*route.Conn) (Answer, error)) ([]Answer, error) {
	brokers := slices.Clone(cluster.Brokers())
	var failed error
	for _, id := range ids {
		if !slices.ContainsFunc(brokers, func(b route.Broker) bool { return b.ID == id }) {
			failed = errors.Join(failed, fmt.Errorf("broker %d is not running", id))
		}
	}
	if len(brokers) == 0 {
		return []Answer{}, errors.New("the cluster lists no broker")
	}
	brokers = slices.DeleteFunc(brokers, func(b route.Broker) bool { return len(ids) > 0 && !slices.Contains(ids, b.ID) })
	all, errs := make([]Answer, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() {
			errs[i] = cluster.OnBroker(ctx, broker, func(conn *route.Conn) (err error) {
				all[i], err = ask(conn)
				return err
			})
		})
	}
	asking.Wait()
	answers := []Answer{}
	for i, err := range errs {
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("broker %d: %w", brokers[i].ID, err))
		} else {
			answers = append(answers, all[i])
		}
	}
	return answers, failed
}

// BrokerVersions lists the requests that one broker serves.
type BrokerVersions struct {
	ID       int32        `json:"id"`
	Addr     string       `json:"address"`
	Rack     string       `json:"rack,omitempty"`
	Requests []APIVersion `json:"requests"`
}

// APIVersion is the range of one request's versions.
type APIVersion struct {
	Key  int16  `json:"key"`
	Name string `json:"name"`
	Min  int16  `json:"min"`
	Max  int16  `json:"max"`
}

// APIVersions asks every broker. Those before Kafka 0.10 cannot tell.
func APIVersions(ctx context.Context, cluster *route.Cluster) ([]BrokerVersions, error) {
	return askEach(ctx, cluster, nil, func(conn *route.Conn) (BrokerVersions, error) {
		versions := BrokerVersions{ID: conn.Broker.ID, Addr: conn.Broker.Addr, Rack: conn.Broker.Rack}
		response, err := route.Ask[*kmsg.ApiVersionsResponse](ctx, conn, kmsg.NewPtrApiVersionsRequest(), 0)
		if err != nil {
			return versions, err
		}
		for _, served := range response.ApiKeys {
			versions.Requests = append(versions.Requests, APIVersion{served.ApiKey, kmsg.NameForKey(served.ApiKey), served.MinVersion, served.MaxVersion})
		}
		slices.SortFunc(versions.Requests, func(a, b APIVersion) int { return cmp.Compare(a.Key, b.Key) })
		return versions, kerr.ErrorForCode(response.ErrorCode)
	})
}

// BrokerDirs is one broker's log directories. Its JSON is that of kafka-log-dirs.sh.
type BrokerDirs struct {
	Broker int32    `json:"broker"`
	Dirs   []LogDir `json:"logDirs"`
}

// LogDir is one log directory. Error is set if it is offline.
type LogDir struct {
	Path     string    `json:"logDir"`
	Error    *string   `json:"error"`
	Replicas []LogSize `json:"partitions"`
}

// LogSize describes one replica's log.
type LogSize struct {
	Partition string `json:"partition"`
	Bytes     int64  `json:"size"`
	OffsetLag int64  `json:"offsetLag"`
	IsFuture  bool   `json:"isFuture"`
}

// LogDirs describes the logs of some topics on some brokers. None means all.
func LogDirs(ctx context.Context, cluster *route.Cluster, brokers []int32, topics []string) ([]BrokerDirs, error) {
	return askEach(ctx, cluster, brokers, func(conn *route.Conn) (BrokerDirs, error) {
		described := BrokerDirs{Broker: conn.Broker.ID}
		response, err := route.Ask[*kmsg.DescribeLogDirsResponse](ctx, conn, kmsg.NewPtrDescribeLogDirsRequest(), 4)
		if err != nil {
			return described, err
		}
		for _, dir := range response.Dirs {
			described.Dirs = append(described.Dirs, logDirOf(dir, topics))
		}
		return described, kerr.ErrorForCode(response.ErrorCode)
	})
}

func logDirOf(answer kmsg.DescribeLogDirsResponseDir, topics []string) LogDir {
	dir := LogDir{Path: answer.Dir, Replicas: []LogSize{}}
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		dir.Error = new(err.Error())
	}
	for _, topic := range answer.Topics {
		if len(topics) > 0 && !slices.Contains(topics, topic.Topic) {
			continue
		}
		for _, p := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
			dir.Replicas = append(dir.Replicas, LogSize{tp.String(), p.Size, p.OffsetLag, p.IsFuture})
		}
	}
	slices.SortFunc(dir.Replicas, func(a, b LogSize) int { return cmp.Compare(a.Partition, b.Partition) })
	return dir
}
