package lab

import (
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/commitlog/format"
)

const (
	logLength  = 2000
	perSegment = 856
	// sought is the offset that this lab and read-path look for.
	sought = 1234
)

// fillSegments starts a broker with a log of several segments, whose records are a second apart.
func fillSegments(x *experiment, era string) (began time.Time) {
	x.start(setup{brokers: 1, traced: true, settings: settings{"gregor.era": era, "replica.high.watermark.checkpoint.interval.ms": "100"}})
	x.create(topic, 1, settings{"segment.bytes": logBytes(era, perSegment)}, 1)
	began = time.Now().Add(-time.Hour).Truncate(time.Minute)
	records := numbered(0, logLength)
	for i := range records {
		records[i].Timestamp = began.Add(time.Duration(i) * time.Second)
	}
	x.fill(records)
	x.Say("We send %d records, one at a time, to a topic with segment.bytes=%s.", logLength, logBytes(era, perSegment))
	return began
}

// segmentFor and entryFor are the two binary searches: for the last one that is not past the key.
func segmentFor(all []segment, offset int64) segment {
	return all[max(0, sort.Search(len(all), func(i int) bool { return all[i].base > offset })-1)]
}

func entryFor(entries []format.IndexEntry, key int64) format.IndexEntry {
	return entries[max(0, sort.Search(len(entries), func(i int) bool { return entries[i].Key > key })-1)]
}

func segments(x *experiment) {
	x.step("In Kafka 0.8, a log rolls to a new file when the next message would not fit (gregor.era=0.8)")
	fillSegments(x, oldEra)
	old := x.showSegments()
	x.check(len(old) > 1 && old[1].base == int64(len(old[0].batches)), "The first file holds %d records, offsets 0 to %d. So the second is named %s.",
		len(old[0].batches), len(old[0].batches)-1, old[min(1, len(old)-1)].name())
	sizes := x.showDirectory()
	index := func(s segment) int64 { return sizes[strings.TrimSuffix(s.name(), format.Log)+format.OffsetIndex] }
	newest := old[len(old)-1]
	x.check(len(sizes) == 2*len(old) && index(newest) > int64(len(newest.data)),
		"A segment is a .log and an .index, and there is nothing else. The newest index is made at its full size, %d bytes of zeros, and cut to its entries when the log rolls.", index(newest))

	x.step("By offset: the names alone say which file to open")
	home := segmentFor(old, sought)
	message := home.batches[sought-home.base]
	printed := x.gregor("consume --zookeeper $ZK --topic %s --partition 0 --offset %d --max-messages 1", topic, sought)
	x.check(strings.TrimSpace(printed) == x.valuesIn(message)[0], "That record is in %s, the last name that is not above %d.", home.name(), sought)
	x.check(message.Magic() == 0, "It is a message of format 0, which has no time. Asked for a time, Kafka 0.8 could only name a segment, by when its file was last written.")

	x.step("Later releases added times, and more files")
	began := fillSegments(x, today)
	all := x.segments(1, first)
	findByTime(x, segmentFor(all, sought), began)

	misnamed := func(s segment) bool { return s.base != s.batches[0].BaseOffset() }
	x.conclude(!slices.ContainsFunc(slices.Concat(old, all), misnamed),
		"In both eras, each of the %d segments is named after its own first offset, not after the last of the one before. Only the newest is written to.", len(all))
}

// laterFiles says, by a file's ending, which release added it.
var laterFiles = []struct{ ending, since, purpose string }{
	{format.TimeIndex, "0.10.1", "From a time to an offset"},
	{format.EpochsFile, "0.11", "Where each leader's records begin; see the truncation lab"},
	{".snapshot", "0.11", "Each producer's last sequence number; see the idempotence lab"},
	{format.PartitionFile, "2.8", "The topic's id, which tells it from an earlier one of its name"},
}

func findByTime(x *experiment, home segment, began time.Time) {
	entries, path := x.index(home, format.TimeIndex)
	rows, sizes := []string{"NEW\tSINCE\tFOR"}, x.showDirectory()
	for _, later := range laterFiles {
		for name := range sizes {
			if name == later.ending || filepath.Ext(name) == later.ending {
				rows = append(rows, row(later.ending, later.since, later.purpose))
				break
			}
		}
	}
	x.table(rows...)
	moment := began.Add(sought*time.Second - time.Second/2)
	entry, found := entryFor(entries, moment.UnixMilli()), x.offsetAt(first, moment.UnixMilli())
	const clock = "15:04:05.0"
	x.Say("The records are stamped a second apart. Which is the first at or after %s? The nearest earlier entry of the time index says \"%s is offset %d\", and the broker reads on from there.",
		moment.Format(clock), time.UnixMilli(entry.Key).Format(clock), entry.Value)
	x.check(found == sought && entry.Value <= found, "It answers with offset %d.", found)
	x.suggest("dump-log %s", x.typed(path))
}
