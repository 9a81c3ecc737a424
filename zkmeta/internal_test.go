package zkmeta

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/google/go-cmp/cmp"

	"github.com/gregor/gregor/internal/kafka/znode"
)

func TestSurenessRunsFromWhenTheRequestWasSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSession(9 * time.Second)
		sent := time.Now()
		time.Sleep(5 * time.Second) // The answer lies in the socket while the process is paused.
		s.confirm(sent)
		if !s.isSure() {
			t.Fatal("unsure after 5 s of 9")
		}
		<-s.unsure.ch
		if elapsed := time.Since(sent); elapsed != 6*time.Second || s.isSure() {
			t.Fatalf("became unsure after %v", elapsed)
		}
		if s.confirm(sent); s.isSure() {
			t.Fatal("a stale answer made it sure")
		}
		if s.confirm(time.Now()); !s.isSure() {
			t.Fatal("a fresh answer left it unsure")
		}
		if s.lose(ErrNoAuth); s.isSure() {
			t.Fatal("sure of a lost session")
		}
	})
}

func TestOnePathNeedsOneWatch(t *testing.T) {
	conn, key := &Conn{}, watchKey{path: "/x"}
	first, second := conn.Watch(), conn.Watch()
	sets := 0
	read := func(w *Watcher) {
		if watch, needsSetting := conn.watches.subscribe(w, key); needsSetting {
			sets++
			conn.watches.markSet(watch)
		}
	}
	for range 100 {
		read(first)
		read(second)
		conn.watches.fireAll()
	}
	if watchers := len(conn.watches.byKey[key].watchers); sets != 1 || watchers != 2 {
		t.Fatalf("set %d watches for %d watchers", sets, watchers)
	}
	conn.watches.fire("/x", zk.EventNodeDataChanged)
	if read(first); sets != 2 {
		t.Fatal("a spent watch was not set again")
	}
}

// FuzzZnodes feeds one content to every decoder. What is accepted must survive being written and read again.
func FuzzZnodes(f *testing.F) {
	for _, seed := range []string{
		"", "null", "12", `"haha"`, "{}",
		`{"jmx_port":-1,"timestamp":"1798197945005","host":"localhost","version":1,"port":19001}`,
		`{"listener_security_protocol_map":{"A":"SSL"},"endpoints":["A://[::1]:19192"],"host":null,"port":-1,"rack":"r","version":4}`,
		`{"version":3,"topic_id":"qB0CbK0fSCSXVWMFHROV9w","partitions":{"1":[1,3],"0":[3,2]},"adding_replicas":{"0":[2]},"removing_replicas":{}}`,
		`{"controller_epoch":1,"leader":-1,"version":1,"leader_epoch":4,"isr":[],"gregor_unclean_epoch":2}`,
		`{"version":1,"config":{"segment.bytes":"1024"}}`, `{"version":2,"entity_path":"users/a/clients/b"}`,
		`{"version":1,"subscription":{"ha.*":1},"pattern":"white_list","timestamp":"1798198050331"}`,
		`{"version":1,"brokerid":2}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		node := Node{Path: "/fuzz", Exists: true, Data: data}
		roundTrip(t, node, decodeState, PartitionState.Encode)
		roundTrip(t, node, decodeConfig, encodeConfig)
		roundTrip(t, node, func(n Node) (Topic, error) { return decodeTopic("t", n) }, func(topic Topic) []byte {
			encoded, err := encodeTopic(topic)
			if err != nil {
				t.Fatal(err)
			}
			return encoded
		})

		holds := func(what string, err error, sound bool) {
			if err == nil && !sound {
				t.Errorf("accepted an unsound %s", what)
			}
		}
		broker, err := decodeBroker("1", node)
		_, noListener := broker.Listener("")
		holds("broker", err, noListener == nil)
		entity, err := decodeConfigChange(node)
		holds("config change", err, znode.ValidatePath(entity.path()) == nil)
		member, err := DecodeMember("c", node)
		holds("member", err, member.Subscription != nil)
		offset, err := znode.ParseOffset(data)
		holds("offset", err, offset >= znode.NoOffset)
		epoch, err := znode.DecodeControllerEpoch(data)
		holds("controller epoch", err, epoch+1 > 0)
		controller, err := znode.DecodeController(data)
		holds("controller", err, controller >= 0)
		cluster, err := decodeClusterID(node)
		holds("cluster id", err, cluster != "")
	})
}

func roundTrip[T any](t *testing.T, node Node, decode func(Node) (T, error), encode func(T) []byte) {
	t.Helper()
	value, err := decode(node)
	if err != nil {
		return
	}
	again, err := decode(Node{Data: encode(value)})
	if diff := cmp.Diff(value, again); err != nil || diff != "" {
		t.Errorf("%T does not survive a rewrite: %v\n%s", value, err, diff)
	}
}
