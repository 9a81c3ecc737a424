//go:build interop && full

package znodes_test

import (
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/zkmeta"
)

func TestFullCopyFromAndToTheZooKeeperOfKafka08(t *testing.T) {
	addr := peers.StartZooKeeper34(t).Addr
	wantSecuredRoundTrip(t, addr+"/kafka", startKeeper(t), addr+"/back")
}

func TestFullCopyToAZooKeeperWithoutMultiIsRefused(t *testing.T) {
	wantRefusal(t, newPlace(t).fill().to(placeAt(t, zkmeta.Config{Connect: peers.StartZooKeeper33(t).Addr})), "before 3.4")
}
