package trace

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/gregor/gregor/test/testenv"
)

// plantSecrets fills all bytes, and the strings that hold what users or servers write freely.
func plantSecrets(name string, v reflect.Value) {
	switch v = reflect.Indirect(v); {
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
	case v.Kind() == reflect.Struct:
		for f, value := range v.Fields() {
			plantSecrets(f.Name, value)
		}
	case v.Type() == reflect.TypeFor[[]byte]():
		v.SetBytes([]byte(secret))
	case v.Kind() == reflect.Slice:
		plantSecrets(name, v.Index(0))
	case v.Kind() == reflect.String && slices.Contains([]string{"Value", "ErrorMessage", "Metadata", "Reason", "TokenID"}, name):
		v.SetString(secret)
	}
}

func TestEveryMessageInEveryVersionIsDecodedWithoutItsSecrets(t *testing.T) {
	r := newRecorder(t, Config{})
	for key := range int16(kmsg.MaxKey + 1) {
		for version := int16(0); kmsg.RequestForKey(key) != nil && version <= kmsg.RequestForKey(key).MaxVersion(); version++ {
			request := kmsg.RequestForKey(key)
			response := request.ResponseKind()
			for _, m := range []message{request, response} {
				setMarks(reflect.ValueOf(m).Elem())
				plantSecrets("", reflect.ValueOf(m))
				m.SetVersion(version)
			}
			if handshake, is := request.(*kmsg.SASLHandshakeRequest); is {
				handshake.Mechanism = "PLAIN"
			}
			if versions, is := response.(*kmsg.ApiVersionsResponse); is {
				versions.ErrorCode = 0
			}
			w := newWire(r, Kafka)
			w.ask(request)
			w.answer(response)
			if e := r.Since(r.Last() - 1).Exchanges[0]; !json.Valid(e.Request) || !json.Valid(e.Response) {
				t.Errorf("%s v%d: %+v", kmsg.NameForKey(key), version, e)
			}
		}
	}
	wantNoSecret(t, r)
}

func TestAMessageShowsOnlyTheFieldsOfItsVersion(t *testing.T) {
	r := newRecorder(t, Config{})
	w := newWire(r, Kafka)
	w.ask(&kmsg.FetchRequest{ReplicaID: -1, MaxWaitMillis: 100, Topics: []kmsg.FetchRequestTopic{
		{Topic: "haha", Partitions: []kmsg.FetchRequestTopicPartition{{FetchOffset: 5, PartitionMaxBytes: 64}}},
	}})
	w.answer(&kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: "haha", Partitions: []kmsg.FetchResponseTopicPartition{{ErrorCode: 1}}}}})
	e := find(t, r, "a fetch", named("Fetch"))
	testenv.WantEqual(t, "request", string(e.Request), `{"Version":0,"ReplicaID":-1,"MaxWaitMillis":100,"MinBytes":0,`+
		`"Topics":[{"Topic":"haha","Partitions":[{"Partition":0,"FetchOffset":5,"PartitionMaxBytes":64}]}]}`)
	testenv.WantEqual(t, "facts", []string{e.From, e.To, e.Summary, e.Error, e.Topics[0]}, []string{"app", "broker 1", "haha-0 from 5", "OFFSET_OUT_OF_RANGE", "haha"})
	testenv.WantEqual(t, "routine", e.Routine, false)
}

func TestAFetchByTopicIDShowsTheName(t *testing.T) {
	r, id := newRecorder(t, Config{}), [16]byte{7}
	w := newWire(r, Kafka)
	w.ask(&kmsg.MetadataRequest{Version: 12})
	w.answer(&kmsg.MetadataResponse{Version: 12, Topics: []kmsg.MetadataResponseTopic{{Topic: new("haha"), TopicID: id}}})
	w.ask(&kmsg.FetchRequest{Version: 13, Topics: []kmsg.FetchRequestTopic{{TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{{FetchOffset: 5}}}}})
	w.answer(&kmsg.FetchResponse{Version: 13})
	e := find(t, r, "a fetch", named("Fetch"))
	testenv.WantEqual(t, "the summary and topics", append([]string{e.Summary}, e.Topics...), []string{"haha-0 from 5", "haha"})
}

func TestALoginInBareFramesIsNotReadAsRequests(t *testing.T) {
	// A token that happens to look like a header, with the password where the client id goes.
	token := framed(ints(3<<16, 1), []byte{0, byte(len(secret))}, []byte(secret), ints(0))
	for mechanism, decodedAfter := range map[string]bool{"PLAIN": true, "SCRAM-SHA-512": true, "GSSAPI": false} {
		r := newRecorder(t, Config{})
		w := newWire(r, Kafka)
		w.ask(&kmsg.SASLHandshakeRequest{Mechanism: mechanism})
		w.answer(&kmsg.SASLHandshakeResponse{})
		for range 1 + strings.Count(mechanism, "SCRAM") {
			w.send(token)
			w.reply(token)
		}
		w.ask(&kmsg.HeartbeatRequest{Group: "g"})
		w.answer(&kmsg.HeartbeatResponse{})
		wantNoSecret(t, r)
		testenv.WantEqual(t, mechanism+": decoded after the login", slices.ContainsFunc(r.Since(0).Exchanges, named("Heartbeat")), decodedAfter)
	}
}

