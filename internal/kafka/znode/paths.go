// Package znode has what those who use ZooKeeper must agree on: the form of its address, where
// each znode is, which names are allowed, and how JSON is written there. It does no I/O.
package znode

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// The fixed paths, relative to the chroot.
const (
	BrokerIDsPath         = "/brokers/ids"
	BrokerSequencePath    = "/brokers/seqid"
	TopicsPath            = "/brokers/topics"
	ControllerPath        = "/controller"
	ControllerEpochPath   = "/controller_epoch"
	ClusterIDPath         = "/cluster/id"
	ConfigPath            = "/config"
	ConfigChangesPath     = "/config/changes"
	BrokerConfigsPath     = "/config/brokers"
	UserConfigsPath       = "/config/users"
	ClientConfigsPath     = "/config/clients"
	DeleteTopicsPath      = "/admin/delete_topics"
	DeletedTopicsPath     = "/admin/gregor_deleted_topics"
	WitnessesPath         = "/admin/gregor_brokers"
	ForwardedRequestsPath = "/admin/gregor_orders"
	HoldPath              = "/admin/gregor_formats"
	OwnEpochPath          = HoldPath + ControllerEpochPath // the last controller epoch that was not Kafka's
	ReassignPath          = "/admin/reassign_partitions"
	ElectionPath          = "/admin/preferred_replica_election"
	ISRChangesPath        = "/isr_change_notification"
	LogDirEventsPath      = "/log_dir_event_notification"
	ProducerIDBlockPath   = "/latest_producer_id_block"
	ConsumersPath         = "/consumers"
)

// MaxNameBytes bounds the name of a group or a member.
const MaxNameBytes = 1024

// ValidateName checks that a name is exactly one step of a znode path. The kind, such as
// "group", is for the error message.
func ValidateName(kind, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%s name is empty", kind)
	case len(name) > MaxNameBytes:
		return fmt.Errorf("%s name is %d bytes long; the limit is %d", kind, len(name), MaxNameBytes)
	}
	return CheckStep(kind, name)
}

// CheckStep is ValidateName without the limit on length.
func CheckStep(kind, name string) error {
	if err := validateStep(name); err != nil {
		return fmt.Errorf("%s name %q %w", kind, name, err)
	}
	return nil
}

// validateStep applies ZooKeeper's rule, which also bars every rune that UTF-16 needs a pair for.
func validateStep(step string) error {
	if step == "" || step == "." || step == ".." {
		return errors.New("is not allowed in a znode path")
	}
	for _, r := range step {
		if r == '/' || r < ' ' || 0x7f <= r && r <= 0x9f || 0xd800 <= r && r <= 0xf8ff || r >= 0xfff0 {
			return fmt.Errorf("contains %q, which a znode's name cannot", r)
		}
	}
	return nil
}

// ValidatePath checks that a path is absolute, and that ZooKeeper would take each step.
func ValidatePath(path string) error {
	steps, absolute := strings.CutPrefix(path, "/")
	if !absolute {
		return fmt.Errorf("znode path %q does not start with /", path)
	}
	if steps == "" {
		return nil
	}
	for step := range strings.SplitSeq(steps, "/") {
		if err := validateStep(step); err != nil {
			return fmt.Errorf("znode path %q: %q %w", path, step, err)
		}
	}
	return nil
}

// Parent drops the last step of a path. The root is its own parent.
func Parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 1)] }

// Child adds a step to a path.
func Child(path, name string) string { return strings.TrimSuffix(path, "/") + "/" + name }

// Within reports whether a path is one of the roots, or below one.
func Within(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, Child(root, "")) })
}

// Decimal spells a broker id or a partition number.
func Decimal(n int32) string { return strconv.Itoa(int(n)) }

// ParseIndex reads a broker id or a partition number. It accepts one spelling of each,
// so that two znodes cannot stand for the same thing.
func ParseIndex(name string) (int32, bool) {
	n, err := strconv.ParseInt(name, 10, 32)
	return int32(n), err == nil && n >= 0 && Decimal(int32(n)) == name
}

// ValidatePartition checks that a partition can be named in a path.
func ValidatePartition(tp kafka.TopicPartition) error {
	if tp.Partition < 0 {
		return fmt.Errorf("topic %q has no partition %d", tp.Topic, tp.Partition)
	}
	return kafka.ValidateTopic(tp.Topic)
}

// TopicPath holds a topic's assignment. Like the three below, it trusts the name.
func TopicPath(topic string) string { return TopicsPath + "/" + topic }

// PartitionsPath is the parent of a topic's partitions.
func PartitionsPath(topic string) string { return TopicPath(topic) + "/partitions" }

// StatePath holds a partition's leader and ISR.
func StatePath(tp kafka.TopicPartition) string {
	return PartitionsPath(tp.Topic) + "/" + Decimal(tp.Partition) + "/state"
}

// EntityPath holds the settings of a topic, a broker or the like.
func EntityPath(kind, name string) string { return ConfigPath + "/" + kind + "/" + name }

// GroupPath gives the znode under which a pre-0.9 group keeps everything.
func GroupPath(group string) (string, error) {
	if err := ValidateName("group", group); err != nil {
		return "", err
	}
	return ConsumersPath + "/" + group, nil
}

// groupPartitionPath gives /consumers/<group>/<branch>/<topic>/<partition>.
func groupPartitionPath(group, branch string, tp kafka.TopicPartition) (string, error) {
	path, err := GroupPath(group)
	if err != nil {
		return "", err
	}
	if err := ValidatePartition(tp); err != nil {
		return "", err
	}
	return path + "/" + branch + "/" + tp.Topic + "/" + Decimal(tp.Partition), nil
}

// MemberPath holds a pre-0.9 consumer's registration.
func MemberPath(group, id string) (string, error) {
	path, err := GroupPath(group)
	if err != nil {
		return "", err
	}
	return path + "/ids/" + id, ValidateName("member", id)
}

// OwnerPath holds the stream that has claimed a partition.
func OwnerPath(group string, tp kafka.TopicPartition) (string, error) {
	return groupPartitionPath(group, "owners", tp)
}

// OffsetPath holds the next offset that a group is to read.
func OffsetPath(group string, tp kafka.TopicPartition) (string, error) {
	return groupPartitionPath(group, "offsets", tp)
}
