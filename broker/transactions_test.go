package broker_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/test/testenv"
)

// transactor is a producer's requests, by hand. It writes to partition 0 of a topic, which names its group too.
type transactor struct {
	*raw
	id, topic string
	producer  int64
	epoch     int16
}

// settled is the first error of an answer, once that is not one which asks for patience.
func (r *raw) settled(request kmsg.Request, version int16) (response kmsg.Response, code int16) {
	r.t.Helper()
	passing := []error{kerr.ConcurrentTransactions, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator}
	testenv.Eventually(r.t, kmsg.NameForKey(request.Key()), func() error {
		response = ask[kmsg.Response](r, request, version)
		code = append(errorCodes(response), 0)[0]
		if err := kerr.ErrorForCode(code); slices.Contains(passing, err) {
			return err
		}
		return nil
	})
	return response, code
}

func (r *raw) expectAnswer(what string, request kmsg.Request, version int16, want error) kmsg.Response {
	r.t.Helper()
	response, code := r.settled(request, version)
	expectCode(r.t, fmt.Sprintf("%s v%d, %s", kmsg.NameForKey(request.Key()), version, what), code, want)
	return response
}

func (r *raw) newTransactor(id, topic string) transactor {
	r.t.Helper()
	r.expectAnswer("of a transaction", &kmsg.FindCoordinatorRequest{CoordinatorKey: id, CoordinatorType: 1}, 1, nil)
	r.expectAnswer("of a group", &kmsg.FindCoordinatorRequest{CoordinatorKey: topic}, 1, nil)
	return transactor{raw: r, id: id, topic: topic, producer: -1, epoch: -1}.bumped()
}

func (p transactor) init() *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: &p.id, TransactionTimeoutMillis: 60_000, ProducerID: p.producer, ProducerEpoch: p.epoch}
}

func (p transactor) bumped() transactor {
	p.t.Helper()
	answer := p.expectAnswer("for a new epoch", p.init(), 4, nil).(*kmsg.InitProducerIDResponse)
	p.producer, p.epoch = answer.ProducerID, answer.ProducerEpoch
	return p
}

func (p transactor) add(partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.topic, Partitions: partitions}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, VerifyOnly: true,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: p.topic, Partitions: partitions}},
		}},
	}
}

func (p transactor) write(sequence int32) *kmsg.ProduceRequest {
	const transactionalBit = 0x10
	request := produceRequest(p.topic, 0, -1, batchOf(func(b *kmsg.RecordBatch) {
		b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = transactionalBit, p.producer, p.epoch, sequence
	}, "x"))
	request.TransactionID = &p.id
	return request
}

func (p transactor) addOffsets() *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Group: p.topic}
}

func (p transactor) sendOffset(offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Group: p.topic, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: p.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}}},
	}
}

func (p transactor) end(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Commit: commit}
}

func (p transactor) stableOffset() *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Group: p.topic, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: p.topic, Partitions: []int32{0}}}}
}

// begin opens a transaction with a record and an offset.
func (p transactor) begin(sequence int32, offset int64) {
	p.t.Helper()
	for _, request := range []kmsg.Request{p.add(0), p.write(sequence), p.addOffsets(), p.sendOffset(offset)} {
		p.expectAnswer("in its turn", request, 3, nil)
	}
}

// awaitEnd waits for the markers, and wants the group's offset and the last stable offset that they leave.
func (p transactor) awaitEnd(offset, lastStable int64) {
	p.t.Helper()
	testenv.Eventually(p.t, "the markers", func() error {
		latest := listOffsetsRequest(p.topic, -1)
		latest.IsolationLevel = 1
		stable := ask[*kmsg.ListOffsetsResponse](p.raw, latest, 5).Topics[0].Partitions[0].Offset
		fetched := ask[*kmsg.OffsetFetchResponse](p.raw, p.stableOffset(), 7)
		if len(errorCodes(fetched)) > 0 || fetched.Topics[0].Partitions[0].Offset != offset || stable != lastStable {
			return fmt.Errorf("the last stable offset is %d, and the group has %+v", stable, fetched.Topics)
		}
		return nil
	})
}

