// Package topicadmin creates, describes and deletes topics from Go, on Gregor or on Kafka, through
// ZooKeeper or through the brokers. It follows the same rules as the command gregor topics.
//
//	cluster := topicadmin.Cluster{ZooKeeper: "localhost:2181"}
//	err := cluster.Create(ctx, topicadmin.Spec{Name: "orders", Partitions: 6})
package topicadmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
)

// Test for these with errors.Is.
var (
	// ErrExists refuses to create a topic that exists, or is still being deleted.
	ErrExists error = kerr.TopicAlreadyExists
	// ErrNotFound refuses to describe or delete a topic that does not exist.
	ErrNotFound error = kerr.UnknownTopicOrPartition
)

// Cluster says how to reach a cluster. Each call connects for itself, so there is nothing to close,
// and calls may run at once. A call ends with its context, and after two minutes at the latest.
type Cluster struct {
	// ZooKeeper is a connect string, host:port[,host:port][/chroot]. It is used unless Bootstrap names brokers.
	ZooKeeper string
	Bootstrap []string
	// Settings are those of a connection, by Kafka's names: TLS, SASL and timeouts. The fields above override them.
	Settings map[string]string
	// Logger hears of unknown settings. With nil, warnings go to stderr.
	Logger logrus.FieldLogger
}

// Spec describes a topic to create.
type Spec struct {
	Name string
	// Zero leaves Partitions or ReplicationFactor to the brokers, which on Kafka needs 2.4. Through
	// ZooKeeper it means one partition, and a replica on each live broker up to three.
	Partitions        int32
	ReplicationFactor int16
	// Config has the topic's own settings, such as retention.ms.
	Config map[string]string
}

// Topic is the state of a topic.
type Topic struct {
	Name string
	// Config has the settings that the topic overrides. Brokers before Kafka 0.11 do not tell them.
	Config map[string]string
	// Partitions is indexed by partition number.
	Partitions []Partition
}

// Partition is the state of a partition, in broker ids.
type Partition struct {
	// Leader is -1 when no live broker leads.
	Leader int32
	// Replicas starts with the preferred leader.
	Replicas, ISR []int32
}

// Create spreads a new topic's replicas over the live brokers and their racks, and waits until
// every partition has a leader.
func (c Cluster) Create(ctx context.Context, spec Spec) error {
	if spec.Partitions < 0 || spec.ReplicationFactor < 0 {
		return fmt.Errorf("create topic %s: Partitions and ReplicationFactor cannot be negative", spec.Name)
	}
	return c.onTopic(ctx, "create", spec.Name, func(ctx context.Context, client admin.Client) error {
		err := client.Create(ctx, topics.Spec{
			Name: spec.Name, Config: spec.Config,
			Partitions: cmp.Or(spec.Partitions, admin.BrokerDefault), ReplicationFactor: cmp.Or(spec.ReplicationFactor, admin.BrokerDefault),
		})
		if err != nil {
			return err
		}
		return admin.AwaitLeaders(ctx, client, spec.Name)
	})
}

// Describe never creates the topic. Through Bootstrap it gives one broker's view, which may be a moment behind.
func (c Cluster) Describe(ctx context.Context, name string) (topic Topic, err error) {
	err = c.onTopic(ctx, "describe", name, func(ctx context.Context, client admin.Client) error {
		described, err := client.Describe(ctx, []string{name})
		if err != nil {
			return err
		}
		topic = Topic{Name: name, Config: described[0].Config}
		for _, p := range described[0].Partitions {
			topic.Partitions = append(topic.Partitions, Partition{Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR})
		}
		return nil
	})
	return topic, err
}

// Delete deletes a topic with its records, and waits until it is gone. The name is never a pattern.
func (c Cluster) Delete(ctx context.Context, name string) error {
	return c.onTopic(ctx, "delete", name, func(ctx context.Context, client admin.Client) error {
		gone, err := admin.Delete(ctx, client, name)
		if err == nil && !gone {
			return fmt.Errorf("it is marked for deletion but still there; it goes once a controller with delete.topic.enable=true runs: %w", context.DeadlineExceeded)
		}
		return err
	})
}

// List names every topic, sorted.
func (c Cluster) List(ctx context.Context) (names []string, err error) {
	err = c.connect(ctx, func(ctx context.Context, client admin.Client) error {
		names, err = client.TopicNames(ctx)
		return err
	})
	return names, err
}

func (c Cluster) onTopic(ctx context.Context, verb, name string, use func(context.Context, admin.Client) error) error {
	if err := kafka.ValidateTopic(name); err != nil {
		return err
	}
	if err := c.connect(ctx, use); err != nil {
		return fmt.Errorf("%s topic %s: %w", verb, name, err)
	}
	return nil
}

// patience keeps a call from retrying for ever on a cluster that has no controller.
const patience = 2 * time.Minute

func (c Cluster) connect(ctx context.Context, use func(context.Context, admin.Client) error) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := admin.Open(ctx, config)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(ctx, client)
}

func (c Cluster) config() (route.Config, error) {
	config := route.DefaultConfig()
	config.Logger = c.Logger
	unknown, err := config.Settings().Apply(c.Settings)
	if err != nil {
		return config, err
	}
	for _, setting := range unknown {
		config.Log().Warn(setting)
	}
	if c.ZooKeeper != "" || len(c.Bootstrap) > 0 { // Both go, since an address in the settings may be of another cluster.
		config.ZooKeeper, config.Bootstrap = c.ZooKeeper, c.Bootstrap
	}
	if config.ZooKeeper == "" && len(config.Bootstrap) == 0 {
		return config, errors.New("no cluster is named: set ZooKeeper or Bootstrap")
	}
	return config, nil
}
