//go:build interop

package znodes_test

import (
	"testing"

	"github.com/gregor/gregor/test/peers"
)

func TestInteropCopyFromZooKeeperToTheKeeperAndBack(t *testing.T) {
	addr := peers.StartZooKeeper(t).Addr
	wantSecuredRoundTrip(t, addr+"/kafka", startKeeper(t), addr+"/back")
}
