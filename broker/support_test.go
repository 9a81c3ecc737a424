package broker_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type values = map[string]string

// lone is a broker whose settings and log a test wants to see.
type lone struct {
	*broker.Broker
	settings values
	log      *testenv.Buffer
}

// loneSettings completes the settings of a broker on a free port.
func loneSettings(t testing.TB, own values) values {
	all := values{"broker.id": "1", "port": "0", "log.dirs": t.TempDir(), "offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2"}
	if maps.Copy(all, own); all["zookeeper.connect"] == "" {
		all["zookeeper.connect"] = zktest.Connect(t)
	}
	return all
}

func tryStart(t testing.TB, settings values) (lone, error) {
	config, err := broker.NewConfig(settings)
	if err != nil {
		return lone{}, err
	}
	b, err := startConfig(t, config)
	b.settings = settings
	return b, err
}

// watchedLog gives a logger, and a lone without a broker yet that sees what it writes.
func watchedLog(t testing.TB) (lone, *logrus.Logger) {
	b, log := lone{log: &testenv.Buffer{}}, testenv.Logger(t)
	log.SetOutput(io.MultiWriter(log.Out, b.log))
	log.SetLevel(logrus.DebugLevel)
	return b, log
}

func startConfig(t testing.TB, config *broker.Config) (b lone, err error) {
	b, log := watchedLog(t)
	if b.Broker, err = broker.Start(testenv.Context(t), config, log); err != nil {
		return b, err
	}
	t.Cleanup(func() { _ = b.abort() }) // Tests that care how it stops ask.
	return b, b.Ready(testenv.Context(t))
}

func startLone(t testing.TB, own values) lone {
	t.Helper()
	b, err := tryStart(t, loneSettings(t, own))
	testenv.Must(t, err)
	return b
}

func (b lone) abort() error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return b.Stop(ctx)
}

func (b lone) awaitLog(t testing.TB, text string) {
	t.Helper()
	testenv.Eventually(t, "a line in the log", func() error { return contains(b.log.String(), text) })
}

func contains(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("%q is not in %q", part, text)
	}
	return nil
}

func expectRefusal(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v; want an error with %q", err, part)
	}
}

func expectCode(t testing.TB, what string, got int16, want error) {
	t.Helper()
	if err := kerr.ErrorForCode(got); !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

// raw sends exactly the requests that it is given, encoded by franz-go.
type raw struct {
	net.Conn
	t    testing.TB
	sent int32
	read int32
}

func dialRaw(t testing.TB, addr string) *raw {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	testenv.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return &raw{Conn: conn, t: t}
}

func (r *raw) overTLS(config *tls.Config) *raw {
	r.Conn = tls.Client(r.Conn, config)
	return r
}

func encodeRequest(request kmsg.Request, version int16, correlationID int32) []byte {
	request.SetVersion(version)
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, correlationID)
}

func (r *raw) send(request kmsg.Request, version int16) {
	r.t.Helper()
	if fetch, is := request.(*kmsg.FetchRequest); is && version >= 13 {
		r.fillTopicIDs(fetch)
	}
	r.sent++
	_, err := r.Write(encodeRequest(request, version, r.sent))
	testenv.Must(r.t, err)
}

// fillTopicIDs asks for the ids that a Fetch lacks. A topic that is unknown or hidden keeps the zero id.
func (r *raw) fillTopicIDs(fetch *kmsg.FetchRequest) {
	r.t.Helper()
	for i, topic := range fetch.Topics {
		if topic.TopicID == [16]byte{} {
			fetch.Topics[i].TopicID = r.topicID(topic.Topic)
		}
	}
}

func (r *raw) topicID(name string) [16]byte {
	r.t.Helper()
	request := metadataRequest(name)
	request.AllowAutoTopicCreation = false
	return ask[*kmsg.MetadataResponse](r, request, 12).Topics[0].TopicID
}

func (r *raw) frame() ([]byte, error) {
	if err := r.SetReadDeadline(time.Now().Add(testenv.Patience)); err != nil {
		return nil, err
	}
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(length[:]))
	_, err := io.ReadFull(r, frame)
	return frame, err
}

// receive also demands that the response is, byte for byte, what kmsg makes of its content.
func (r *raw) receive(response kmsg.Response) {
	r.t.Helper()
	frame, err := r.frame()
	testenv.Must(r.t, err)
	if r.read++; int32(binary.BigEndian.Uint32(frame)) != r.read {
		r.t.Fatalf("got the response to request %d, want %d", binary.BigEndian.Uint32(frame), r.read)
	}
	body := frame[4:]
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	testenv.Must(r.t, response.ReadFrom(body))
	if again := response.AppendTo(nil); string(again) != string(body) {
		r.t.Fatalf("%s v%d is\n%.300x\nand kmsg writes\n%.300x", kmsg.NameForKey(response.Key()), response.GetVersion(), body, again)
	}
}

func ask[Response kmsg.Response](r *raw, request kmsg.Request, version int16) Response {
	r.t.Helper()
	r.send(request, version)
	response := request.ResponseKind()
	r.receive(response)
	return response.(Response)
}

func (r *raw) expectHangUp() {
	r.t.Helper()
	if frame, err := r.frame(); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		r.t.Fatalf("got %.40x, %v; want the connection closed without a byte", frame, err)
	}
}

