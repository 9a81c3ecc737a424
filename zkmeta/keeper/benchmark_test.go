package keeper_test

import (
	"errors"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
)

func BenchmarkStartAndClose(b *testing.B) {
	for b.Loop() {
		k, err := keeper.Start(keeper.Config{Listen: "127.0.0.1:0", InMemory: true})
		testenv.Must(b, err)
		testenv.Must(b, k.Close())
	}
}

func BenchmarkLoneVoter(b *testing.B) {
	benchmarkWrites(b, start(b, keeper.Config{Dir: b.TempDir()}).Addr())
}

// benchmarkWrites times one session's writes, each synced to disk before it is answered.
func benchmarkWrites(b *testing.B, addr string) {
	c := openRaw(b, addr, longSession)
	testenv.Must(b, c.SetDeadline(time.Time{}))
	c.must(b, createRequest("/offset", 0))
	for name, underWay := range map[string]int{"one at a time": 1, "100 at a time": 100} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				var err error
				for range underWay {
					err = errors.Join(err, c.send(setRequest("/offset", "1234567")))
				}
				for range underWay {
					_, receiveErr := c.receive()
					err = errors.Join(err, receiveErr)
				}
				testenv.Must(b, err)
			}
			b.ReportMetric(float64(b.N*underWay)/b.Elapsed().Seconds(), "writes/s")
		})
	}
}

func BenchmarkFollowerOfThree(b *testing.B) {
	c := startCluster(b, keeper.Config{ElectionTimeout: 500 * time.Millisecond})
	_, follower, _ := c.awaitSettled()
	benchmarkWrites(b, c.addr(follower))
}
