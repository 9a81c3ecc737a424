package tree

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

const sessionID, connectionID = 7, 9

var open = Command{Kind: Open, Caller: Caller{Session: sessionID}, Connection: connectionID, Timeout: 6 * time.Second, Payload: []byte("password")}

func createPacket(path string, flags int32) []byte {
	var e protocol.Encoder
	e.Int32(1)
	e.Int32(int32(protocol.OpCreate))
	e.Text(path)
	e.Text("data")
	protocol.WriteList(&e, []protocol.ACL{{Permissions: protocol.PermAll, Identity: anyone}}, (*protocol.Encoder).ACL)
	e.Int32(flags)
	return e.Bytes
}

// multiPacket joins packets, whose own headers become those of the parts.
func multiPacket(parts ...[]byte) []byte {
	var e protocol.Encoder
	e.Int32(1)
	e.Int32(int32(protocol.OpMulti))
	for _, part := range parts {
		e.Bytes = append(e.Bytes, part[4:8]...)
		e.Bool(false)
		e.Int32(-1)
		e.Bytes = append(e.Bytes, part[8:]...)
	}
	e.Int32(-1)
	e.Bool(true)
	e.Int32(-1)
	return e.Bytes
}

func deletePacket(path string) []byte {
	var e protocol.Encoder
	e.Int32(1)
	e.Int32(int32(protocol.OpDelete))
	e.Text(path)
	e.Int32(protocol.AnyVersion)
	return e.Bytes
}

func submit(packet []byte) Command {
	return Command{Kind: Submit, Caller: open.Caller, Connection: connectionID, Payload: packet}
}

func apply(t *Tree, origin Origin, commands ...Command) (outcomes []Outcome) {
	t.Apply(Entry{Origin: origin, TimeMillis: 1000, Commands: commands}, func(_ Command, o Outcome) { outcomes = append(outcomes, o) })
	return outcomes
}

func sample() *Tree {
	t := New()
	apply(t, Origin{1, 1}, open, submit(createPacket("/a", 0)), submit(createPacket("/a/e", protocol.FlagEphemeral)))
	return t
}

func roundTrip(t *testing.T, tree *Tree) *Tree {
	t.Helper()
	restored, err := Restore(tree.Snapshot())
	if err != nil || !bytes.Equal(restored.Snapshot(), tree.Snapshot()) {
		t.Fatalf("the snapshot does not restore to itself: %v", err)
	}
	return restored
}

func TestEntryProposedTwiceIsAppliedOnceEvenAcrossASnapshot(t *testing.T) {
	tree, create := sample(), submit(createPacket("/n", protocol.FlagSequential))
	apply(tree, Origin{1, 2}, create)
	apply(tree, Origin{2, 1}, create)
	tree = roundTrip(t, tree)
	for _, again := range []Origin{{1, 1}, {1, 2}, {2, 1}} {
		if outcomes := apply(tree, again, create); outcomes != nil {
			t.Errorf("%v was applied again", again)
		}
	}
	if got := apply(tree, Origin{1, 3}, create)[0].Result.Path; got != "/n0000000003" {
		t.Errorf("the next entry created %q", got)
	}
}

func TestWriteFromAConnectionThatLostItsSessionIsRefused(t *testing.T) {
	resume := open
	resume.Kind, resume.Connection = Resume, connectionID+1
	outcomes := apply(sample(), Origin{}, resume, submit(createPacket("/late", 0)))
	if outcomes[0].Displaced != connectionID || !outcomes[1].Refused {
		t.Errorf("outcomes = %+v", outcomes)
	}
}

