package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

const initialTopicsSetting = "gregor.create.topics"

// initialTopics are created when a broker starts, unless they exist.
type initialTopics struct {
	entries []string
	specs   []topics.Spec
}

func (t *initialTopics) setting() settings.Setting {
	return settings.Setting{
		Name: initialTopicsSetting, Accepts: "name:partitions:replicas[:cleanup.policy], separated by commas",
		Doc: "Topics to create at the start, once enough brokers are up. KAFKA_CREATE_TOPICS sets it.",
		Get: func() string { return strings.Join(t.entries, ",") },
		Set: func(value string) error {
			t.entries = strings.Fields(strings.ReplaceAll(value, ",", " "))
			t.specs = make([]topics.Spec, len(t.entries))
			for i, entry := range t.entries {
				var err error
				if t.specs[i], err = parseInitialTopic(entry); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func parseInitialTopic(entry string) (spec topics.Spec, err error) {
	fields := strings.Split(entry, ":")
	if len(fields) != 3 && len(fields) != 4 {
		return spec, settings.ErrInvalid
	}
	partitions, partitionsErr := strconv.ParseInt(fields[1], 10, 32)
	factor, factorErr := strconv.ParseInt(fields[2], 10, 16)
	if partitionsErr != nil || factorErr != nil || partitions < 1 || partitions > topics.MaxPartitions || factor < 1 {
		return spec, fmt.Errorf("%s: want 1 to %d partitions, and 1 or more replicas", entry, topics.MaxPartitions)
	}
	spec = topics.Spec{Name: fields[0], Partitions: int32(partitions), ReplicationFactor: int16(factor)}
	if len(fields) == 4 {
		spec.Config, err = topicconfig.Normalize(map[string]string{"cleanup.policy": fields[3]})
	}
	return spec, errors.Join(err, kafka.ValidateTopic(spec.Name))
}

// createInitialTopics comes before the broker serves, so that no client has them auto-created with
// other counts. Those that need more brokers are tried again in the background.
func (b *Broker) createInitialTopics(ctx context.Context) {
	pending := b.tryInitialTopics(ctx, b.config.initialTopics.specs)
	for _, spec := range pending {
		b.log.Infof("topic %s will be created once %d brokers are up", spec.Name, spec.ReplicationFactor)
	}
	b.runUntilClosed(func(ctx context.Context) {
		for len(pending) > 0 && wait.Sleep(ctx, 250*time.Millisecond) {
			if b.zooKeeper.live() != nil && slices.ContainsFunc(pending, b.hasBrokersFor) {
				pending = b.tryInitialTopics(ctx, pending)
			}
		}
	})
}

func (b *Broker) hasBrokersFor(spec topics.Spec) bool {
	return len(b.metadata.View().Brokers()) >= int(spec.ReplicationFactor)
}

// tryInitialTopics returns those that are worth another try.
func (b *Broker) tryInitialTopics(ctx context.Context, specs []topics.Spec) (pending []topics.Spec) {
	for _, spec := range specs {
		err := b.createTopic(ctx, spec)
		_, refused := errors.AsType[*kerr.Error](err)
		switch {
		case err == nil:
			b.log.Infof("created topic %s", spec.Name)
		case errors.Is(err, kerr.TopicAlreadyExists):
		case refused && !errors.Is(err, kerr.InvalidReplicationFactor):
			b.log.WithError(err).Errorf("cannot create topic %s", spec.Name)
		default:
			b.log.WithError(err).Debugf("cannot create topic %s yet", spec.Name)
			pending = append(pending, spec)
		}
	}
	return pending
}
