package offsetlog

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

func unhex(text string) []byte {
	data, err := hex.DecodeString(text)
	if err != nil {
		panic(err)
	}
	return data
}

// Records as real Kafka wrote them.
var (
	key082   = unhex("000000086a642d67726f757000046861686100000000")
	value082 = unhex("0000000000000000007b0000000001a2acf6077c")

	key241   = unhex("000100086a642d67726f75700009636f6d70616374656400000000")
	value241 = unhex("00030000000000000008ffffffff0000000001a2acf83edf")

	groupKey241   = unhex("000200086a642d67726f7570")
	groupValue241 = unhex("00030008636f6e73756d657200000001000572616e676500306a642d636c69656e742d312d32323162376331652d3731" +
		"31302d343733622d393730632d636332316632663537616462000001a2acf841810000000200306a642d636c69656e742d312d32323162" +
		"376331652d373131302d343733622d393730632d636332316632663537616462ffff000b6a642d636c69656e742d31000a2f3132372e30" +
		"2e302e31000493e00000271000000014000100000001000468616861ffffffff000000000000001c000100000001000468616861000000" +
		"020000000000000001ffffffff00306a642d636c69656e742d322d34613737363666662d396461392d343434352d383864372d34313631" +
		"3037653639613662ffff000b6a642d636c69656e742d32000a2f3132372e302e302e31000493e000002710000000140001000000010004" +
		"68616861ffffffff00000000000000180001000000010004686168610000000100000002ffffffff")
)

func mustDecode(t *testing.T, key, value []byte) Entry {
	t.Helper()
	entry, err := Decode(key, value)
	if err != nil {
		t.Fatal(err)
	}
	return entry
}

func TestKafkasRecordsAreReadAndWrittenBackTheSame(t *testing.T) {
	for _, test := range []struct {
		key, value       []byte
		dumpKey, payload string
	}{
		{key241, value241, "offset_commit::group=jd-group,partition=compacted-0", "offset=8"},
		{key241, nil, "offset_commit::group=jd-group,partition=compacted-0", "<DELETE>"},
		{groupKey241, groupValue241, "group_metadata::group=jd-group", `{"protocolType":"consumer","protocol":"range","generationId":1,` +
			`"assignment":"{jd-client-1-221b7c1e-7110-473b-970c-cc21f2f57adb=[haha-0, haha-1],jd-client-2-4a7766ff-9da9-4445-88d7-416107e69a6b=[haha-2]}"}`},
	} {
		entry := mustDecode(t, test.key, test.value)
		if key, payload := entry.DumpText(); key != test.dumpKey || payload != test.payload {
			t.Errorf("dumped as %s %s, want %s %s", key, payload, test.dumpKey, test.payload)
		}
		key, value, err := latest.Encode(entry)
		if err != nil || !bytes.Equal(key, test.key) || !bytes.Equal(value, test.value) {
			t.Errorf("%v encodes as %x %x (%v), want %x %x", entry, key, value, err, test.key, test.value)
		}
	}
}

func TestOffsetVersions(t *testing.T) {
	committed, expires := time.UnixMilli(1798198134652), time.UnixMilli(1798198199999)
	encode := func(version int16) []byte {
		return (&kmsg.OffsetCommitValue{
			Version: version, Offset: 123, LeaderEpoch: 7, Metadata: "m",
			CommitTimestamp: committed.UnixMilli(), ExpireTimestamp: expires.UnixMilli(),
		}).AppendTo(nil)
	}
	for name, test := range map[string]struct {
		value []byte
		want  Offset
	}{
		"0 from Kafka 0.8.2":   {value082, Offset{123, -1, "", committed, time.Time{}, kafka.ID{}}},
		"0 with null metadata": {unhex("0000000000000000007bffff000001a2acf6077c"), Offset{123, -1, "", committed, time.Time{}, kafka.ID{}}},
		"1":                    {encode(1), Offset{123, -1, "m", committed, expires, kafka.ID{}}},
		"2":                    {encode(2), Offset{123, -1, "m", committed, time.Time{}, kafka.ID{}}},
		"3":                    {encode(3), Offset{123, 7, "m", committed, time.Time{}, kafka.ID{}}},
		"4":                    {encode(4), Offset{123, 7, "m", committed, time.Time{}, kafka.ID{}}},
	} {
		want := OffsetEntry("jd-group", kafka.TopicPartition{Topic: "haha"}, &test.want)
		if diff := cmp.Diff(want, mustDecode(t, key082, test.value)); diff != "" {
			t.Errorf("version %s (-want +got):\n%s", name, diff)
		}
	}
}

