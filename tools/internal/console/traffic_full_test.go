//go:build interop && full

package console

import (
	"path/filepath"
	"testing"
)

func TestFullTraffic(t *testing.T) {
	v := runConsole(t, "up", "--trace", filepath.Join(t.TempDir(), "trace.jsonl"), "--dir", t.TempDir(), "--port", "0", "--zookeeper-port", "0",
		"--override", "offsets.topic.num.partitions=2")
	v.awaitEvent("the console found 3 brokers")
	for _, topic := range []string{"haha", "hoho"} {
		v.act(action{Do: "create-topic", Topic: topic, Count: 1, Replicas: 3})
	}
	await(v, "cluster", func(o overview) bool {
		return len(o.Picture.Topics) == 2 && o.Picture.Topics[1].Partitions[0].HighWatermark == 0
	})
	v.awaitEnds(3, 0)
	v.browse("traffic.cjs", scene{Markup: markup}, "diagram", "rebalance", "folding")
}
