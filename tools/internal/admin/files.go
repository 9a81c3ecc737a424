package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/gregor/gregor/internal/base/textfile"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
)

// PlanFile is the JSON that Kafka's reassignment, election and deletion tools read and write.
type PlanFile struct {
	Version    int         `json:"version"`
	Topics     []planEntry `json:"topics,omitempty"`
	Partitions []planEntry `json:"partitions"`
}

type planEntry struct {
	Topic     string  `json:"topic"`
	Partition *int32  `json:"partition"`
	Replicas  []int32 `json:"replicas"`
	Offset    *int64  `json:"offset,omitempty"`
}

// NewPlanFile gives an assignment the form of --reassignment-json-file.
func NewPlanFile(assignment Assignment) PlanFile {
	file := PlanFile{Version: 1}
	for _, tp := range kafka.Sorted(assignment) {
		file.Partitions = append(file.Partitions, planEntry{Topic: tp.Topic, Partition: &tp.Partition, Replicas: assignment[tp]})
	}
	return file
}

// ReadTopics reads {"topics":[{"topic":"haha"}]}.
func ReadTopics(path string) ([]string, error) { return readPlan(path, PlanFile.topics) }

// ReadPartitions reads {"partitions":[{"topic":"haha","partition":0}]}.
func ReadPartitions(path string) ([]kafka.TopicPartition, error) {
	return readPlan(path, PlanFile.partitions)
}

// ReadAssignment reads {"partitions":[{"topic":"haha","partition":0,"replicas":[1,2]}]}.
func ReadAssignment(path string) (Assignment, error) { return readPlan(path, PlanFile.assignment) }

// ReadOffsets reads {"partitions":[{"topic":"haha","partition":0,"offset":40}]}.
func ReadOffsets(path string) (map[kafka.TopicPartition]int64, error) {
	return readPlan(path, PlanFile.offsets)
}

func readPlan[T any](path string, extract func(PlanFile) (T, error)) (T, error) {
	var none T
	text, err := textfile.Read(path)
	if err != nil {
		return none, err
	}
	var file PlanFile
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return none, fmt.Errorf("%s line %d: %w", path, 1+strings.Count(text[:syntax.Offset], "\n"), err)
		}
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return none, fmt.Errorf(`%s line %d: %s cannot be a JSON %s; want the form {"topic":"NAME","partition":0,"replicas":[1,2]}`,
				path, 1+strings.Count(text[:mistyped.Offset], "\n"), cmp.Or(mistyped.Field, "the file"), mistyped.Value)
		}
		return none, fmt.Errorf("%s: %w", path, err)
	}
	value, err := extract(file)
	if err != nil {
		return none, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

func (f PlanFile) topics() ([]string, error) {
	if len(f.Topics) == 0 {
		return nil, errors.New(`it lists no topics; want {"topics":[{"topic":"NAME"}]}`)
	}
	var named []kafka.TopicPartition
	for _, entry := range f.Topics {
		if err := kafka.ValidateTopic(entry.Topic); err != nil {
			return nil, err
		}
		named = append(named, kafka.TopicPartition{Topic: entry.Topic})
	}
	return topicsOf(named), nil
}

func (f PlanFile) partitions() ([]kafka.TopicPartition, error) {
	if len(f.Partitions) == 0 {
		return nil, errors.New(`it lists no partitions; want {"partitions":[{"topic":"NAME","partition":0}]}`)
	}
	var partitions []kafka.TopicPartition
	seen := map[kafka.TopicPartition]bool{}
	for i, entry := range f.Partitions {
		if err := kafka.ValidateTopic(entry.Topic); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		if entry.Partition == nil {
			return nil, fmt.Errorf(`entry %d has no "partition"`, i+1)
		}
		tp := kafka.TopicPartition{Topic: entry.Topic, Partition: *entry.Partition}
		if seen[tp] {
			return nil, fmt.Errorf("%s is listed twice", tp)
		}
		seen[tp], partitions = true, append(partitions, tp)
	}
	return partitions, nil
}

func (f PlanFile) assignment() (Assignment, error) {
	partitions, err := f.partitions()
	if err != nil {
		return nil, err
	}
	assignment := make(Assignment, len(partitions))
	for i, tp := range partitions {
		if err := topics.CheckReplicas(tp, f.Partitions[i].Replicas); err != nil {
			return nil, err
		}
		assignment[tp] = f.Partitions[i].Replicas
	}
	return assignment, nil
}

func (f PlanFile) offsets() (map[kafka.TopicPartition]int64, error) {
	partitions, err := f.partitions()
	if err != nil {
		return nil, err
	}
	offsets := make(map[kafka.TopicPartition]int64, len(partitions))
	for i, tp := range partitions {
		offset := f.Partitions[i].Offset
		if offset == nil || *offset < -1 {
			return nil, fmt.Errorf(`%s needs an "offset" from 0, or -1 for the end of the log`, tp)
		}
		offsets[tp] = *offset
	}
	return offsets, nil
}
