package perf

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestProducerLinesAreKafkas(t *testing.T) {
	var out strings.Builder
	start := time.Unix(0, 0)
	acks := acknowledgements{out: &out, interval: 6 * time.Second, window: tally{since: start}, total: tally{since: start}}
	for n := 1; n <= 1000; n++ {
		now := start.Add(time.Duration(n) * 10 * time.Millisecond)
		acks.count(megabyte/2, now.Add(-time.Duration(n)*time.Millisecond), now, nil)
	}
	acks.printTotal(start.Add(10 * time.Second))
	const want = "600 records sent, 100.0 records/sec (50.00 MB/sec), 300.5 ms avg latency, 600.0 ms max latency.\n" +
		"1000 records sent, 100.000000 records/sec (50.00 MB/sec), 500.50 ms avg latency, 1000.00 ms max latency, " +
		"500 ms 50th, 950 ms 95th, 990 ms 99th, 999 ms 99.9th.\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestPacerKeepsItsRateAfterALateRecord(t *testing.T) {
	start := time.Unix(0, 0)
	pace := pacer{perSecond: 4, start: start}
	for _, step := range []struct{ at, wait time.Duration }{{0, 0}, {0, 250}, {625, -125}, {625, 125}} {
		if got := pace.next(start.Add(step.at * time.Millisecond)); got != step.wait*time.Millisecond {
			t.Errorf("at %d ms: wait %s, want %d ms", step.at, got, step.wait)
		}
	}
}

func TestPayloadsAreDrawnFromEveryPiece(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	payloads, err := DrawnFrom([]byte("a;;bc;"), ";", random)
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for n := range int64(100) {
		seen[string(payloads(n))] = true
	}
	if len(seen) != 2 || !seen["a"] || !seen["bc"] {
		t.Errorf("drew %v", seen)
	}
	if _, err := DrawnFrom([]byte(";"), ";", random); err == nil {
		t.Error("a text without payloads was accepted")
	}
}
