//go:build interop && full

package commitlog_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestFullFiveThousandPartitionsWithFewDescriptors(t *testing.T) {
	const partitions = 5000
	limited := testenv.WriteFile(t, "limited", fmt.Sprintf("#!/bin/sh\nulimit -n 1024 && exec %q \"$@\"\n", testenv.Binary(t)))
	testenv.Must(t, os.Chmod(limited, 0o755))
	ctx := t.Context()
	cluster, err := localcluster.Start(ctx, localcluster.Config{Brokers: 1, Binary: limited, Dir: t.TempDir(), Logger: testenv.Logger(t)})
	testenv.Must(t, err)
	testenv.Cleanup(t, cluster.Close)
	broker := cluster.Broker(1)
	client := connect(t, broker.Addr, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.UnknownTopicRetries(-1))
	_, err = kadm.NewClient(client).CreateTopic(ctx, partitions, 1, nil, "haha")
	testenv.Must(t, err)

	var records []*kgo.Record
	var want []stored
	for partition := range int32(partitions) { // large enough to go out by sendfile
		records = append(records, &kgo.Record{Topic: "haha", Partition: partition, Value: fmt.Appendf(nil, "%03000d", partition)})
	}
	testenv.Must(t, client.ProduceSync(testenv.Context(t), records...).FirstErr())
	for _, r := range records {
		want = append(want, stored{Topic: "haha", Partition: r.Partition, Timestamp: r.Timestamp.UnixMilli(), Value: r.Value})
	}
	sameRecords(t, "as written", consumeAll(t, broker.Addr, []string{"haha"}), want)

	testenv.Must(t, broker.Kill())
	testenv.Must(t, broker.Start(ctx))
	sameRecords(t, "after a crash", consumeAll(t, broker.Addr, []string{"haha"}), want)
	testenv.Must(t, broker.Stop())
	output, err := os.ReadFile(broker.OutputPath())
	if testenv.Must(t, err); strings.Contains(string(output), "too many open files") {
		t.Errorf("the broker ran out of descriptors:\n%.3000s", output)
	}
}
