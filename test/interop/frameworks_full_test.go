//go:build interop && full

package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
)

const orders = 300

// clusterWithOrders deals the orders out to the partitions in turn, compressed.
func clusterWithOrders(t *testing.T) *testcluster.Cluster {
	cluster := testcluster.Start(t, 3, nil)
	cluster.CreateTopic("orders", partitions, 3, nil)
	var records []*kgo.Record
	for i, line := range strings.Fields(orderLines(0, orders)) {
		records = append(records, &kgo.Record{Topic: "orders", Partition: int32(i % partitions), Value: []byte(line)})
	}
	writer := cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.GzipCompression()))
	testenv.Must(t, writer.ProduceSync(testenv.Context(t), records...).FirstErr())
	return cluster
}

// keepRunning starts a program that is killed when the test ends, and returns its output so far.
func keepRunning(t *testing.T, cmd *exec.Cmd) *testenv.Buffer {
	output := &testenv.Buffer{}
	cmd.Stdout, cmd.Stderr, cmd.Dir = output, output, t.TempDir()
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended, which the test has then seen.
		if err := cmd.Wait(); t.Failed() {
			said := output.String()
			t.Logf("%v:\n%s", err, said[max(0, len(said)-8<<10):])
		}
	})
	return output
}

func wantSameLines(t *testing.T, got, want string) {
	t.Helper()
	testenv.WantEqual(t, "the records", slices.Sorted(strings.Lines(got)), slices.Sorted(strings.Lines(want)))
}

func TestFullSparkStreams(t *testing.T) {
	cluster := clusterWithOrders(t)
	cluster.CreateTopic("loud", 1, 3, nil)
	job := peers.Spark.Compile(t, "testdata/SparkShout.java").Command(t, "SparkShout", bootstrap(addressOf(cluster)), t.TempDir())
	job.Env = append(os.Environ(), "SPARK_LOCAL_IP=127.0.0.1")
	peers.Output(t, job)

	written := peers.Command(t, testenv.Binary(t), "simple-consumer-shell", "--topic", "loud", "--no-wait-at-logend", "--zookeeper", cluster.ZooKeeper)
	wantSameLines(t, peers.Output(t, written), strings.ToUpper(orderLines(0, orders)))
}

func TestFullStormsSpoutResumesFromItsZnodes(t *testing.T) {
	cluster := clusterWithOrders(t)
	path := func(partition int) string { return fmt.Sprint("/spout/billing/partition_", partition) }
	for partition := range partitions {
		zktest.Put(t, cluster.ZK, path(partition), fmt.Sprintf(`{"topology":{"id":"old"},"topic":"orders","partition":%d,"offset":%d}`, partition, alreadyRead))
	}
	server, chroot, _ := strings.Cut(cluster.ZooKeeper, "/")
	host, port, err := net.SplitHostPort(server)
	testenv.Must(t, err)
	output := keepRunning(t, peers.Storm.Compile(t, "testdata/StormSpout.java").Command(t, "StormSpout", host, port, "/"+chroot))

	for partition := range partitions {
		testenv.Eventually(t, "the spout's commit", func() error {
			var stored struct{ Offset int }
			data, _, err := cluster.ZK.Get(t.Context(), path(partition))
			if err != nil || json.Unmarshal(data, &stored) != nil || stored.Offset != orders/partitions {
				return errors.Join(err, fmt.Errorf("it holds %s", data))
			}
			return nil
		})
	}
	var read strings.Builder
	testenv.Eventually(t, "the bolt's output", func() error {
		read.Reset()
		for line := range strings.Lines(output.String()) {
			if record, isRecord := strings.CutPrefix(line, "record "); isRecord {
				read.WriteString(record)
			}
		}
		if count := strings.Count(read.String(), "\n"); count < orders-partitions*alreadyRead {
			return fmt.Errorf("it has %d records", count)
		}
		return nil
	})
	wantSameLines(t, read.String(), orderLines(partitions*alreadyRead, orders))
}

func TestFullConnectCopiesAFile(t *testing.T) {
	cluster, rest := testcluster.Start(t, 3, map[string]string{"offsets.topic.num.partitions": "2"}), "http://"+testenv.FreeAddr(t)
	text := orderLines(0, orders)
	source, sink, properties := testenv.WriteFile(t, "source", text), filepath.Join(t.TempDir(), "sink"), filepath.Join(t.TempDir(), "worker.properties")
	testenv.Must(t, settings.WriteFile(properties, map[string]string{
		"bootstrap.servers": bootstrap(addressOf(cluster)), "group.id": "workers", "listeners": rest,
		"plugin.path": peers.FileConnectors(t), "plugin.discovery": "service_load", "offset.flush.interval.ms": "200",
		"key.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter": "org.apache.kafka.connect.json.JsonConverter",
		"config.storage.topic": "connect-configs", "offset.storage.topic": "connect-offsets", "status.storage.topic": "connect-status",
	}))
	keepRunning(t, peers.Kafka4.Java(t, "org.apache.kafka.connect.cli.ConnectDistributed", properties))

	awaitAnswer(t, http.MethodPut, rest+"/connectors/in/config", fmt.Sprintf(`{"connector.class":"FileStreamSource","file":%q,"topic":"lines"}`, source), `"name":"in"`)
	awaitAnswer(t, http.MethodPut, rest+"/connectors/out/config", fmt.Sprintf(`{"connector.class":"FileStreamSink","file":%q,"topics":"lines"}`, sink), `"name":"out"`)
	awaitAnswer(t, http.MethodGet, rest+"/connectors/in/offsets", "", fmt.Sprintf(`"position":%d}`, len(text)))
	testenv.Eventually(t, "the sink's commit", func() error {
		if offset := committed(t, cluster, "connect-out")[kafka.TopicPartition{Topic: "lines"}]; offset != orders {
			return fmt.Errorf("it is at %d", offset)
		}
		return nil
	})
	copied, err := os.ReadFile(sink)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the copy", string(copied), text)
}

// awaitAnswer repeats a request to Connect, which refuses some while it starts or rebalances.
func awaitAnswer(t *testing.T, method, url, body, phrase string) {
	t.Helper()
	testenv.Eventually(t, url, func() error {
		request, err := http.NewRequestWithContext(testenv.Context(t), method, url, strings.NewReader(body))
		testenv.Must(t, err)
		request.Close = true
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer func() { testenv.Must(t, response.Body.Close()) }()
		if answer, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(answer), phrase) {
			return errors.Join(err, fmt.Errorf("%s: %s", response.Status, answer))
		}
		return nil
	})
}
