package trace

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// secret is what no trace may hold. It would pass for a topic's name, so no other check keeps it out.
const secret = "hunter2-s3cret"

func newRecorder(t testing.TB, config Config) *Recorder {
	r := New(config)
	t.Cleanup(r.Close)
	return r
}

func wantNoSecret(t *testing.T, r *Recorder) {
	t.Helper()
	tail := r.Since(0)
	if len(tail.Exchanges) == 0 {
		t.Fatal("the trace is empty")
	}
	for _, e := range tail.Exchanges {
		text, err := json.Marshal(e)
		testenv.Must(t, err)
		// As text, hexadecimal, base64 and a list of numbers.
		for _, spelling := range []string{"hunter2", "68756e746572", "aHVudGVy", "104,117,110"} {
			if strings.Contains(string(text), spelling) {
				t.Errorf("the trace holds a secret: %s", text)
			}
		}
	}
}

// find returns the first exchange that matches.
func find(t *testing.T, r *Recorder, what string, matches func(Exchange) bool) Exchange {
	t.Helper()
	exchanges := r.Since(0).Exchanges
	i := slices.IndexFunc(exchanges, matches)
	if i < 0 {
		for _, e := range exchanges {
			t.Logf("%s > %s: %s %s: %s", e.From, e.To, e.Name, e.Summary, e.Outcome)
		}
		t.Fatalf("the trace lacks %s", what)
	}
	return exchanges[i]
}

func named(name string) func(Exchange) bool { return func(e Exchange) bool { return e.Name == name } }

// wire feeds a decoder as a relay would, without sockets.
type wire struct {
	decoder
	tap               tap
	outward, homeward framer
}

func newWire(r *Recorder, protocol Protocol) *wire {
	c := r.converse(protocol, &net.TCPConn{}, brokerParty(1))
	c.sought = true
	w := &wire{decoder: &kafkaDecoder{conversation: c}, tap: tap{budget: r.largeFrames}}
	w.outward.budget, w.homeward.budget = r.largeFrames, r.largeFrames
	if protocol == ZooKeeper {
		w.decoder = &zooKeeperDecoder{conversation: c}
	}
	return w
}

func (w *wire) send(data []byte)  { w.tap.decode(&w.outward, data, w.request) }
func (w *wire) reply(data []byte) { w.tap.decode(&w.homeward, data, w.response) }

func (w *wire) ask(request kmsg.Request) {
	w.send(kmsg.NewRequestFormatter(kmsg.FormatterClientID("app")).AppendRequest(nil, request, 1))
}

func (w *wire) answer(response kmsg.Response) {
	header := []byte{0, 0, 0, 1}
	if response.IsFlexible() && kmsg.Key(response.Key()) != kmsg.ApiVersions {
		header = append(header, 0)
	}
	w.reply(framed(response.AppendTo(header)))
}

func framed(parts ...[]byte) []byte {
	body := bytes.Join(parts, nil)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func ints(numbers ...int32) (data []byte) {
	for _, n := range numbers {
		data = binary.BigEndian.AppendUint32(data, uint32(n))
	}
	return data
}