func (p transactor) describe() kmsg.DescribeTransactionsResponseTransactionState {
	p.t.Helper()
	request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.id}}
	return p.expectAnswer("of its id", request, 0, nil).(*kmsg.DescribeTransactionsResponse).TransactionStates[0]
}

// expectTransactionsAsKafka39 is run against Kafka too, by TestFullAccessAsKafka39.
func expectTransactionsAsKafka39(t *testing.T, dial func(*testing.T) *raw) {
	for name, expect := range map[string]func(transactor){
		"refusals": expectRefusedBeginnings, "turns": expectTurnsToBeKept, "fencing": expectFencing,
		"listing": expectListings, "timeout": expectTimeout, "hanging": expectAnAdminsAbort,
	} {
		t.Run(name, func(t *testing.T) { expect(dial(t).create(name).newTransactor(name, name)) })
	}
}

func expectRefusedBeginnings(p transactor) {
	tooLong, nameless, half, stranger, unknown := p.init(), p.init(), p.init(), p, p
	tooLong.TransactionTimeoutMillis, nameless.TransactionalID, half.ProducerEpoch = 900_001, new(""), -1
	stranger.producer += 1000
	unknown.id = "unknown"
	p.expectAnswer("with too long a timeout", tooLong, 4, kerr.InvalidTransactionTimeout)
	p.expectAnswer("with an empty id", nameless, 4, kerr.InvalidRequest)
	p.expectAnswer("with a producer id and no epoch", half, 4, kerr.InvalidRequest)
	p.expectAnswer("of another producer id", stranger.init(), 4, kerr.ProducerFenced)
	for _, q := range []transactor{stranger, unknown} {
		for _, request := range []kmsg.Request{q.add(0), q.addOffsets(), q.end(true), q.write(0), q.sendOffset(1)} {
			p.expectAnswer("of the wrong id", request, 3, kerr.InvalidProducerIDMapping)
		}
	}
	testenv.WantEqual(p.t, "adding a partition that is not there", errorCodes(ask[kmsg.Response](p.raw, p.add(0, 7), 3)),
		[]int16{kerr.UnknownTopicOrPartition.Code, kerr.OperationNotAttempted.Code})
	internal, withoutID := p, p.write(0)
	internal.topic, withoutID.TransactionID = "__transaction_state", nil
	p.expectAnswer("of an internal topic", internal.add(0), 3, kerr.TopicAuthorizationFailed)
	p.expectAnswer("to an internal topic", produceRequest(internal.topic, 0, 1, recordsFor(9, "x")), 9, kerr.InvalidTopicException)
	p.expectAnswer("without the id", withoutID, 9, kerr.TransactionalIDAuthorizationFailed)
	p.expectAnswer("of an unknown id", &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"unknown"}}, 0, kerr.TransactionalIDNotFound)
	testenv.WantEqual(p.t, "whether it is internal", ask[*kmsg.MetadataResponse](p.raw, metadataRequest(internal.topic), 9).Topics[0].IsInternal, true)
}

