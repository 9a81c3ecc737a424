package lab

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/znode"
)

func readPath(x *experiment) {
	x.step(fmt.Sprintf("A consumer asks for offset %d (gregor.era=0.8)", sought))
	fillSegments(x, oldEra)
	fetched := fetchSought(x)

	x.step("A binary search of the file names finds the segment")
	home := segmentFor(x.showSegments(), sought)
	x.Say("It must be in %s.", home.name())

	x.step("A binary search of its index finds a place just before the record")
	entries, path := x.index(home, format.OffsetIndex)
	entry := entryFor(entries, sought)
	x.gregor("dump-log %s", x.typed(path))
	x.check(len(entries) < len(home.batches)/10, "The index is sparse: %d entries for %d records, one for every 4 KiB of log. The last that is not past %d is offset %d, at byte %d.",
		len(entries), len(home.batches), sought, entry.Key, entry.Value)

	x.step("A short scan of the log finds the bytes")
	message, at, passed := scan(x, home, entry.Value)
	x.Say("After passing %d messages, we are at byte %d:", passed, at)
	showMessage(x, message)
	x.check(fetched == x.valuesIn(message)[0], "The broker found the record that we found.")

	x.step("Since Kafka 0.11 the search is the same, and ends at a batch")
	fillSegments(x, today)
	home = segmentFor(x.segments(1, first), sought)
	entries, _ = x.index(home, format.OffsetIndex)
	batch, _, _ := scan(x, home, entryFor(entries, sought).Value)
	showBatch(x, batch)
	printed := x.gregor("consume --zookeeper $ZK --topic %s --partition 0 --offset %d --max-messages 1", topic, sought)
	x.check(strings.TrimSpace(printed) == x.valuesIn(batch)[0], "The record takes %d bytes where it took %d. Records that are sent together share the header; see the batching lab.", batch.Size(), message.Size())

	x.step("The kernel sends those bytes from the page cache")
	showSendfile(x)
	x.conclude(at-entry.Value <= 4096+int64(message.Size()), "Two binary searches and a scan of %d bytes found one record among %d. "+
		"The file is already in the form that consumers read, so the broker sends it as it is.", at-entry.Value, logLength)
}

// fetchSought draws what a consumer does for one record, and returns the value.
func fetchSought(x *experiment) string {
	mark := x.mark()
	x.must(x.reader(x.oldConsumer(group)).CommitSync(x.ctx, consumer.Offsets{first: sought}))
	config := x.oldConsumer(group)
	config.ClientID = "reader"
	got := x.take(x.reader(config, first), 1)[0]
	lookups, dial := routeTaken(x, mark, config.ClientID)
	path, err := znode.OffsetPath(group, first)
	x.must(err)
	fetch := x.since(mark).by(config.ClientID, "Fetch")[0]
	x.Say("Its group has committed that offset. This is from the trace:")
	x.draw(lookups, x.since(mark).by(config.ClientID, "getData").at(path), exchanges{dial, fetch})
	x.check(got.Offset == sought && fetch.Records > 1, "The consumer names the offset, and the broker keeps no place for it. One fetch brought that record and the next %d.", fetch.Records-1)
	return string(got.Value)
}

func scan(x *experiment, s segment, from int64) (found record.Batch, at int64, passed int) {
	for at = from; ; at, passed = at+int64(found.Size()), passed+1 {
		var err error
		found, _, err = record.Next(s.data[at:])
		x.must(err)
		if found.LastOffset() >= sought {
			return found, at, passed
		}
	}
}

// Where the first two fields end, in every format.
const offsetEnd, lengthEnd = 8, 12

func framingRows(batch record.Batch) []string {
	return []string{
		fmt.Sprintf("% x\toffset %d", batch[:offsetEnd], batch.BaseOffset()),
		fmt.Sprintf("% x\t%d bytes follow", batch[offsetEnd:lengthEnd], batch.Size()-lengthEnd),
	}
}

func showMessage(x *experiment, message record.Batch) {
	const checksumEnd, attributesEnd, keyEnd, valueAt = 16, 18, 22, 26
	x.require(message.Magic() == 0, "era 0.8 writes messages of format 0")
	x.table(append(framingRows(message),
		fmt.Sprintf("% x\tchecksum", message[lengthEnd:checksumEnd]),
		fmt.Sprintf("% x\tformat 0, and no compression", message[checksumEnd:attributesEnd]),
		fmt.Sprintf("% x\ta key of length -1: none", message[attributesEnd:keyEnd]),
		fmt.Sprintf("% x\ta value of %d bytes", message[keyEnd:valueAt], len(message[valueAt:])),
		fmt.Sprintf("% x\t%q", message[valueAt:], x.valuesIn(message)[0]),
	)...)
}

func showBatch(x *experiment, batch record.Batch) {
	x.table(append(framingRows(batch),
		fmt.Sprintf("...\tleader epoch, format %d, checksum, times, producer, count", batch.Magic()),
		fmt.Sprintf("% x\tthe record, with the value %q", batch[record.BatchHeaderSize:], x.valuesIn(batch)[0]),
	)...)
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
