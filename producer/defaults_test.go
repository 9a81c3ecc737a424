package producer_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
)

func hasProducerID(request *kmsg.ProduceRequest) bool {
	return record.Batch(request.Topics[0].Partitions[0].Records).ProducerID() >= 0
}

// wantExactly requires a partition to hold the first count records that numbered makes, and no more.
func wantExactly(t *testing.T, addr, topic string, count int) {
	t.Helper()
	wantNumbers(t, read(t, []string{addr}, topic, count))
	ends, err := kadm.NewClient(testenv.NewClient(t, []string{addr})).ListEndOffsets(testenv.Context(t), topic)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the log's end", ends[topic][0].Offset, int64(count))
}

func TestIdempotenceIsOnUnlessASettingRulesItOut(t *testing.T) {
	c := testcluster.Start(t, 0, nil)
	tap := addTapped(t, c, nil)
	for i, row := range []struct {
		setting    string
		acks       int16
		idempotent bool
	}{
		{"linger.ms=0", -1, true}, {"retries=0", -1, true}, {"max.in.flight.requests.per.connection=9", -1, true},
		{"enable.idempotence=false", -1, false}, {"acks=1", 1, false}, {"request.required.acks=0", 0, false},
	} {
		if i == 0 {
			createOn(t, c, []int32{1})
		}
		sendNumbers(t, open(t, viaZooKeeper(c), row.setting), i, i+1, new(receipts))
		read(t, []string{tap.Addr}, "t", i+1)
		requests := fakebroker.Seen[*kmsg.ProduceRequest](tap)
		if last := requests[len(requests)-1]; last.Acks != row.acks || hasProducerID(last) != row.idempotent {
			t.Errorf("%s: acks=%d, idempotent=%v", row.setting, last.Acks, hasProducerID(last))
		}
	}
}

func TestIdempotenceIsDroppedWhereItIsRefusedUnlessRequired(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.UnsupportedForMessageFormat, kerr.ClusterAuthorizationFailed} {
		c := testcluster.Start(t, 0, nil)
		var requests atomic.Int32
		tap := addTapped(t, c, func(call fakebroker.Call, forward func() kmsg.Response) kmsg.Response {
			// The refusals begin while several batches are in flight.
			if requests.Add(1) > 3 && hasProducerID(call.Request.(*kmsg.ProduceRequest)) {
				return refuse(call, refusal)
			}
			return forward()
		})
		createOn(t, c, []int32{1})
		var log testenv.Buffer
		config := configOf(t, viaZooKeeper(c), "batch.size=300", "batch.max.size=600")
		config.Logger = &logrus.Logger{Out: &log, Formatter: new(logrus.TextFormatter), Level: logrus.WarnLevel}
		p, err := producer.New(testenv.Context(t), config)
		testenv.Must(t, err)
		sendNumbers(t, p, 0, 500, new(receipts))
		testenv.Must(t, p.Close(testenv.Context(t)))
		testenv.WantPhrases(t, log.String(), "without idempotence")

		_, err = open(t, viaZooKeeper(c), "enable.idempotence=true").SendSync(testenv.Context(t), numbered("t", 500))
		wantError(t, err, refusal, "")
		wantExactly(t, tap.Addr, "t", 500)
	}
}

func TestAUserWhoIsRefusedAProducerIDSendsWithoutOne(t *testing.T) {
	c, addr := testcluster.Start(t, 0, nil), testenv.FreeAddr(t)
	tap := fakebroker.Start(t, func(call fakebroker.Call) kmsg.Response {
		if _, is := call.Request.(*kmsg.InitProducerIDRequest); is {
			return &kmsg.InitProducerIDResponse{ErrorCode: kerr.ClusterAuthorizationFailed.Code}
		}
		return call.Forward(addr)
	})
	c.Add(map[string]string{"listeners": "PLAINTEXT://" + addr, "advertised.listeners": "PLAINTEXT://" + tap.Addr})
	sendNumbers(t, open(t, viaZooKeeper(c)), 0, 10, new(receipts))
	wantExactly(t, tap.Addr, "t", 10)
	_, err := producer.New(testenv.Context(t), configOf(t, viaZooKeeper(c), "enable.idempotence=true"))
	wantError(t, err, kerr.ClusterAuthorizationFailed, "IdempotentWrite")
}

