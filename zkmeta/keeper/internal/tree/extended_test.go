package tree

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

func containerPacket(path string) []byte {
	packet := createPacket(path, protocol.FlagContainer)
	packet[7] = byte(protocol.OpCreateContainer)
	return packet
}

func ttlPacket(path string, millis int64) []byte {
	e := protocol.Encoder{Bytes: createPacket(path, protocol.FlagTTL)}
	e.Bytes[7] = byte(protocol.OpCreateTTL)
	e.Int64(millis)
	return e.Bytes
}

func submitExtended(packet []byte) Command {
	command := submit(packet)
	command.Kind = SubmitExtended
	return command
}

func reap(path string) Command { return Command{Kind: Reap, Payload: []byte(path)} }

// extendedSample has an emptied container, and a node that may live until 1500 ms.
func extendedSample() *Tree {
	t := sample()
	apply(t, Origin{}, submitExtended(containerPacket("/c")), submit(createPacket("/c/x", 0)), submit(deletePacket("/c/x")),
		submitExtended(ttlPacket("/t", 500)))
	return t
}

func TestDueNodesAreKnownAfterASnapshot(t *testing.T) {
	tree := roundTrip(t, extendedSample())
	for now, want := range map[int64][]string{1500: {"/c"}, 1501: {"/c", "/t"}} {
		if got := tree.Due(now); !slices.Equal(got, want) {
			t.Errorf("at %d ms %v are due, want %v", now, got, want)
		}
	}
}

func TestReapSparesANodeThatChangedAfterItWasFoundDue(t *testing.T) {
	for name, meanwhile := range map[string][]Command{
		"it has a child":         {submit(createPacket("/c/y", 0))},
		"it is a new container":  {submit(deletePacket("/c")), submitExtended(containerPacket("/c"))},
		"it is now a plain node": {submit(deletePacket("/c")), submit(createPacket("/c", 0))},
		"its TTL has begun anew": {submit(deletePacket("/c")), submitExtended(ttlPacket("/c", 1))},
	} {
		tree := extendedSample()
		apply(tree, Origin{}, append(meanwhile, reap("/c"))...)
		if _, exists := tree.Stat("/c"); !exists {
			t.Errorf("it was deleted, although %s", name)
		}
	}
}

// The first release logged such a multi, and refused it. Its log must give the same tree today.
func TestContainerInALogOfFormat1StaysRefused(t *testing.T) {
	multi := multiPacket(createPacket("/b", 0), createPacket("/c", protocol.FlagContainer))
	outcomes := apply(sample(), Origin{}, submit(multi), submitExtended(multi))
	if old, current := outcomes[0].Result.Parts[1].Code, outcomes[1].Result.Parts[1].Code; old != protocol.Unimplemented || current != protocol.OK {
		t.Errorf("the codes are %d and %d", old, current)
	}
}

// These bytes are on users' disks. A change to them needs a new format number.
func TestFormat2StaysAsItIs(t *testing.T) {
	entry := Entry{TimeMillis: 4, Commands: []Command{submitExtended([]byte("x")), reap("/c")}}
	tree := empty()
	tree.link("/", &node{})
	tree.link("/c", &node{lifetime: whileUsed})
	tree.link("/t", &node{lifetime: 500})
	blank := "ffffffff 00000000" + strings.Repeat("00", 68)
	for want, got := range map[string][]byte{
		`00000002 0000000000000000 0000000000000000 0000000000000004 00000002
		 00000005 0000000000000007 0000000000000009 00000000 00000000 0000000178
		 00000006 0000000000000000 0000000000000000 00000000 00000000 000000022f63`: entry.Encode(),
		`00000002 0000000000000000 00000000 00000000 00000003
		 000000012f` + blank + `0000000000000000
		 000000022f63` + blank + `ffffffffffffffff
		 000000022f74` + blank + `00000000000001f4`: tree.Snapshot(),
	} {
		want = strings.Join(strings.Fields(want), "")
		if hex.EncodeToString(got) != want {
			t.Errorf("got  %x\nwant %s", got, want)
		}
	}
}