func TestGroupVersions(t *testing.T) {
	for version := range int16(5) {
		value := kmsg.GroupMetadataValue{
			Version: version, ProtocolType: "consumer", Generation: 4, Protocol: new("range"), Leader: new("a"), CurrentStateTimestamp: 5,
			Members: []kmsg.GroupMetadataValueMember{{MemberID: "a", InstanceID: new("i"), RebalanceTimeoutMillis: 9000, SessionTimeoutMillis: 2000}},
		}
		member := Member{ID: "a", RebalanceTimeout: 2 * time.Second, SessionTimeout: 2 * time.Second}
		want := &Group{ProtocolType: "consumer", Protocol: "range", Leader: "a", Generation: 4}
		if version >= 1 {
			member.RebalanceTimeout = 9 * time.Second
		}
		if version >= 2 {
			want.StateTime = time.UnixMilli(5)
		}
		if version >= 3 {
			member.InstanceID = "i"
		}
		want.Members = []Member{member}
		if diff := cmp.Diff(want, mustDecode(t, groupKey241, value.AppendTo(nil)).Group); diff != "" {
			t.Errorf("version %d (-want +got):\n%s", version, diff)
		}
	}
}

func TestDamageIsToldFromLaterVersions(t *testing.T) {
	for name, test := range map[string]struct {
		key, value []byte
		later      bool
	}{
		"null key":      {nil, value241, false},
		"cut key":       {key241[:9], value241, false},
		"empty value":   {key241, []byte{}, false},
		"cut value":     {groupKey241, groupValue241[:200], false},
		"a later key":   {unhex("0003000167"), nil, true},
		"a later value": {key241, unhex("0005"), true},
	} {
		if _, err := Decode(test.key, test.value); err == nil || errors.Is(err, ErrUnknownVersion) != test.later {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestEncodeRefusesWhatDoesNotFit(t *testing.T) {
	long := strings.Repeat("x", 1<<15)
	for _, entry := range []Entry{GroupEntry(long, nil), OffsetEntry("g", kafka.TopicPartition{}, &Offset{Metadata: long})} {
		if _, _, err := latest.Encode(entry); !errors.Is(err, ErrTooLong) {
			t.Errorf("got %v, want ErrTooLong", err)
		}
	}
}

func TestString(t *testing.T) {
	for want, entry := range map[string]Entry{
		"[jd-group,haha,0] offset=123 committed=2026-12-25T11:28:54.652Z": mustDecode(t, key082, value082),
		`["a\x1b[2J"] deleted`:    GroupEntry("a\x1b[2J", nil),
		"[消费] generation=2 empty": GroupEntry("消费", &Group{Generation: 2}),
	} {
		if got := entry.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSubscriptionNeedsOnlyItsFirstFields(t *testing.T) {
	// Version 1 without the owned partitions that it promises, as sarama writes it.
	topics, err := Subscription(unhex("000100000001000468616861ffffffff"))
	if err != nil || len(topics) != 1 || topics[0] != "haha" {
		t.Errorf("got %q, %v", topics, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(key082, value082)
	f.Add(key241, value241)
	f.Add(groupKey241, groupValue241)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		entry, err := Decode(key, value)
		if err != nil {
			return
		}
		dumpKey, payload := entry.DumpText()
		if text := entry.String() + dumpKey + payload; strings.ContainsAny(text, "\n\r\x1b") {
			t.Fatalf("control character in %q", text)
		}
		key, value, err = latest.Encode(entry)
		if errors.Is(err, ErrTooLong) {
			return
		}
		if diff := cmp.Diff(entry, mustDecode(t, key, value)); diff != "" {
			t.Fatalf("changed by writing and reading (-before +after):\n%s", diff)
		}
	})
}

var latest = Format{Release: kafka.LatestRelease}
