package api

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
)

const (
	// firstFetchByID is the first version that names topics by their ids (KIP-516).
	firstFetchByID = 13
	// firstFetchWithReplicaState is the first whose replica id is a tagged field (KIP-903).
	firstFetchWithReplicaState = 15
)

func decodeFetch(d decoder, version int16, view *metadata.View, req *replica.FetchRequest) bool {
	*req = replica.FetchRequest{
		ReplicaID: -1, MaxBytes: maxOldFetchBytes, SessionEpoch: -1, WholeFirstBatch: version >= 3,
		Partitions: req.Partitions[:0], Forgotten: req.Forgotten[:0], ForgottenByID: req.ForgottenByID[:0],
	}
	if version < firstFetchWithReplicaState {
		req.ReplicaID = d.Int32()
	}
	req.MaxWait = min(millis(d.Int32()), maxFetchWait)
	req.MinBytes = d.Int32()
	if version >= 3 {
		req.MaxBytes = min(d.Int32(), maxFetchBytes)
	}
	req.PredatesTransactions = version < firstBatchFetch
	if req.PredatesTransactions || d.Int8() != 0 {
		req.Isolation = commitlog.ReadCommitted
	}
	if version >= 7 {
		req.SessionID, req.SessionEpoch = d.Int32(), d.Int32()
	}
	for topics := d.count(); topics > 0 && d.Ok(); topics-- {
		topic, id := decodeFetchTopic(&d, version, view)
		for partitions := d.count(); partitions > 0 && d.Ok(); partitions-- {
			req.Partitions = append(req.Partitions, replica.FetchPartition{TopicPartition: kafka.TopicPartition{Topic: topic}, TopicID: id})
			decodeFetchPartition(&d, version, &req.Partitions[len(req.Partitions)-1])
		}
		d.endStruct()
	}
	if version >= 7 {
		decodeForgotten(&d, version, view, req)
	}
	if version >= 11 {
		d.text() // The client's rack: only leaders are read from.
	}
	if version >= firstFetchWithReplicaState {
		decodeReplicaState(&d, req)
	} else {
		d.endStruct()
	}
	return d.Ok()
}

// decodeFetchTopic reads a name or an id, and leaves the other zero.
func decodeFetchTopic(d *decoder, version int16, view *metadata.View) (name string, id kafka.ID) {
	if version >= firstFetchByID {
		return "", d.Uuid()
	}
	return view.Intern(d.name()), id
}

func decodeFetchPartition(d *decoder, version int16, p *replica.FetchPartition) {
	p.LeaderEpoch, p.LastFetchedEpoch, p.LogStart = replica.AnyEpoch, -1, -1
	p.Partition = d.Int32()
	if version >= 9 {
		p.LeaderEpoch = d.Int32()
	}
	p.Offset = d.Int64()
	if version >= 12 {
		p.LastFetchedEpoch = d.Int32()
	}
	if version >= 5 {
		p.LogStart = d.Int64()
	}
	p.MaxBytes = d.Int32()
	d.endStructWith(func(tag uint32, value int64) {
		switch tag {
		case control.TagLastChecksum:
			p.LastChecksum.CRC, p.LastChecksum.Known = uint32(value), true
		case control.TagTopicMark:
			p.TopicMark = value
		}
	})
}

func decodeForgotten(d *decoder, version int16, view *metadata.View, req *replica.FetchRequest) {
	for topics := d.count(); topics > 0 && d.Ok(); topics-- {
		topic, id := decodeFetchTopic(d, version, view)
		for partitions := d.count(); partitions > 0 && d.Ok(); partitions-- {
			if version >= firstFetchByID {
				req.ForgottenByID = append(req.ForgottenByID, replica.PartitionByID{TopicID: id, Partition: d.Int32()})
			} else {
				req.Forgotten = append(req.Forgotten, kafka.TopicPartition{Topic: topic, Partition: d.Int32()})
			}
		}
		d.endStruct()
	}
}

// decodeReplicaState reads the request's own tagged fields.
func decodeReplicaState(d *decoder, req *replica.FetchRequest) {
	const replicaStateTag = 1
	for count := d.Uvarint(); count > 0 && d.Ok(); count-- {
		tag := d.Uvarint()
		field := kbin.Reader{Src: d.Span(int(d.Uvarint()))}
		if id := field.Int32(); tag == replicaStateTag && field.Ok() {
			req.ReplicaID = id
		}
	}
}
