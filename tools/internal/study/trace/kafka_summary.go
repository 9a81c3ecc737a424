package trace

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

const nothingNew = "no records"

// parts has a few words on each partition of a message.
type parts []string

func (p *parts) add(topic string, partition int32, format string, args ...any) {
	*p = append(*p, kafka.TopicPartition{Topic: clip(topic), Partition: partition}.String()+fmt.Sprintf(format, args...))
}

// summarize says in a few words what a request asks for.
func (e *Exchange) summarize(request kmsg.Request) string {
	var p parts
	switch r := request.(type) {
	case *kmsg.ProduceRequest:
		return e.summarizeProduce(r)
	case *kmsg.FetchRequest:
		for _, t := range r.Topics {
			for _, part := range t.Partitions {
				p.add(t.Topic, part.Partition, " from %d", part.FetchOffset)
			}
		}
		if len(p) == 0 && r.SessionEpoch > 0 {
			return "as before"
		}
	case *kmsg.OffsetCommitRequest:
		for _, t := range r.Topics {
			for _, part := range t.Partitions {
				p.add(t.Topic, part.Partition, " at %d", part.Offset)
			}
		}
	case *kmsg.LeaderAndISRRequest:
		for _, t := range r.TopicStates {
			for _, state := range t.PartitionStates {
				p.add(t.Topic, state.Partition, ": leader %d, ISR %v", state.Leader, state.ISR[:min(len(state.ISR), maxTopics)])
			}
		}
	}
	switch {
	case len(p) > 0:
		return brief(p)
	case e.Group != "":
		return e.Group
	}
	return brief(e.Topics)
}

func (e *Exchange) summarizeProduce(r *kmsg.ProduceRequest) string {
	var p parts
	for _, t := range r.Topics {
		for _, part := range t.Partitions {
			p.add(t.Topic, part.Partition, "")
			e.Records += countRecords(part.Records)
		}
	}
	acks := fmt.Sprint(r.Acks)
	if r.Acks == -1 {
		acks = "all"
	}
	return fmt.Sprintf("%s: %s, acks=%s", brief(p), narrate.Count(e.Records, "record"), acks)
}

// countRecords reads only the headers of batches, up to the first that is damaged.
func countRecords(data []byte) (count int) {
	for batch, err := range record.Batches(data) {
		if err == nil {
			count += int(max(0, batch.Count()))
		}
	}
	return count
}

// summarizeAnswer says in a few words what a response tells, if that is more than success.
func (e *Exchange) summarizeAnswer(response kmsg.Response) string {
	var p parts
	switch r := response.(type) {
	case *kmsg.ProduceResponse:
		for _, t := range r.Topics {
			for _, part := range t.Partitions {
				p.add(t.Topic, part.Partition, " at %d", part.BaseOffset)
			}
		}
	case *kmsg.FetchResponse:
		return e.summarizeFetched(r)
	case *kmsg.ListOffsetsResponse:
		for _, t := range r.Topics {
			for _, part := range t.Partitions {
				if len(part.OldStyleOffsets) > 0 {
					part.Offset = part.OldStyleOffsets[0]
				}
				p.add(t.Topic, part.Partition, " at %d", part.Offset)
			}
		}
	case *kmsg.MetadataResponse:
		return narrate.Count(len(r.Brokers), "broker") + ", " + narrate.Count(len(r.Topics), "topic")
	case *kmsg.FindCoordinatorResponse:
		if len(r.Coordinators) > 0 {
			return BrokerName(r.Coordinators[0].NodeID)
		}
		return BrokerName(r.NodeID)
	case *kmsg.JoinGroupResponse:
		if len(r.Members) > 0 {
			return fmt.Sprintf("generation %d; you lead %s", r.Generation, narrate.Count(len(r.Members), "member"))
		}
		return fmt.Sprintf("generation %d", r.Generation)
	case *kmsg.SyncGroupResponse:
		return e.summarizeAssignment(r.MemberAssignment)
	}
	return brief(p)
}

func (e *Exchange) summarizeFetched(r *kmsg.FetchResponse) string {
	var p parts
	for _, t := range r.Topics {
		for _, part := range t.Partitions {
			if len(part.RecordBatches) > 0 {
				count := countRecords(part.RecordBatches)
				e.Records += count
				p.add(t.Topic, part.Partition, ": %s, high watermark %d", narrate.Count(count, "record"), part.HighWatermark)
			}
		}
	}
	if len(p) == 0 {
		return nothingNew
	}
	return brief(p)
}

// summarizeAssignment says nothing of bytes that are not a consumer's assignment.
func (e *Exchange) summarizeAssignment(data []byte) string {
	var assignment kmsg.ConsumerMemberAssignment
	if assignment.ReadFrom(data) != nil {
		return ""
	}
	var p parts
	for _, t := range assignment.Topics {
		if kafka.ValidateTopic(t.Topic) != nil {
			return ""
		}
		e.addTopic(t.Topic)
		for _, partition := range t.Partitions {
			p.add(t.Topic, partition, "")
		}
	}
	return cmp.Or(brief(p), "no partitions")
}