func metadataRequest(topics ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{AllowAutoTopicCreation: true}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return request
}

// create has a topic auto-created, and waits for its leaders.
func (r *raw) create(topic string) *raw {
	r.t.Helper()
	testenv.Eventually(r.t, "leaders of "+topic, func() error {
		described := ask[*kmsg.MetadataResponse](r, metadataRequest(topic), 0).Topics[0]
		err := kerr.ErrorForCode(described.ErrorCode)
		for _, p := range described.Partitions {
			err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
		return err
	})
	return r
}

// stamp is the timestamp of every batch's first record. Those after it count up.
var stamp = time.Now().UnixMilli()

// recordsFor encodes values in the format that goes with a version of Produce.
func recordsFor(version int16, contents ...string) []byte {
	if version >= 3 {
		return batchOf(func(*kmsg.RecordBatch) {}, contents...)
	}
	var set []byte
	for i, content := range contents {
		message := (&kmsg.MessageV0{Offset: int64(i), Value: []byte(content)}).AppendTo(nil)
		if version == 2 {
			message = (&kmsg.MessageV1{Offset: int64(i), Magic: 1, Timestamp: stamp + int64(i), Value: []byte(content)}).AppendTo(nil)
		}
		binary.BigEndian.PutUint32(message[8:], uint32(len(message)-12))
		binary.BigEndian.PutUint32(message[12:], crc32.ChecksumIEEE(message[16:]))
		set = append(set, message...)
	}
	return set
}

func batchOf(edit func(*kmsg.RecordBatch), contents ...string) []byte {
	last := int32(len(contents) - 1)
	batch := kmsg.RecordBatch{
		Magic: 2, LastOffsetDelta: last, NumRecords: last + 1, FirstTimestamp: stamp, MaxTimestamp: stamp + int64(last),
		PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	for i, content := range contents {
		record := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i), Value: []byte(content)}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}
	edit(&batch)
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

// contentsOf reads the values of uncompressed records in any format, up to a cut tail.
func contentsOf(t testing.TB, set []byte) (contents []string) {
	t.Helper()
	for len(set) >= 12 && len(set) >= 12+int(binary.BigEndian.Uint32(set[8:])) {
		entry := set[:12+binary.BigEndian.Uint32(set[8:])]
		switch set = set[len(entry):]; entry[16] {
		case 0:
			var message kmsg.MessageV0
			testenv.Must(t, message.ReadFrom(entry))
			contents = append(contents, string(message.Value))
		case 1:
			var message kmsg.MessageV1
			testenv.Must(t, message.ReadFrom(entry))
			contents = append(contents, string(message.Value))
		default:
			var batch kmsg.RecordBatch
			testenv.Must(t, batch.ReadFrom(entry))
			for rest := batch.Records; len(rest) > 0; {
				var record kmsg.Record
				length, n := binary.Varint(rest)
				testenv.Must(t, record.ReadFrom(rest))
				contents, rest = append(contents, string(record.Value)), rest[n+int(length):]
			}
		}
	}
	return contents
}

func produceRequest(topic string, partition int32, acks int16, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

func (r *raw) tryProduce(request *kmsg.ProduceRequest, version int16) kmsg.ProduceResponseTopicPartition {
	r.t.Helper()
	return ask[*kmsg.ProduceResponse](r, request, version).Topics[0].Partitions[0]
}

// produce appends to partition 0, and returns the first offset.
func (r *raw) produce(topic string, version int16, contents ...string) int64 {
	r.t.Helper()
	answer := r.tryProduce(produceRequest(topic, 0, -1, recordsFor(version, contents...)), version)
	testenv.Must(r.t, kerr.ErrorForCode(answer.ErrorCode))
	return answer.BaseOffset
}

// fetchRequest asks for one offset of the topic's first so many partitions, and does not wait.
func fetchRequest(topic string, partitions int32, offset int64, maxBytes int32) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.MaxBytes, request.SessionEpoch = -1, math.MaxInt32, -1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for partition := range partitions {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, offset, maxBytes
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, asked)
	}
	return request
}

func (r *raw) fetch(request *kmsg.FetchRequest, version int16) kmsg.FetchResponseTopicPartition {
	r.t.Helper()
	return ask[*kmsg.FetchResponse](r, request, version).Topics[0].Partitions[0]
}

func listOffsetsRequest(topic string, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp, MaxNumOffsets: 10}}},
	}}
}

func (r *raw) listOffsets(topic string, timestamp int64, version int16) kmsg.ListOffsetsResponseTopicPartition {
	r.t.Helper()
	return ask[*kmsg.ListOffsetsResponse](r, listOffsetsRequest(topic, timestamp), version).Topics[0].Partitions[0]
}

// versionsOf lists the versions that a broker advertises for a request.
func (r *raw) versionsOf(key kmsg.Key) (versions []int16) {
	r.t.Helper()
	for _, served := range ask[*kmsg.ApiVersionsResponse](r, kmsg.NewPtrApiVersionsRequest(), 0).ApiKeys {
		for version := served.MinVersion; served.ApiKey == key.Int16() && version <= served.MaxVersion; version++ {
			versions = append(versions, version)
		}
	}
	if len(versions) == 0 {
		r.t.Fatalf("%s is not advertised", key.Name())
	}
	return versions
}
