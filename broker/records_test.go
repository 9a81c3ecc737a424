package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestEveryFetchVersionReadsEveryProduceVersion(t *testing.T) {
	r := dialRaw(t, startLone(t, values{"num.partitions": "2"}).Addr()).create("t")
	var want []string
	for _, version := range r.versionsOf(kmsg.Produce) {
		contents := []string{fmt.Sprint("v", version), strings.Repeat("long", 1000)}
		if offset := r.produce("t", version, contents...); offset != int64(len(want)) {
			t.Fatalf("Produce v%d got offset %d, want %d", version, offset, len(want))
		}
		want = append(want, contents...)
	}
	for _, version := range r.versionsOf(kmsg.Fetch) {
		request := fetchRequest("t", 3, 0, 1<<20)
		request.Topics = append(request.Topics, fetchRequest("missing", 1, 0, 100).Topics...)
		response := ask[*kmsg.FetchResponse](r, request, version)
		full, empty := response.Topics[0].Partitions[0], response.Topics[0].Partitions[1]
		if got := contentsOf(t, full.RecordBatches); !slices.Equal(got, want) || full.HighWatermark != int64(len(want)) {
			t.Fatalf("v%d: got %.10q up to %d, want %.10q", version, got, full.HighWatermark, want)
		}
		if magic := full.RecordBatches[16]; magic != byte(min(version/2, 2)) {
			t.Errorf("v%d was sent magic %d", version, magic)
		}
		if empty.ErrorCode != 0 || empty.RecordBatches == nil || len(empty.RecordBatches) > 0 {
			t.Errorf("v%d: an empty partition is %+v, want records of length 0", version, empty)
		}
		expectCode(t, "no such partition", response.Topics[0].Partitions[2].ErrorCode, kerr.UnknownTopicOrPartition)
		unknown := kerr.UnknownTopicOrPartition
		if version >= 13 {
			unknown = kerr.UnknownTopicID
		}
		expectCode(t, "no such topic", response.Topics[1].Partitions[0].ErrorCode, unknown)
		expectCode(t, "past the end", r.fetch(fetchRequest("t", 1, 999, 100), version).ErrorCode, kerr.OffsetOutOfRange)

		// From v3 the first batch comes whole, however low the limit; before, it is cut.
		tight := r.fetch(fetchRequest("t", 1, 1, 20), version).RecordBatches
		if got := contentsOf(t, tight); version < 3 && len(tight) != 20 || version >= 3 && !slices.Contains(got, want[1]) {
			t.Errorf("v%d with a limit of 20 bytes got %d bytes, %.10q", version, len(tight), got)
		}
	}
}

func TestProduceRefusals(t *testing.T) {
	r := dialRaw(t, startLone(t, values{"message.max.bytes": "2000"}).Addr()).create("t")
	for _, version := range r.versionsOf(kmsg.Produce) {
		good, damaged := recordsFor(version, "x"), recordsFor(version, "xyz")
		damaged[len(damaged)-2] ^= 1
		cases := map[*kerr.Error]*kmsg.ProduceRequest{
			kerr.CorruptMessage:          produceRequest("t", 0, 1, damaged),
			kerr.UnknownTopicOrPartition: produceRequest("t", 1, 1, good),
			kerr.MessageTooLarge:         produceRequest("t", 0, 1, recordsFor(version, strings.Repeat("x", 3000))),
			kerr.InvalidTopicException:   produceRequest("__consumer_offsets", 0, 1, good),
			kerr.InvalidRequiredAcks:     produceRequest("t", 0, 2, good),
		}
		if version >= 3 {
			cases[kerr.TransactionalIDAuthorizationFailed] = transactor{topic: "t"}.write(0) // It names no id.
		}
		for want, request := range cases {
			answer := r.tryProduce(request, version)
			expectCode(t, fmt.Sprint("v", version), answer.ErrorCode, want)
			if answer.BaseOffset != -1 || version >= 8 && answer.ErrorMessage == nil {
				t.Errorf("v%d, %s: got %+v, want no offset and a message", version, want.Message, answer)
			}
		}
	}
	if end := r.listOffsets("t", -1, 1).Offset; end != 0 {
		t.Errorf("%d refused records were appended", end)
	}
}

func TestAcksNoneIsNotAnsweredAndFailsByHangingUp(t *testing.T) {
	r := dialRaw(t, startLone(t, nil).Addr()).create("t")
	r.send(produceRequest("t", 0, 0, recordsFor(3, "a")), 3)
	r.read++
	if offset := r.produce("t", 3, "b"); offset != 1 {
		t.Errorf("the next record got offset %d, want 1", offset)
	}
	r.send(produceRequest("missing", 0, 0, recordsFor(3, "a")), 3)
	r.expectHangUp()
}

