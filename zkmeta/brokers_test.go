package zkmeta_test

import (
	"encoding/json"
	"testing"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestSeveralListenersStayReadableForOldClients(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	want := zkmeta.Broker{ID: 7, Rack: "east", Version: 2, Listeners: []zkmeta.Listener{
		{Name: "SECURE", Protocol: "SSL", Host: "::1", Port: 9093},
		{Name: "INTERNAL", Protocol: "PLAINTEXT", Host: "kafka7", Port: 29092},
		{Name: "HOST", Protocol: "PLAINTEXT", Host: "localhost", Port: 9092},
	}}
	var err error
	want.Epoch, err = roles.RegisterBroker(ctx, conn, want)
	testenv.Must(t, err)
	got, err := conn.Broker(ctx, 7)
	testenv.Must(t, err)
	testenv.WantEqual(t, "registration", got, want)

	type seenByKafka09 struct {
		Version, Port int
		Host          string
		Endpoints     []string
	}
	var seen seenByKafka09
	testenv.Must(t, json.Unmarshal([]byte(zktest.Get(t, conn, "/brokers/ids/7")), &seen))
	testenv.WantEqual(t, "old view", seen, seenByKafka09{2, 29092, "kafka7", []string{"SSL://[::1]:9093", "PLAINTEXT://kafka7:29092"}})

	for name, addr := range map[string]string{"": "kafka7:29092", "host": "localhost:9092", "SECURE": "[::1]:9093"} {
		listener, err := got.Listener(name)
		testenv.Must(t, err)
		testenv.WantEqual(t, "listener "+name, listener.Addr(), addr)
	}
	_, err = got.Listener("OTHER")
	testenv.WantError(t, err, "SECURE, INTERNAL, HOST")
}

func TestBrokersSkipsAndNamesWhatIsMalformed(t *testing.T) {
	t.Parallel()
	conn, _ := zktest.NewCluster(t)
	zktest.Put(t, conn, "/brokers/ids/10", `{"host":null,"port":-1,"endpoints":["EXT://h:1"],"listener_security_protocol_map":{"EXT":"SASL_SSL"},"version":5}`)
	zktest.Put(t, conn, "/brokers/ids/2", `{"host":"old","port":9092,"version":1}`)
	zktest.Put(t, conn, "/brokers/ids/3", `{"host":`)
	zktest.Put(t, conn, "/brokers/ids/four", `{"host":"h","port":1}`)
	brokers, err := conn.Brokers(testenv.Context(t))
	testenv.WantErrorIs(t, err, zkmeta.ErrMalformed, "/brokers/ids/3", `host\":`, "/brokers/ids/four")
	var listeners []zkmeta.Listener
	for _, broker := range brokers {
		listeners = append(listeners, broker.Listeners...)
	}
	testenv.WantEqual(t, "listeners", listeners, []zkmeta.Listener{
		{Name: "PLAINTEXT", Protocol: "PLAINTEXT", Host: "old", Port: 9092}, {Name: "EXT", Protocol: "SASL_SSL", Host: "h", Port: 1},
	})
}
