package groups

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// tenToHundred is a topic of two partitions, each holding offsets 10 to 99, written at that many seconds.
type tenToHundred struct{}

func (tenToHundred) Partitions(context.Context, string) ([]route.Partition, error) {
	return make([]route.Partition, 2), nil
}

func (tenToHundred) ListOffsets(_ context.Context, partitions []kafka.TopicPartition, at int64) (Offsets, error) {
	offsets := Offsets{}
	for _, tp := range partitions {
		switch {
		case at == route.Latest:
			offsets[tp] = 100
		case at > 99_000:
			offsets[tp] = route.NoOffset
		default:
			offsets[tp] = max(10, (at+999)/1000)
		}
	}
	return offsets, nil
}

func TestResetTargetsStayInsideTheLog(t *testing.T) {
	group := Group{Offsets: Offsets{haha0: 40}}
	for name, test := range map[string]struct {
		target Target
		want   int64
	}{
		"earliest":          {ToEarliest(), 10},
		"latest":            {ToLatest(), 100},
		"current":           {ToCurrent(), 40},
		"offset":            {ToOffset(55), 55},
		"below the start":   {ToOffset(0), 10},
		"past the end":      {ToOffsets(Offsets{haha0: 5000}), 100},
		"back":              {ShiftBy(-15), 25},
		"on, overflowing":   {ShiftBy(math.MaxInt64), 100},
		"a time":            {ToTime(time.UnixMilli(20_500)), 21},
		"after all records": {ToTime(time.Unix(500, 0)), 100},
		"before 1970":       {ToTime(time.UnixMilli(-1)), 10},
	} {
		moves, err := PlanReset(t.Context(), tenToHundred{}, group, []kafka.TopicPartition{haha0, haha0}, test.target)
		if err != nil || len(moves) != 1 || moves[0].To != test.want || *moves[0].From != 40 {
			t.Errorf("%s: got %+v, %v; want offset %d", name, moves, err, test.want)
		}
	}
}

func TestResetRefusals(t *testing.T) {
	both := []kafka.TopicPartition{haha0, haha1}
	if _, err := PlanReset(t.Context(), tenToHundred{}, Group{Offsets: Offsets{haha0: 40}}, both, ShiftBy(1)); err == nil || !strings.Contains(err.Error(), "haha-1") {
		t.Errorf("shifting no offset: %v", err)
	}
	if _, err := PlanReset(t.Context(), tenToHundred{}, Group{Members: []Member{{ID: "m"}}}, both, ToLatest()); !errors.Is(err, ErrActive) {
		t.Errorf("a live group: %v", err)
	}
	if _, err := Resolve(t.Context(), tenToHundred{}, Selection{"haha", []int32{2}}); err == nil {
		t.Error("a partition that does not exist was selected")
	}
}

func TestTimesAndDurations(t *testing.T) {
	for text, want := range map[string]int64{
		"2020-09-13T12:26:40.123": 1600000000123, "2020-09-13T12:26:40Z": 1600000000000, "2020-09-13": 1599955200000,
		"2020-09-13T14:26:40.000+02:00": 1600000000000, "2020-09-13T14:26:40+0200": 1600000000000,
		"13/09/2020": -1, "1969-01-01": -1, "": -1,
	} {
		if got, err := ParseDateTime(text); (err != nil) != (want < 0) || err == nil && got.UnixMilli() != want {
			t.Errorf("%q is %v, %v; want %d ms", text, got, err, want)
		}
	}
	for text, want := range map[string]time.Duration{
		"PT30M": 30 * time.Minute, "P1DT2H0M1.5S": 26*time.Hour + 1500*time.Millisecond, "p2d": 48 * time.Hour, "90m": 90 * time.Minute,
		"P": -1, "PT": -1, "P1M": -1, "-5m": -1, "PT99999999999H": -1, "30": -1,
	} {
		if got, err := ParseDuration(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
}

func FuzzArguments(f *testing.F) {
	for _, seed := range []string{"haha:0,1", "P1DT2H3M4.5S", "2020-09-13T12:26:40.000+02:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if selection, err := ParseSelection(text); err == nil && kafka.ValidateTopic(selection.Topic) != nil {
			t.Errorf("selected topic %q", selection.Topic)
		}
		if duration, err := ParseDuration(text); err == nil && duration < 0 {
			t.Errorf("duration %v", duration)
		}
		if at, err := ParseDateTime(text); err == nil && at.UnixMilli() < 0 {
			t.Errorf("time %v", at)
		}
	})
}

func TestOwnersAreMatchedToMembers(t *testing.T) {
	got := membersOwning([]string{"g_c1", "g_idle"}, map[kafka.TopicPartition]string{haha0: "g_c1-10", haha1: "stranger-0"})
	want := []Member{
		{ID: "g_c1", Partitions: []Claim{{haha0, "g_c1-10"}}},
		{ID: "g_idle", Partitions: []Claim{}},
		{ID: "stranger-0", Partitions: []Claim{{haha1, "stranger-0"}}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
