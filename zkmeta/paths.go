package zkmeta

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

const (
	brokerIDsPath       = "/brokers/ids"
	brokerSequencePath  = "/brokers/seqid"
	topicsPath          = "/brokers/topics"
	controllerPath      = "/controller"
	controllerEpochPath = "/controller_epoch"
	clusterIDPath       = "/cluster/id"
	configPath          = "/config"
	configChangesPath   = "/config/changes"
	brokerConfigsPath   = "/config/brokers"
	userConfigsPath     = "/config/users"
	clientConfigsPath   = "/config/clients"
	deleteTopicsPath    = "/admin/delete_topics"
	deletedTopicsPath   = "/admin/gregor_deleted_topics"
	questionsPath       = "/admin/gregor_orders"
	reassignPath        = "/admin/reassign_partitions"
	electionPath        = "/admin/preferred_replica_election"
	isrChangesPath      = "/isr_change_notification"
	logDirEventsPath    = "/log_dir_event_notification"
	producerIDBlockPath = "/latest_producer_id_block"
	consumersPath       = "/consumers"

	maxNameBytes = 1024
)

// ValidateName checks that a name is exactly one step of a znode path. The kind, such as
// "group", is for the error message.
func ValidateName(kind, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%s name is empty", kind)
	case len(name) > maxNameBytes:
		return fmt.Errorf("%s name is %d bytes long; the limit is %d", kind, len(name), maxNameBytes)
	}
	return checkStep(kind, name)
}

func checkStep(kind, name string) error {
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

func validatePath(path string) error {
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

func (c *Conn) absolute(path string) string {
	if path == "/" && c.chroot != "" {
		return c.chroot
	}
	return c.chroot + path
}

func (c *Conn) relative(path string) string {
	if path == c.chroot {
		return "/"
	}
	return strings.TrimPrefix(path, c.chroot)
}

// lineage lists /a, /a/b and /a/b/c for /a/b/c.
func lineage(path string) []string {
	var paths []string
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			paths = append(paths, path[:i])
		}
	}
	return append(paths, path)
}

func parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 1)] }

func child(path, name string) string { return strings.TrimSuffix(path, "/") + "/" + name }

func decimal(n int32) string { return strconv.Itoa(int(n)) }

// parseIndex reads a broker id or a partition number. It accepts one spelling of each,
// so that two znodes cannot stand for the same thing.
func parseIndex(name string) (int32, bool) {
	n, err := strconv.ParseInt(name, 10, 32)
	return int32(n), err == nil && n >= 0 && decimal(int32(n)) == name
}

func validatePartition(tp TopicPartition) error {
	if tp.Partition < 0 {
		return fmt.Errorf("topic %q has no partition %d", tp.Topic, tp.Partition)
	}
	return kafka.ValidateTopic(tp.Topic)
}

func topicPath(topic string) string      { return topicsPath + "/" + topic }
func partitionsPath(topic string) string { return topicPath(topic) + "/partitions" }
func statePath(tp TopicPartition) string {
	return partitionsPath(tp.Topic) + "/" + decimal(tp.Partition) + "/state"
}

// GroupPath gives the znode under which a pre-0.9 group keeps everything.
func GroupPath(group string) (string, error) {
	if err := ValidateName("group", group); err != nil {
		return "", err
	}
	return consumersPath + "/" + group, nil
}

// groupPartitionPath gives /consumers/<group>/<branch>/<topic>/<partition>.
func groupPartitionPath(group, branch string, tp TopicPartition) (string, error) {
	path, err := GroupPath(group)
	if err != nil {
		return "", err
	}
	if err := validatePartition(tp); err != nil {
		return "", err
	}
	return path + "/" + branch + "/" + tp.Topic + "/" + decimal(tp.Partition), nil
}
