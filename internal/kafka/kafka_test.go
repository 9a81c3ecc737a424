package kafka

import (
	"strings"
	"testing"
)

func TestValidateTopic(t *testing.T) {
	for _, name := range []string{"haha", "a.b_c-D9", "...", OffsetsTopic, strings.Repeat("x", 249)} {
		if err := ValidateTopic(name); err != nil {
			t.Errorf("%q: %v", name, err)
		}
	}
	for _, name := range []string{"", ".", "..", "../x", "a/b", "a b", "a\x00", "订单", strings.Repeat("x", 250)} {
		if ValidateTopic(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestIDRoundTrips(t *testing.T) {
	id := NewID()
	if parsed, err := ParseID(id.String()); err != nil || parsed != id || id.IsZero() {
		t.Errorf("%s parsed as %s, %v", id, parsed, err)
	}
	for _, text := range []string{"", "short", "qB0CbK0fSCSXVWMFHROV9w==", "qB0CbK0fSCSXVWMFHROV9wAA"} {
		if _, err := ParseID(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestPlacementAgreesWithKafka(t *testing.T) {
	// "polygenelubricants" hashes to the least integer.
	for group, want := range map[string]int32{"jd-group": 42, "a": 47, "group1": 40, "polygenelubricants": 0} {
		if got := PartitionByHashCode(group, 50); got != want {
			t.Errorf("group %q is in partition %d, want %d", group, got, want)
		}
	}
	for key, want := range map[string]int32{"": 31, "a": 24, "ab": 34, "abc": 7} {
		if got := PartitionByMurmur2([]byte(key), 50); got != want {
			t.Errorf("key %q is in partition %d, want %d", key, got, want)
		}
	}
}
