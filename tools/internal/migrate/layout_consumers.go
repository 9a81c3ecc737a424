package migrate

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// consumerLayouts are those found under /consumers.
var consumerLayouts = []layout{kafkaLayout{}, sparkLayout{}}

// kafkaLayout is that of Kafka's own consumer: offsets/<topic>/<partition>, beside ids and owners.
type kafkaLayout struct{}

func (kafkaLayout) name() string { return "kafka" }

func (kafkaLayout) read(node treeNode, _ tree) ([]heldOffset, bool) {
	if len(node.steps) != 3 || !node.under("offsets", "offset") {
		return nil, node.under("ids", "owners")
	}
	partition, isNumber := znode.ParseIndex(node.steps[2])
	tp := kafka.TopicPartition{Topic: node.steps[1], Partition: partition}
	if !isNumber {
		tp.Partition = -1
		return []heldOffset{node.malformed(tp, errors.New("its name is not a partition number"))}, true
	}
	offset, err := znode.ParseOffset(node.Data)
	if err = cmp.Or(znode.ValidatePartition(tp), err); err != nil {
		return []heldOffset{node.malformed(tp, err)}, true
	}
	return []heldOffset{{TopicPartition: tp, offset: offset}}, true
}

// sparkLayout is that of Spark Streaming jobs: one znode for a topic, offsets/<topic>, that holds "0:40,1:41".
type sparkLayout struct{}

func (sparkLayout) name() string { return "spark" }

var sparkOffsets = regexp.MustCompile(`^\s*\d+\s*:\s*\d+\s*(,\s*\d+\s*:\s*\d+\s*)*,?\s*$`)

func (sparkLayout) read(node treeNode, _ tree) (held []heldOffset, known bool) {
	text := znode.Text(node.Data)
	if len(node.steps) != 2 || !node.under("offsets") || !sparkOffsets.Match(text) {
		return nil, false
	}
	for _, pair := range settings.SplitList(string(text)) {
		partitionText, offsetText, _ := strings.Cut(pair, ":")
		partition, isNumber := znode.ParseIndex(strings.TrimSpace(partitionText))
		offset, err := znode.ParseOffset([]byte(offsetText))
		if err = cmp.Or(kafka.ValidateTopic(node.steps[1]), err); err != nil || !isNumber {
			return []heldOffset{node.malformed(kafka.TopicPartition{Topic: node.steps[1], Partition: -1}, cmp.Or(err, errors.New("want partition:offset")))}, true
		}
		held = append(held, heldOffset{TopicPartition: kafka.TopicPartition{Topic: node.steps[1], Partition: partition}, offset: offset})
	}
	return held, true
}

// member is a live consumer.
type member struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	// Subscription is topics, or for an old consumer perhaps one regular expression.
	Subscription []string `json:"subscription"`

	static bool
}

// scalaID is <group>_<host>-<time>-<part of a UUID>.
var scalaID = regexp.MustCompile(`^(.+)-\d{13}-[0-9a-f]{8}$`)

// members lists the holders of ephemeral znodes. A claim counts only if nobody is registered.
func (t tree) members(group string) (found []member) {
	for _, registered := range []bool{true, false} {
		for _, node := range t {
			if node.Stat.EphemeralOwner != 0 && node.under("ids") == registered {
				found = append(found, memberAt(group, node))
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}

func memberAt(group string, node treeNode) member {
	m := member{ID: strings.TrimPrefix(strings.Join(node.steps, "/"), "ids/")}
	if parts := scalaID.FindStringSubmatch(strings.TrimPrefix(m.ID, group+"_")); parts != nil {
		m.Host = parts[1]
	}
	if registration, err := zkmeta.DecodeMember(m.ID, node.Node); err == nil {
		m.Subscription, m.static = slices.Sorted(maps.Keys(registration.Subscription)), registration.Pattern == zkmeta.PatternStatic
	}
	return m
}

// topics lists those that the znodes' names, and the members, show the group to read.
func (t tree) topics(members []member) (topics []string) {
	for _, node := range t {
		if len(node.steps) == 2 && node.under("offsets", "offset", "owners") {
			topics = append(topics, node.steps[1])
		}
	}
	for _, m := range members {
		if m.static {
			topics = append(topics, m.Subscription...)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}
