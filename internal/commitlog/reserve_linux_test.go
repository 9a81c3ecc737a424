package commitlog

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gregor/gregor/internal/kafka/record"
)

func TestReservedBlocksAreGivenBack(t *testing.T) {
	for name, finish := range map[string]func(*Store, *Log) error{
		"by a stop": func(store *Store, _ *Log) error { return store.Close() },
		"by a roll": func(store *Store, l *Log) error {
			defer func() { must(t, store.Close()) }()
			l.mu.Lock()
			defer l.mu.Unlock()
			return l.roll(l.EndOffset())
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := DefaultConfig()
			config.Dirs = []string{t.TempDir()}
			var system unix.Statfs_t
			if must(t, unix.Statfs(config.Dirs[0], &system)); system.Type != unix.EXT4_SUPER_MAGIC {
				t.Skip("the temporary directory is not on ext4")
			}
			store, err := open(config, Options{BrokerID: 1, Now: func() time.Time { return time.UnixMilli(startTime) }})
			must(t, err)
			l, err := store.Create(haha0, hahaID, topicConfig(t))
			must(t, err)

			var written int64
			path := l.active().file.Path()
			inspect := func() (spare, modifiedMs int64) {
				var file unix.Stat_t
				must(t, unix.Stat(path, &file))
				equal(t, "the file's size", file.Size, written)
				return file.Blocks*512 - file.Size, file.Mtim.Nano() / 1e6
			}
			const rounding = 64 << 10
			batch := buildBatch(t, record.None, entry{time: startTime, value: strings.Repeat("v", 300_000)})
			for written < 3*mostReserved {
				_, err := appendBatch(l, batch, 0)
				must(t, err)
				written += int64(len(batch))
				if spare, _ := inspect(); spare > min(written, mostReserved)+rounding {
					t.Fatalf("%d bytes are reserved after %d", spare, written)
				}
			}
			if spare, _ := inspect(); spare < rounding {
				t.Fatalf("only %d bytes are reserved", spare)
			}
			must(t, finish(store, l))
			if spare, modifiedMs := inspect(); spare > rounding || modifiedMs != startTime {
				t.Errorf("%d bytes are still reserved, and the file's time is %d", spare, modifiedMs)
			}
		})
	}
}