// These bytes are on users' disks. A change to them needs a new format number.
func TestStoredFormatsStayAsTheyAre(t *testing.T) {
	command := open
	command.Identities = []protocol.Identity{{Scheme: "ip", ID: "::1"}}
	entry := Entry{Origin: Origin{2, 3}, TimeMillis: 4, Commands: []Command{command}}
	tree := empty()
	apply(tree, Origin{2, 3}, open)
	tree.link("/", &node{data: []byte("x"), acl: []protocol.ACL{{Permissions: 31, Identity: anyone}}, stat: protocol.Stat{Czxid: 5, Pzxid: 6}})
	for want, got := range map[string][]byte{
		`00000001 0000000000000002 0000000000000003 0000000000000004 00000001
		 00000001 0000000000000007 0000000000000009 00001770 00000001 000000026970 000000033a3a31 0000000870617373776f7264`: entry.Encode(),
		`00000001 0000000000000001 00000001 0000000000000002 0000000000000003
		 00000001 0000000000000007 0000000000000009 00001770 0000000870617373776f7264
		 00000001 000000012f 0000000178 00000001 0000001f 00000005776f726c64 00000006616e796f6e65
		 0000000000000005` + strings.Repeat("00", 52) + "0000000000000006": tree.Snapshot(),
	} {
		if want = strings.Join(strings.Fields(want), ""); hex.EncodeToString(got) != want {
			t.Errorf("got  %x\nwant %s", got, want)
		}
	}
}

func TestLaterFormatsAreRefusedByNumber(t *testing.T) {
	later := []byte{0, 0, 0, 3}
	_, entryErr := DecodeEntry(later)
	_, snapshotErr := Restore(later)
	for _, err := range []error{entryErr, snapshotErr} {
		if err == nil || !strings.Contains(err.Error(), "format 3") {
			t.Errorf("got %v", err)
		}
	}
}

// A write fires events or changes no node, and leaves a tree that survives a snapshot and an expiry.
func FuzzWrite(f *testing.F) {
	f.Add(createPacket("/a/", protocol.FlagSequential))
	f.Add(deletePacket("/a/e"))
	f.Add(multiPacket(deletePacket("/a/e"), deletePacket("/a"), createPacket("/a", protocol.FlagEphemeral)))
	f.Add(multiPacket(deletePacket("/a/e"), createPacket("/b", protocol.FlagEphemeral), createPacket("/b/c", 0)))
	f.Fuzz(func(t *testing.T, packet []byte) {
		tree, before := sample(), sample()
		outcome := apply(tree, Origin{}, submit(packet))[0]
		before.zxid = tree.zxid
		if len(outcome.Events) == 0 && outcome.Result.Op != protocol.OpSetACL && !bytes.Equal(tree.Snapshot(), before.Snapshot()) {
			t.Fatalf("the tree changed without an event: %+v", outcome)
		}
		restored := roundTrip(t, tree)
		for _, either := range []*Tree{tree, restored} {
			apply(either, Origin{}, Command{Kind: Expire, Caller: open.Caller})
		}
		if !bytes.Equal(roundTrip(t, tree).Snapshot(), restored.Snapshot()) {
			t.Fatal("the tree and its restored copy went different ways")
		}
	})
}

func FuzzEntry(f *testing.F) {
	f.Add(Entry{Origin: Origin{1, 2}, Commands: []Command{submit(deletePacket("/a/e")), {Kind: Expire, Caller: open.Caller}, open}}.Encode())
	f.Add(Entry{TimeMillis: 1, Commands: []Command{submitExtended(ttlPacket("/t", 5)), reap("/t")}}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, err := DecodeEntry(data)
		if err != nil {
			return
		}
		if again, err := DecodeEntry(entry.Encode()); err != nil || !reflect.DeepEqual(again, entry) {
			t.Fatalf("%+v came back as %+v, %v", entry, again, err)
		}
		tree := sample()
		tree.Apply(entry, func(Command, Outcome) {})
		roundTrip(t, tree)
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(sample().Snapshot())
	f.Add(extendedSample().Snapshot())
	f.Fuzz(func(t *testing.T, data []byte) {
		if tree, err := Restore(data); err == nil {
			apply(tree, Origin{}, submit(createPacket("/a/b", 0)), Command{Kind: Expire, Caller: open.Caller})
			roundTrip(t, tree)
		}
	})
}