func TestWhatSaramaLeavesOutOfABatchIsFilledIn(t *testing.T) {
	b := startLone(t, nil)
	dialRaw(t, b.Addr()).create("t")
	testenv.Must(t, b.abort())
	b, err := tryStart(t, b.settings) // The restart begins a new leader epoch.
	testenv.Must(t, err)
	r := dialRaw(t, b.Addr()).create("t")
	epoch := ask[*kmsg.MetadataResponse](r, metadataRequest("t"), 7).Topics[0].Partitions[0].LeaderEpoch
	sloppy := batchOf(func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch, b.MaxTimestamp = 0, -1 }, "a", "b")
	expectCode(t, "produce", r.tryProduce(produceRequest("t", 0, 1, sloppy), 3).ErrorCode, nil)
	want := batchOf(func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = epoch }, "a", "b")
	if got := r.fetch(fetchRequest("t", 1, 0, 1000), 4).RecordBatches; epoch == 0 || !slices.Equal(got, want) {
		t.Errorf("in epoch %d, stored\n%x, want\n%x", epoch, got, want)
	}
}

func TestIdempotentProducers(t *testing.T) {
	cluster := testcluster.Start(t, 2, nil)
	cluster.CreateTopic("t", 1, 2, nil)
	seen := map[int64]bool{}
	var id int64
	for _, addr := range cluster.Bootstrap() {
		r := dialRaw(t, addr)
		for _, version := range r.versionsOf(kmsg.InitProducerID) {
			request := kmsg.NewPtrInitProducerIDRequest()
			answer := ask[*kmsg.InitProducerIDResponse](r, request, version)
			if id = answer.ProducerID; answer.ErrorCode != 0 || id < 0 || seen[id] {
				t.Fatalf("v%d: got %+v after %v", version, answer, seen)
			}
			seen[id] = true
		}
	}
	r := dialRaw(t, cluster.Addr(cluster.Leader("t", 0)))
	send := func(sequence int32) kmsg.ProduceResponseTopicPartition {
		batch := batchOf(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = id, 0, sequence }, "x")
		return r.tryProduce(produceRequest("t", 0, -1, batch), 9)
	}
	for _, step := range []struct {
		sequence int32
		offset   int64
	}{{7, 0}, {8, 1}, {7, 0}} { // An unknown producer may start anywhere, and a repeat gets its first offset.
		if answer := send(step.sequence); answer.ErrorCode != 0 || answer.BaseOffset != step.offset {
			t.Errorf("sequence %d: got %+v, want offset %d", step.sequence, answer, step.offset)
		}
	}
	expectCode(t, "a gap", send(20).ErrorCode, kerr.OutOfOrderSequenceNumber)
}

func TestPipelinedProducesAreReplicatedAndAnsweredInOrder(t *testing.T) {
	const requests = 300
	cluster := testcluster.Start(t, 3, nil)
	cluster.CreateTopic("t", 1, 3, nil)
	leader := cluster.Leader("t", 0)
	r := dialRaw(t, cluster.Addr(leader))
	for i := range requests {
		r.send(produceRequest("t", 0, []int16{-1, 1, -1}[(i+1)%3], recordsFor(9, fmt.Sprint(i))), 9)
	}
	r.send(listOffsetsRequest("t", -1), 1)
	for i := range int64(requests) {
		response := &kmsg.ProduceResponse{Version: 9}
		if r.receive(response); response.Topics[0].Partitions[0].BaseOffset != i {
			t.Fatalf("response %d is %+v", i, response.Topics[0].Partitions[0])
		}
	}
	end := &kmsg.ListOffsetsResponse{Version: 1}
	if r.receive(end); end.Topics[0].Partitions[0].Offset != requests {
		t.Errorf("a request behind them saw the high watermark at %d, want %d", end.Topics[0].Partitions[0].Offset, requests)
	}
	follower := dialRaw(t, cluster.Addr(leader%3+1))
	expectCode(t, "produce to a follower", follower.tryProduce(produceRequest("t", 0, 1, recordsFor(9, "x")), 9).ErrorCode, kerr.NotLeaderForPartition)
	expectCode(t, "fetch from a follower", follower.fetch(fetchRequest("t", 1, 0, 100), 11).ErrorCode, kerr.NotLeaderForPartition)
	debugging := listOffsetsRequest("t", -1)
	debugging.ReplicaID = -2
	if got := ask[*kmsg.ListOffsetsResponse](follower, debugging, 1).Topics[0].Partitions[0]; got.Offset != requests {
		t.Errorf("the follower's log ends at %+v, want %d", got, requests)
	}
}

