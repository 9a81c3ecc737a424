package liveconfig_test

import (
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/broker/internal/liveconfig"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type throttles struct{ leader, follower int64 }

func (*throttles) Reconfigure(string) {}

func (t *throttles) SetThrottles(leader, follower int64) { *t = throttles{leader, follower} }

func TestABrokersOverridesThatCannotBeReadDeleteNothing(t *testing.T) {
	ctx := testenv.Context(t)
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: zktest.Connect(t), CreateChroot: true})
	testenv.Must(t, err)
	defer conn.Close()
	for config, want := range map[string]struct {
		retention time.Duration
		rates     throttles
	}{
		`{"log.retention.ms":"5","leader.replication.throttled.rate":"7"}`:       {5 * time.Millisecond, throttles{leader: 7}},
		`{"log.retention.hours":"1y","follower.replication.throttled.rate":"7"}`: {-1, throttles{follower: 7}},
		`{"log.retention.ms":5,"ssl.key.password":"hunter2"}`:                    {-time.Millisecond, throttles{}},
	} {
		testenv.Must(t, conn.Put(ctx, "/config/brokers/<default>", []byte(`{"version":1,"config":`+config+`}`)))
		log, output, rates := testenv.Logger(t), &testenv.Buffer{}, throttles{}
		log.SetOutput(output)
		cache := liveconfig.New(topicconfig.Default(), false, log)
		testenv.Must(t, cache.Load(ctx, conn, 1, &rates))
		if got := cache.Topic("t").Retention; got != want.retention || rates != want.rates {
			t.Errorf("%s gives retention %v and throttles %v, want %v", config, got, rates, want)
		}
		if logged := output.String(); strings.Contains(logged, "/config/brokers/") != (want.retention < 0) || strings.Contains(logged, "hunter2") {
			t.Errorf("%s logs %q", config, logged)
		}
	}
}