func TestWhatGetsNoAnswerIsRecorded(t *testing.T) {
	r := newRecorder(t, Config{})
	w := newWire(r, Kafka)
	w.ask(&kmsg.ProduceRequest{Acks: 0})
	testenv.WantEqual(t, "error of acks=0", find(t, r, "a produce", named("Produce")).Error, "")
	for range maxPending + 1 {
		w.ask(&kmsg.ApiVersionsRequest{})
	}
	testenv.WantPhrases(t, find(t, r, "the oldest request", named("ApiVersions")).Outcome, "too many")
	w.end()
	testenv.WantEqual(t, "error at the end", r.Since(r.Last() - 1).Exchanges[0].Error, NoAnswer)
	testenv.WantEqual(t, "exchanges", r.Last(), 2+maxPending+1)
}

func TestLargeMessagesTakeLittleRoom(t *testing.T) {
	r := newRecorder(t, Config{})
	w := newWire(r, Kafka)
	w.ask(&kmsg.DescribeGroupsRequest{Groups: slices.Repeat([]string{strings.Repeat("\x1b", 2000)}, 500)})
	w.answer(&kmsg.DescribeGroupsResponse{})
	text, err := json.Marshal(find(t, r, "the request", named("DescribeGroups")))
	testenv.Must(t, err)
	if len(text) > 4*maxFields || !bytes.Contains(text, []byte(" more)")) || bytes.Contains(text, []byte(`\u001b`)) {
		t.Errorf("%d bytes: %s", len(text), text)
	}
	w.ask(&kmsg.ProduceRequest{Acks: 1, Topics: []kmsg.ProduceRequestTopic{{Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, largeFrame)}}}}})
	w.answer(&kmsg.ProduceResponse{})
	testenv.WantPhrases(t, find(t, r, "the produce", named("Produce")).Summary, "too large")
	if !r.largeFrames.TryAcquire(frameBudget) {
		t.Error("memory for a frame was not given back")
	}
}

func openSession(w *wire) {
	password := framed([]byte(secret + "!!"))
	w.send(framed(ints(0, 0, 0, 6000, 0, 42), password))
	w.reply(framed(ints(0, 6000, 0, 42), password))
}

func TestZooKeeperLoginsAndForeignZnodesAreWithheld(t *testing.T) {
	r := newRecorder(t, Config{Chroot: "/kafka"})
	w := newWire(r, ZooKeeper)
	openSession(w)
	text := func(s string) []byte { return framed([]byte(s)) }
	acl := slices.Concat(ints(1, 31), text("digest"), text(secret))
	exchange := func(op int32, request, response []byte) {
		w.send(framed(ints(9, op), request))
		w.reply(framed(ints(9, 0, 1, 0), response))
	}
	exchange(100, slices.Concat(ints(0), text("digest"), text(secret)), nil)
	exchange(102, text(secret), text(secret))
	exchange(7, slices.Concat(text("/kafka/controller"), acl, ints(-1)), nil)
	exchange(6, text("/kafka/controller"), acl)
	for _, path := range []string{"/kafka/config/users/bob", "/kafka/admin/gregor_orders/1", "/controller", "/kafka2/controller", "/kafka/app/controller"} {
		create := slices.Concat(text(path), text(secret), acl, ints(0))
		exchange(opCreate, create, text(path))
		exchange(opSetData, slices.Concat(text(path), text(secret), ints(0)), nil)
		exchange(opGetData, append(text(path), 0), text(secret))
		for _, op := range []int32{opCreate, 19} {
			part := slices.Concat(ints(op), []byte{0}, ints(-1), create)
			exchange(opMulti, slices.Concat(part, part, ints(-1), []byte{1}, ints(-1)), nil)
		}
	}
	exchange(opGetData, append(text("/kafka/consumers/g/offsets/haha/0"), 1), text("17"))
	wantNoSecret(t, r)
	e := r.Since(r.Last() - 1).Exchanges[0]
	testenv.WantEqual(t, "an offset", []string{e.From, e.Summary, e.Outcome, e.Group, e.Topics[0]},
		[]string{"session 0x2a", "/consumers/g/offsets/haha/0, and watch", "17", "g", "haha"})
}

func TestAnyBytesInAnyPiecesGiveValidJSON(t *testing.T) {
	// Small numbers make headers, lengths and counts that lead far into the decoders.
	body := rapid.Map(rapid.SliceOfN(rapid.Int32Range(-2, 16), 0, 24), func(numbers []int32) []byte { return framed(ints(numbers...)) })
	rapid.Check(t, func(t *rapid.T) {
		r := New(Config{})
		defer r.Close()
		w := newWire(r, rapid.SampledFrom([]Protocol{Kafka, ZooKeeper}).Draw(t, "protocol"))
		if _, is := w.decoder.(*zooKeeperDecoder); is {
			openSession(w)
		}
		for i, data := range rapid.SliceOf(rapid.OneOf(body, body, body, rapid.SliceOf(rapid.Byte()))).Draw(t, "frames") {
			for piece := range slices.Chunk(data, 1+i%7) {
				[]func([]byte){w.send, w.reply}[i%2](piece)
			}
		}
		w.end()
		if _, err := json.Marshal(r.Since(0)); err != nil {
			t.Fatal(err)
		}
	})
}