func TestAProduceToManyPartitionsWaitsForThemAll(t *testing.T) {
	t.Parallel()
	const partitions = 140 // More than are pipelined.
	cluster := testcluster.Start(t, 2, nil)
	cluster.CreateTopic("t", partitions, 2, nil)
	request := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{Topic: "t"}}}
	for partition := range int32(partitions) {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: recordsFor(9, "x")})
	}
	r := dialRaw(t, cluster.Addr(1))
	answers := ask[*kmsg.ProduceResponse](r, request, 9).Topics[0].Partitions
	fetched := ask[*kmsg.FetchResponse](r, fetchRequest("t", partitions, 0, 100), 11).Topics[0].Partitions
	committed := 0
	for i, answer := range answers {
		if answer.ErrorCode == 0 && fetched[i].HighWatermark == 1 {
			committed++
		}
	}
	if committed != partitions/2 {
		t.Errorf("%d partitions were committed, want the %d that the broker leads", committed, partitions/2)
	}
}

func TestAFetchAtTheEndWaits(t *testing.T) {
	addr := startLone(t, nil).Addr()
	producer, consumer := dialRaw(t, addr).create("t"), dialRaw(t, addr)
	for offset, version := range []int16{0, 3, 12} {
		request := fetchRequest("t", 1, int64(offset), 1000)
		request.MinBytes, request.MaxWaitMillis = 1, 10
		if got := consumer.fetch(request, version); got.ErrorCode != 0 || got.RecordBatches == nil || len(got.RecordBatches) > 0 {
			t.Errorf("v%d: after its wait got %+v, want records of length 0", version, got)
		}
		request.MaxWaitMillis = 1 << 30
		consumer.send(request, version)
		producer.produce("t", 9, "awaited")
		response := &kmsg.FetchResponse{Version: version}
		consumer.receive(response)
		if got := contentsOf(t, response.Topics[0].Partitions[0].RecordBatches); !slices.Equal(got, []string{"awaited"}) {
			t.Errorf("v%d: got %q", version, got)
		}
	}
}

func TestAFetchSessionNamesOnlyWhatChanged(t *testing.T) {
	r := dialRaw(t, startLone(t, values{"num.partitions": "5"}).Addr()).create("t")
	opening := fetchRequest("t", 5, 0, 1000)
	opening.SessionEpoch = 0
	session := ask[*kmsg.FetchResponse](r, opening, 12).SessionID
	next := func(epoch int32, forgotten ...int32) *kmsg.FetchResponse {
		request := fetchRequest("t", 0, 0, 0)
		request.Topics, request.SessionID, request.SessionEpoch = nil, session, epoch
		request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: forgotten}}
		return ask[*kmsg.FetchResponse](r, request, 12)
	}
	if quiet := next(1); session == 0 || quiet.ErrorCode != 0 || len(quiet.Topics) > 0 {
		t.Fatalf("session %d with no news gave %+v", session, quiet)
	}
	for _, partition := range []int32{2, 3} {
		expectCode(t, "produce", r.tryProduce(produceRequest("t", partition, 1, recordsFor(9, "x")), 9).ErrorCode, nil)
	}
	if news := next(2, 2).Topics; len(news) != 1 || len(news[0].Partitions) != 1 || news[0].Partitions[0].Partition != 3 {
		t.Errorf("got %+v, want only partition 3", news)
	}
	expectCode(t, "a wrong epoch", next(9).ErrorCode, kerr.InvalidFetchSessionEpoch)
}

func TestOldClientsGetBoundedResponsesAndEveryPartitionHasItsTurn(t *testing.T) {
	const partitions = 8
	r := dialRaw(t, startLone(t, values{"num.partitions": fmt.Sprint(partitions)}).Addr()).create("t")
	content := strings.Repeat("x", 900_000)
	for partition := range int32(partitions) {
		expectCode(t, "produce", r.tryProduce(produceRequest("t", partition, 1, recordsFor(9, content)), 9).ErrorCode, nil)
	}
	served := map[int32]bool{}
	for range partitions {
		total := 0
		for _, p := range ask[*kmsg.FetchResponse](r, fetchRequest("t", partitions, 0, 1<<20), 0).Topics[0].Partitions {
			if total += len(p.RecordBatches); len(p.RecordBatches) > 0 {
				served[p.Partition] = true
				if got := contentsOf(t, p.RecordBatches); len(got) != 1 || got[0] != content {
					t.Fatalf("partition %d was cut at %d bytes, below the client's limit", p.Partition, len(p.RecordBatches))
				}
			}
		}
		if total > 5<<20 {
			t.Fatalf("%d bytes were converted for one response", total)
		}
	}
	if len(served) != partitions {
		t.Errorf("only partitions %v were served", served)
	}
}

