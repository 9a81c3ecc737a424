// Package formats finds what keeps a cluster's records in an old message format, and raises it.
package formats

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/zkmeta"
)

// Status is all that holds a cluster's formats back.
type Status struct {
	// HeldAt is the Kafka that can still take the cluster back, or "".
	HeldAt string `json:"held_at,omitempty"`
	// Settings are the operator's own. Under a hold, those of brokers do not show.
	Settings []Setting `json:"settings"`
}

// Setting asks for a format before magic 2.
type Setting struct {
	// Of is "topics" or "brokers".
	Of     string `json:"entity_type"`
	Entity string `json:"entity_name"`
	Name   string `json:"name"`
	Value  string `json:"value"`
}

// Cluster is a connection to one.
type Cluster struct {
	conn   *zkmeta.Conn
	config route.Config
}

// Open connects to the cluster's ZooKeeper.
func Open(ctx context.Context, config route.Config) (Cluster, error) {
	conn, err := zkmeta.Dial(ctx, config.ZooKeeperConfig())
	return Cluster{conn, config}, err
}

// Close ends the session.
func (c Cluster) Close() { c.conn.Close() }

// Status changes nothing.
func (c Cluster) Status(ctx context.Context) (status Status, err error) {
	names, err := topics.Names(ctx, c.conn)
	if err != nil {
		return status, err
	}
	held, err := hold.Read(ctx, c.conn.Reader)
	if err != nil {
		return status, err
	}
	if status.Settings, err = c.topicSettings(ctx, names); err != nil {
		return status, err
	}
	if held.Active() {
		status.HeldAt = held.Release.String()
		return status, nil
	}
	ofBrokers, err := c.brokerSettings(ctx)
	status.Settings = append(status.Settings, ofBrokers...)
	return status, err
}

// Raise ends the hold, and waits until the running brokers have followed. What is left in the result are settings to remove.
func (c Cluster) Raise(ctx context.Context) (Status, error) {
	const patience = 10 * time.Second
	if err := hold.Raise(ctx, c.conn); err != nil {
		return Status{}, err
	}
	for deadline := time.Now().Add(patience); ; {
		status, err := c.Status(ctx)
		behind := slices.ContainsFunc(status.Settings, func(s Setting) bool { return s.Of == zkmeta.EntityBrokers })
		if err != nil || !behind || time.Now().After(deadline) || !wait.Sleep(ctx, 100*time.Millisecond) {
			return status, err
		}
	}
}

func (c Cluster) topicSettings(ctx context.Context, names []string) ([]Setting, error) {
	entities := make([]zkmeta.Entity, len(names))
	for i, name := range names {
		entities[i] = zkmeta.TopicEntity(name)
	}
	configs, err := c.conn.Configs(ctx, entities)
	found := []Setting{}
	for _, entity := range entities {
		found = append(found, oldFormats(entity, configs[entity], topicconfig.FormatSetting)...)
	}
	return found, err
}

// brokerSettings asks each running broker, since only it knows its server.properties.
func (c Cluster) brokerSettings(ctx context.Context) (found []Setting, err error) {
	if err := hold.RefuseLiveKafka(ctx, c.conn); err != nil {
		return nil, fmt.Errorf("%w, whose formats are set in its server.properties", err)
	}
	brokers, err := c.conn.Brokers(ctx)
	if errs.Unless(err, zkmeta.ErrMalformed) != nil || len(brokers) == 0 {
		return nil, err
	}
	cluster, err := route.Open(ctx, c.config)
	if err != nil {
		return nil, err
	}
	client := admin.ViaBrokers(cluster)
	defer client.Close()
	for _, broker := range brokers {
		entity := zkmeta.BrokerEntity(broker.ID)
		config, err := client.AllConfig(ctx, entity)
		if err != nil {
			return nil, fmt.Errorf("ask broker %d for its settings: %w", broker.ID, err)
		}
		found = append(found, oldFormats(entity, config, topicconfig.ProtocolSetting, topicconfig.BrokerName(topicconfig.FormatSetting))...)
	}
	return found, nil
}

func oldFormats(entity zkmeta.Entity, config map[string]string, names ...string) (found []Setting) {
	for _, name := range names {
		if release, valid := kafka.ParseRelease(config[name]); valid && release.Magic() < 2 {
			found = append(found, Setting{entity.Type, entity.Name, name, config[name]})
		}
	}
	return found
}
