package broker_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func get(addr, path string) (status int, body string, err error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testenv.Patience}
	response, err := client.Get("http://" + addr + path)
	if err != nil {
		return 0, "", err
	}
	content, err := io.ReadAll(response.Body)
	return response.StatusCode, string(content), errors.Join(err, response.Body.Close())
}

func hasStatus(addr, path string, want int) error {
	status, body, err := get(addr, path)
	if err == nil && status != want {
		return fmt.Errorf("%s gives %d %.100q, want %d", path, status, body, want)
	}
	return err
}

// awaitSamples returns the scrape that has every line.
func awaitSamples(t *testing.T, addr string, lines ...string) (scrape string) {
	t.Helper()
	testenv.Eventually(t, "samples", func() (err error) {
		_, scrape, err = get(addr, "/metrics")
		for _, line := range lines {
			if !strings.Contains(scrape, "\n"+line+"\n") {
				err = errors.Join(err, fmt.Errorf("no line %q", line))
			}
		}
		return err
	})
	return scrape
}

func TestMetricsFollowTheClusterAndAreAllDocumented(t *testing.T) {
	t.Parallel()
	addr := testenv.FreeAddr(t)
	cluster := testcluster.Start(t, 0, values{"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "1"})
	cluster.Add(values{"gregor.http.listen": addr})
	cluster.CreateTopic("__consumer_offsets", 1, 1, nil) // So that broker 1 coordinates.
	cluster.Add(nil)
	cluster.CreateTopic("t", 2, 2, nil)
	cluster.CreateTopic("fragile", 2, 1, nil)

	records, commit := recordsFor(9, "a", "b", "c"), kadm.Offsets{}
	for partition := range int32(2) {
		r := dialRaw(t, cluster.Addr(cluster.Leader("t", partition)))
		expectCode(t, "produce", r.tryProduce(produceRequest("t", partition, -1, records), 9).ErrorCode, nil)
		commit.AddOffset("t", partition, int64(partition), -1)
	}
	testenv.Must(t, kadm.NewClient(cluster.Client()).CommitAllOffsets(testenv.Context(t), "g", commit))
	dialRaw(t, cluster.Addr(1)).fetch(fetchRequest("t", 2, 0, 1000), 12)
	scrape := awaitSamples(t, addr,
		fmt.Sprint("gregor_produced_bytes_total ", len(records)), fmt.Sprint("gregor_fetched_bytes_total ", len(records)),
		`gregor_request_duration_seconds_count{request="Produce"} 1`,
		`gregor_group_lag{group="g",partition="0",topic="t"} 3`, `gregor_group_lag{group="g",partition="1",topic="t"} 2`,
		"gregor_controller_active 1", "gregor_live_brokers 2", "gregor_under_replicated_partitions 0", "gregor_offline_partitions 0")

	manual := manualPage(t, "metrics.md")
	for _, name := range regexp.MustCompile(`# TYPE gregor_(\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !strings.Contains(manual, "`"+name[1]+"`") {
			t.Errorf("docs/metrics.md lacks %s", name[1])
		}
	}

	cluster.Abort(2)
	awaitSamples(t, addr, "gregor_live_brokers 1", "gregor_under_replicated_partitions 2", "gregor_offline_partitions 1")
	testenv.Must(t, hasStatus(addr, "/readyz", http.StatusOK))
	testenv.Must(t, hasStatus(addr, "/debug/pprof/heap", http.StatusNotFound))
}

func TestABrokerThatIsStartingIsAliveAndNotReady(t *testing.T) {
	addr, zooKeeper := testenv.FreeAddr(t), testenv.FreeAddr(t)
	config, err := broker.NewConfig(loneSettings(t, values{
		"gregor.http.listen": addr, "gregor.pprof.enable": "true", "zookeeper.connect": zooKeeper, "zookeeper.connection.timeout.ms": "600000",
	}))
	testenv.Must(t, err)
	started := make(chan error)
	go func() {
		_, err := broker.Start(t.Context(), config, nil)
		started <- err
	}()
	t.Cleanup(func() { expectRefusal(t, <-started, "cannot reach ZooKeeper") })
	testenv.Eventually(t, "health", func() error { return hasStatus(addr, "/healthz", http.StatusOK) })
	testenv.Must(t, hasStatus(addr, "/readyz", http.StatusServiceUnavailable))
	testenv.Must(t, hasStatus(addr, "/debug/pprof/heap", http.StatusOK))
	testenv.Must(t, hasStatus(addr, "/debug/pprof/cmdline", http.StatusNotFound))
}