func TestTopicSettingsThatShutOutOldClients(t *testing.T) {
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("zstd", 1, 1, values{"compression.type": "zstd"})
	cluster.CreateTopic("modern", 1, 1, values{"message.downconversion.enable": "false"})
	r := dialRaw(t, cluster.Addr(1))
	r.produce("zstd", 9, "x")
	r.produce("modern", 9, "x")
	expectCode(t, "zstd at v9", r.fetch(fetchRequest("zstd", 1, 0, 1000), 9).ErrorCode, kerr.UnsupportedCompressionType)
	expectCode(t, "zstd at v10", r.fetch(fetchRequest("zstd", 1, 0, 1000), 10).ErrorCode, nil)
	expectCode(t, "no conversion at v3", r.fetch(fetchRequest("modern", 1, 0, 1000), 3).ErrorCode, kerr.UnsupportedVersion)
	expectCode(t, "no conversion at v4", r.fetch(fetchRequest("modern", 1, 0, 1000), 4).ErrorCode, nil)
}

func TestOffsetsAndEpochs(t *testing.T) {
	r := dialRaw(t, startLone(t, nil).Addr()).create("t")
	r.produce("t", 9, "a", "b", "c")
	if got := r.listOffsets("t", -1, 0).OldStyleOffsets; !slices.Equal(got, []int64{3, 0}) {
		t.Errorf("v0 lists %v, want the end and the segment's start", got)
	}
	for _, version := range r.versionsOf(kmsg.ListOffsets)[1:] {
		for timestamp, want := range map[int64]int64{-2: 0, -1: 3, stamp + 1: 1, stamp + 99: -1} {
			if got := r.listOffsets("t", timestamp, version); got.ErrorCode != 0 || got.Offset != want {
				t.Errorf("v%d at %d: got %+v, want %d", version, timestamp, got, want)
			}
		}
		expectCode(t, "no such topic", r.listOffsets("missing", -1, version).ErrorCode, kerr.UnknownTopicOrPartition)
	}
	twice := listOffsetsRequest("t", stamp)
	twice.Topics = append(twice.Topics, twice.Topics...)
	expectCode(t, "a repeated partition", ask[*kmsg.ListOffsetsResponse](r, twice, 1).Topics[1].Partitions[0].ErrorCode, kerr.InvalidRequest)
	if got := r.listOffsets("t", -3, 7); got.Offset != 2 || got.Timestamp != stamp+2 {
		t.Errorf("the latest timestamp is at %+v, want offset 2", got)
	}
	for _, version := range r.versionsOf(kmsg.OffsetForLeaderEpoch) {
		request := &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}, {CurrentLeaderEpoch: 5}}},
		}}
		answers := ask[*kmsg.OffsetForLeaderEpochResponse](r, request, version).Topics[0].Partitions
		if answers[0].ErrorCode != 0 || answers[0].EndOffset != 3 {
			t.Errorf("v%d: epoch 0 ends at %+v, want 3", version, answers[0])
		}
		if version >= 2 {
			expectCode(t, "an epoch to come", answers[1].ErrorCode, kerr.UnknownLeaderEpoch)
		}
	}
	diverged := fetchRequest("t", 1, 10, 1000)
	diverged.Topics[0].Partitions[0].LastFetchedEpoch = 0
	if got := r.fetch(diverged, 12).DivergingEpoch; got.Epoch != 0 || got.EndOffset != 3 {
		t.Errorf("a reader past the end of its epoch was told %+v, want epoch 0 ending at 3", got)
	}
}

func TestDeleteRecords(t *testing.T) {
	cluster := testcluster.Start(t, 2, nil)
	cluster.CreateTopic("t", 1, 2, nil)
	cluster.CreateTopic("compacted", 1, 2, values{"cleanup.policy": "compact"})
	deleteBefore := func(topic string, offset int64, version int16) kmsg.DeleteRecordsResponseTopicPartition {
		request := &kmsg.DeleteRecordsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
		}}
		return ask[*kmsg.DeleteRecordsResponse](dialRaw(t, cluster.Addr(cluster.Leader(topic, 0))), request, version).Topics[0].Partitions[0]
	}
	r := dialRaw(t, cluster.Addr(cluster.Leader("t", 0)))
	r.produce("t", 9, "a", "b", "c", "d")
	for _, version := range r.versionsOf(kmsg.DeleteRecords) {
		start := int64(version) + 1
		if got := deleteBefore("t", start, version); got.ErrorCode != 0 || got.LowWatermark != start || r.listOffsets("t", -2, 1).Offset != start {
			t.Errorf("v%d: got %+v, want the log to start at %d", version, got, start)
		}
	}
	expectCode(t, "a deleted record", r.fetch(fetchRequest("t", 1, 0, 100), 11).ErrorCode, kerr.OffsetOutOfRange)
	expectCode(t, "past the end", deleteBefore("t", 99, 2).ErrorCode, kerr.OffsetOutOfRange)
	expectCode(t, "a compacted topic", deleteBefore("compacted", 0, 2).ErrorCode, kerr.PolicyViolation)
}