// Like Kafka since 2.0, the broker answers at once and then does not read the connection for a while.
func TestAThrottleIsNotTakenForATimeout(t *testing.T) {
	const throttle = 2500 * time.Millisecond // The request timeout has a second added to it.
	for _, idempotence := range []string{"true", "false"} {
		t.Run(idempotence, func(t *testing.T) {
			t.Parallel()
			c := testcluster.Start(t, 0, nil)
			var requests atomic.Int32
			var mutedUntil, connections sync.Map
			tap := addTapped(t, c, func(call fakebroker.Call, forward func() kmsg.Response) kmsg.Response {
				connections.Store(call.Conn, true)
				if until, muted := mutedUntil.Load(call.Conn); muted {
					time.Sleep(time.Until(until.(time.Time)))
				}
				response := forward()
				if requests.Add(1) == 3 {
					response.(*kmsg.ProduceResponse).ThrottleMillis = int32(throttle.Milliseconds())
					mutedUntil.Store(call.Conn, time.Now().Add(throttle))
				}
				return response
			})
			createOn(t, c, []int32{1})
			sendNumbers(t, open(t, viaZooKeeper(c), "acks=all", "enable.idempotence="+idempotence, "request.timeout.ms=500", "batch.size=300"), 0, 200, new(receipts))
			wantExactly(t, tap.Addr, "t", 200)
			for conn := range connections.Range {
				if _, muted := mutedUntil.Load(conn); !muted {
					t.Error("the producer gave up on the throttled connection")
				}
			}
		})
	}
}

// Like Kafka, the broker hangs up on a request that comes after the session's end.
func TestTheProducerLogsInAgainBeforeItsSessionEnds(t *testing.T) {
	const lifetime = time.Second
	t.Parallel()
	c, addr := testcluster.Start(t, 0, nil), testenv.FreeAddr(t)
	var ends sync.Map
	var refused atomic.Int32
	tap := fakebroker.Start(t, func(call fakebroker.Call) kmsg.Response {
		switch call.Request.(type) {
		case *kmsg.SASLHandshakeRequest:
			return call.Request.ResponseKind()
		case *kmsg.SASLAuthenticateRequest:
			ends.Store(call.Conn, time.Now().Add(lifetime))
			return &kmsg.SASLAuthenticateResponse{SessionLifetimeMillis: lifetime.Milliseconds()}
		}
		if end, loggedIn := ends.Load(call.Conn); loggedIn && time.Now().After(end.(time.Time)) {
			refused.Add(1)
			return nil
		}
		return call.Forward(addr)
	})
	c.Add(map[string]string{"listeners": "PLAINTEXT://" + addr, "advertised.listeners": "PLAINTEXT://" + tap.Addr})
	createOn(t, c, []int32{1})
	c.CreateTopic("other", 1, 1, nil)
	p := open(t, "bootstrap.servers="+tap.Addr, "acks=0", "security.protocol=SASL_PLAINTEXT", "sasl.username=a", "sasl.password=b")
	sendNumbers(t, p, 0, 5, new(receipts))
	time.Sleep(lifetime)
	sendNumbers(t, p, 5, 10, new(receipts))
	_, err := p.SendSync(testenv.Context(t), numbered("other", 0)) // Its lookup takes a pooled connection.
	testenv.Must(t, err)
	if count := refused.Load(); count > 0 {
		t.Fatalf("%d requests came after their session's end", count)
	}
	wantExactly(t, tap.Addr, "t", 10)
}

func TestWithoutALoggerWarningsGoToStderr(t *testing.T) {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	testenv.Must(t, err)
	defer func(real *os.File) { os.Stderr = real }(os.Stderr)
	os.Stderr = stderr
	config := producer.DefaultConfig()
	testenv.Must(t, config.Apply(map[string]string{"ack": "all"}))
	_, err = producer.New(t.Context(), config)
	testenv.WantError(t, err, "no cluster is named")
	said, err := os.ReadFile(stderr.Name())
	testenv.Must(t, errors.Join(err, stderr.Close()))
	testenv.WantPhrases(t, string(said), "did you mean acks?")
}
