package lab

import (
	"fmt"
	"os"
	"runtime"
	"sort"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

const (
	logLength  = 2000
	perSegment = 856
	// sought is the offset that both labs look for.
	sought = 1234
)

// fillSegments starts a broker with a log of several segments, whose records are a second apart.
func fillSegments(x *experiment) (began time.Time) {
	x.start(setup{brokers: 1, settings: settings{"replica.high.watermark.checkpoint.interval.ms": "100"}})
	x.create(topic, 1, settings{"segment.bytes": segmentBytes(perSegment)}, 1)
	began = time.Now().Add(-time.Hour).Truncate(time.Minute)
	records := numbered(0, logLength)
	for i := range records {
		records[i].Timestamp = began.Add(time.Duration(i) * time.Second)
	}
	x.fill(records)
	x.Say("We send %d records, a batch each, to a topic with segment.bytes=%s.", logLength, segmentBytes(perSegment))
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
	x.step("A log rolls to a new file when the next batch would not fit")
	began := fillSegments(x)
	all := x.showSegments()
	x.check(len(all) > 1 && all[1].base == int64(len(all[0].batches)), "The first file holds %d records, offsets 0 to %d. So the second is named %s.",
		len(all[0].batches), len(all[0].batches)-1, all[min(1, len(all)-1)].name())

	x.step("By offset: the names alone say which file to open")
	home := segmentFor(all, sought)
	printed := x.gregor("consume --zookeeper $ZK --topic %s --partition 0 --offset %d --max-messages 1", topic, sought)
	x.check(strings.TrimSpace(printed) == x.valuesIn(home.batches[sought-home.base])[0], "That record is in %s, the last name that is not above %d.", home.name(), sought)

	x.step("By time: each segment has a time index")
	moment := began.Add(sought*time.Second - time.Second/2)
	entries, path := x.index(home, format.TimeIndex)
	entry, found := entryFor(entries, moment.UnixMilli()), x.offsetAt(first, moment.UnixMilli())
	const clock = "15:04:05.0"
	x.Say("The records are stamped a second apart. Which is the first at or after %s? The nearest earlier entry of the time index says \"%s is offset %d\", and the broker reads on from there.",
		moment.Format(clock), time.UnixMilli(entry.Key).Format(clock), entry.Value)
	x.check(found == sought && entry.Value <= found, "It answers with offset %d.", found)
	x.suggest("dump-log %s", x.typed(path))

	ownFirst := true
	for _, s := range all {
		ownFirst = ownFirst && s.base == s.batches[0].BaseOffset()
	}
	x.conclude(ownFirst, "Each of the %d segments is named after its own first offset, not after the last of the one before. Only the newest is written to.", len(all))
}

func readPath(x *experiment) {
	x.step(fmt.Sprintf("A binary search of the file names finds the segment of offset %d", sought))
	fillSegments(x)
	home := segmentFor(x.showSegments(), sought)
	x.Say("It must be in %s.", home.name())

	x.step("A binary search of its index finds a place just before the record")
	entries, path := x.index(home, format.OffsetIndex)
	entry := entryFor(entries, sought)
	x.gregor("dump-log %s", x.typed(path))
	x.check(len(entries) < len(home.batches)/10, "The index is sparse: %d entries for %d records, one for every 4 KiB of log. The last that is not past %d is offset %d, at byte %d.",
		len(entries), len(home.batches), sought, entry.Key, entry.Value)

	x.step("A short scan of the log finds the bytes")
	batch, at, passed := scan(x, home, entry.Value)
	x.Say("After passing %d batches, we are at byte %d:", passed, at)
	showBytes(x, batch)
	printed := x.gregor("consume --zookeeper $ZK --topic %s --partition 0 --offset %d --max-messages 1", topic, sought)
	x.check(strings.TrimSpace(printed) == x.valuesIn(batch)[0], "The broker finds the record that we found.")

	x.step("The kernel sends those bytes from the page cache")
	showSendfile(x)
	x.conclude(at-entry.Value <= 4096+int64(batch.Size()), "Two binary searches and a scan of %d bytes found one record among %d. "+
		"The file is already in the form that consumers read, so the broker sends it as it is.", at-entry.Value, logLength)
}

func scan(x *experiment, s segment, from int64) (found record.Batch, at int64, passed int) {
	for at = from; ; at, passed = at+int64(found.Size()), passed+1 {
		var err error
		found, _, err = record.Next(s.data[at:])
		if x.must(err); found.LastOffset() >= sought {
			return found, at, passed
		}
	}
}

func showBytes(x *experiment, batch record.Batch) {
	const offsetEnd, lengthEnd = 8, 12
	x.table(
		fmt.Sprintf("% x\toffset %d", batch[:offsetEnd], batch.BaseOffset()),
		fmt.Sprintf("% x\t%d bytes follow", batch[offsetEnd:lengthEnd], batch.Size()-lengthEnd),
		"...\tchecksum, times, producer, count",
		fmt.Sprintf("% x\tthe record, with the value %q", batch[record.BatchHeaderSize:], x.valuesIn(batch)[0]),
	)
}

func showSendfile(x *experiment) {
	const fetched, direct = "gregor_fetched_bytes_total", "gregor_network_sendfile_bytes_total"
	fetchedBefore, directBefore := x.metric(1, fetched), x.metric(1, direct)
	diskBefore, diskKnown := diskReads(x.cluster.Broker(1).PID())
	x.Say("A consumer reads all %d records. The broker's counters, at http://%s/metrics, grow by:", len(x.readAll(first)), x.httpAddrs[1])
	if runtime.GOOS == "linux" { // A broker counts after it has sent.
		x.until("the broker has used sendfile", func() bool { return x.metric(1, direct) > directBefore })
	}
	sent := x.metric(1, direct) - directBefore
	x.table(row(fetched, x.metric(1, fetched)-fetchedBefore), row(direct, sent))
	if diskAfter, _ := diskReads(x.cluster.Broker(1).PID()); diskKnown {
		x.Say("Meanwhile the kernel read %d bytes from disk for it. Whatever is still in the page cache needs none.", diskAfter-diskBefore)
	}
	if runtime.GOOS != "linux" {
		x.Say("Gregor uses sendfile only on Linux. Here it copies the bytes.")
		return
	}
	x.check(sent > 0, "%d bytes went from file to socket by sendfile, without entering the broker's memory.", sent)
}

// diskReads is how many bytes a process has had read from disk, where the system tells.
func diskReads(pid int) (count int64, known bool) {
	counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	if err != nil {
		return 0, false
	}
	_, rest, _ := strings.Cut(string(counters), "\nread_bytes:")
	_, err = fmt.Sscan(rest, &count)
	return count, err == nil
}
