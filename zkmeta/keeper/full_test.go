//go:build interop && full

package keeper_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/test/peers"
)

func TestFullKafka39RunsOnTheKeeper(t *testing.T) {
	wantKafkaToRun(t, peers.Kafka39, kversion.Stable())
}