func expectTurnsToBeKept(p transactor) {
	expectNoWrites := func(when string, sequence int32) {
		p.expectAnswer(when, p.write(sequence), 10, kerr.InvalidTxnState)
		p.expectAnswer(when, p.write(sequence), 11, kerr.TransactionAbortable)
		p.expectAnswer(when, p.sendOffset(9), 3, kerr.InvalidTxnState)
		p.expectAnswer(when, p.sendOffset(9), 4, kerr.TransactionAbortable)
		p.expectAnswer(when, p.add(0), 5, kerr.TransactionAbortable)
	}
	expectNoWrites("before a transaction", 0)
	p.expectAnswer("before a transaction", p.end(false), 3, kerr.InvalidTxnState)

	p.begin(0, 5)
	p.expectAnswer("as a question", p.add(0), 5, nil)
	p.expectAnswer("while the offset is pending", p.stableOffset(), 7, kerr.UnstableOffsetCommit)
	testenv.WantEqual(p.t, "the offset that an old consumer gets", ask[*kmsg.OffsetFetchResponse](p.raw, p.stableOffset(), 6).Topics[0].Partitions[0].Offset, -1)
	stranger := p.sendOffset(6)
	stranger.Generation, stranger.MemberID = 1, "stranger"
	p.expectAnswer("of no member", stranger, 3, kerr.UnknownMemberID)
	p.expectAnswer("to commit", p.end(true), 3, nil)
	p.expectAnswer("again", p.end(true), 3, nil)
	p.expectAnswer("to abort what was committed", p.end(false), 3, kerr.InvalidTxnState)
	p.awaitEnd(5, 2)
	expectNoWrites("after the transaction", 1)

	p.begin(1, 6)
	p.expectAnswer("to abort", p.end(false), 3, nil)
	p.awaitEnd(5, 4)
}

func expectFencing(old transactor) {
	p := old.bumped()
	testenv.WantEqual(p.t, "the epochs, asked for once and then again", []int16{p.epoch, old.bumped().epoch}, []int16{1, 1})
	p.begin(0, 5)
	next := p.newTransactor(p.id, p.topic)
	testenv.WantEqual(p.t, "the next producer", []int64{next.producer, int64(next.epoch)}, []int64{p.producer, 3})
	p.awaitEnd(-1, 2)
	for _, request := range []kmsg.Request{p.add(0), p.addOffsets(), p.end(true)} {
		p.expectAnswer("of a zombie", request, 1, kerr.InvalidProducerEpoch)
		p.expectAnswer("of a zombie", request, 2, kerr.ProducerFenced)
	}
	p.expectAnswer("of a zombie", p.init(), 3, kerr.InvalidProducerEpoch)
	p.expectAnswer("of a zombie", p.init(), 4, kerr.ProducerFenced)
	p.expectAnswer("of a zombie", p.write(1), 11, kerr.InvalidProducerEpoch)
	p.expectAnswer("of a zombie", p.sendOffset(6), 4, kerr.InvalidProducerEpoch)
}

func expectListings(p transactor) {
	testenv.WantEqual(p.t, "a new id", fmt.Sprint(p.describe().State, p.describe().StartTimestamp), "Empty-1")
	p.expectAnswer("to begin", p.add(0), 3, nil)
	described := p.describe()
	if described.State != "Ongoing" || described.ProducerID != p.producer || described.TimeoutMillis != 60_000 || described.StartTimestamp < stamp ||
		len(described.Topics) != 1 || described.Topics[0].Topic != p.topic {
		p.t.Errorf("it is described as %+v", described)
	}
	list := func(producer, leastAge int64, states ...string) string {
		request := &kmsg.ListTransactionsRequest{ProducerIDFilters: []int64{producer}, StateFilters: states, DurationFilterMillis: leastAge}
		listed := p.expectAnswer("with filters", request, 1, nil).(*kmsg.ListTransactionsResponse)
		return fmt.Sprint(len(listed.TransactionStates), listed.UnknownStateFilters)
	}
	testenv.WantEqual(p.t, "the listings",
		[]string{list(p.producer, -1), list(p.producer, -1, "Ongoing", "Odd"), list(p.producer, -1, "Odd"), list(p.producer, -1, "Empty"), list(p.producer, 60_000), list(-5, -1)},
		[]string{"1 []", "1 [Odd]", "0 [Odd]", "0 []", "0 []", "0 []"})
}

func expectTimeout(p transactor) {
	impatient := p.init()
	impatient.TransactionTimeoutMillis = 1
	p.epoch = p.expectAnswer("with a short timeout", impatient, 4, nil).(*kmsg.InitProducerIDResponse).ProducerEpoch
	p.expectAnswer("to begin", p.add(0), 3, nil)
	p.awaitEnd(-1, 1)
	p.expectAnswer("after the timeout", p.end(true), 3, kerr.ProducerFenced)
	p.expectAnswer("after the timeout", p.init(), 4, kerr.ProducerFenced)
}

func expectAnAdminsAbort(p transactor) {
	abort := func(epoch int16, coordinatorEpoch int32) *kmsg.WriteTxnMarkersRequest {
		return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.producer, ProducerEpoch: epoch, CoordinatorEpoch: coordinatorEpoch,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.topic, Partitions: []int32{0}}},
		}}}
	}
	p = p.bumped()
	p.expectAnswer("to begin", p.add(0), 3, nil)
	p.expectAnswer("in its turn", p.write(0), 9, nil)
	p.expectAnswer("of an old epoch", abort(p.epoch-1, 5), 1, kerr.InvalidProducerEpoch)
	p.expectAnswer("of an admin", abort(p.epoch, 5), 1, nil)
	p.awaitEnd(-1, 2)
	p.expectAnswer("of an old coordinator", abort(p.epoch, 4), 1, kerr.TransactionCoordinatorFenced)
}

func TestTransactionRequests(t *testing.T) {
	b := startLone(t, nil)
	expectTransactionsAsKafka39(t, func(t *testing.T) *raw { return dialRaw(t, b.Addr()) })
}

// Kafka 3.9 would commit the second transaction here, with the first one's offset (KAFKA-17754).
func TestLateRequestsOnAnAbandonedConnectionCannotReachTheNextTransaction(t *testing.T) {
	b := startLone(t, nil)
	p := dialRaw(t, b.Addr()).create("t").newTransactor("tx", "t")
	p.begin(0, 1)
	abandoned := []*raw{p.raw, dialRaw(t, b.Addr()).create("t")}
	p.raw = dialRaw(t, b.Addr())
	p.expectAnswer("sent again", p.end(true), 3, nil)
	p.begin(1, 2)
	for i, late := range []kmsg.Request{p.end(true), p.sendOffset(1)} {
		testenv.WantEqual(t, "the answer to a late copy", errorCodes(ask[kmsg.Response](abandoned[i], late, 3)), []int16{kerr.CoordinatorNotAvailable.Code})
		abandoned[i].expectHangUp()
	}
	testenv.WantEqual(t, "the second transaction", p.describe().State, "Ongoing")
	p.expectAnswer("in its turn", p.end(true), 3, nil)
	p.awaitEnd(2, 4)
}

func TestOnlyABrokerMaySendAMarkersSerial(t *testing.T) {
	admin := dialAs(t, startGuarded(t, nil).addr, "admin").create("t")
	request := target{topic: "t"}.request(kmsg.WriteTxnMarkers, 1).(*kmsg.WriteTxnMarkersRequest)
	control.SetTag(&request.Markers[0].UnknownTags, control.TagSerial, 1<<60)
	admin.expectAnswer("on a clients' listener", request, 1, kerr.ClusterAuthorizationFailed)
}

func TestTransactionsAreRefusedUnderOldFormats(t *testing.T) {
	b := startLone(t, values{"inter.broker.protocol.version": "0.10.2"})
	r := dialRaw(t, b.Addr()).create("t")
	found := r.expectAnswer("", &kmsg.FindCoordinatorRequest{CoordinatorKey: "tx", CoordinatorType: 1}, 1, kerr.TransactionalIDAuthorizationFailed)
	testenv.WantPhrases(t, *found.(*kmsg.FindCoordinatorResponse).ErrorMessage, "gregor formats --raise")
	r.expectAnswer("", transactor{id: "tx", producer: -1, epoch: -1}.init(), 4, kerr.TransactionalIDAuthorizationFailed)
	b.awaitLog(t, "refusing a transactional producer")
}
