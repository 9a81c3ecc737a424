//go:build interop

package broker_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/test/testenv"
)

// child is a broker in a process of its own, whose memory can be capped and measured.
type child struct {
	*process.Process
	addr, output string
	settings     values
}

var capMiB = flag.Int("cap", 512, "the memory, in MiB, that a broker in a process of its own may map")

// startChild has the kernel refuse the broker any writable memory past the cap, touched or not.
// Go dies of that.
func startChild(t *testing.T, own values) child {
	b := child{addr: testenv.FreeAddr(t), output: filepath.Join(t.TempDir(), "broker.log")}
	b.settings = with(loneSettings(t, own), clientsApart)
	b.settings["listeners"] = "PLAINTEXT://" + b.addr + ",INSIDE://127.0.0.1:0"
	// A build with cgo, which no release is, would map 8 MiB of stack for each thread.
	limits := fmt.Sprintf(`ulimit -d %d && ulimit -s 256 && GOMEMLIMIT= exec "$0" "$@"`, *capMiB<<10)
	args := []string{"-c", limits, testenv.Binary(t), "broker"}
	for name, value := range b.settings {
		args = append(args, "--override", name+"="+value)
	}
	var err error
	b.Process, err = process.Start(exec.Command("sh", args...), b.output)
	testenv.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() && !b.Running() {
			t.Logf("the broker is dead:\n%.300s", regexp.MustCompile(`(?m)^time=.*\n`).ReplaceAllString(b.log(t), ""))
		}
		testenv.Must(t, b.Kill())
	})
	testenv.Eventually(t, "the broker", func() error { return contains(b.log(t), "is serving") })
	return b
}

func (b child) log(t *testing.T) string {
	output, err := os.ReadFile(b.output)
	testenv.Must(t, err)
	return string(output)
}

// The figures of /proc/<pid>/status that matter here. Go never unmaps its heap, so both are peaks.
const (
	resident = "VmHWM"
	mapped   = "VmData"
)

func (b child) peakMiB(t *testing.T, figure string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.PID()))
	testenv.Must(t, err)
	_, rest, _ := strings.Cut(string(status), figure+":")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	testenv.Must(t, err)
	return kibibytes >> 10
}

func TestInteropABrokerUnderSiegeServesWithinItsMemoryCap(t *testing.T) {
	b := startChild(t, values{"zookeeper.session.timeout.ms": "4000"})
	testenv.Must(t, contains(b.log(t), "memory is capped"))
	r := dialRaw(t, b.addr).create("healthy").create("sample").create("large")
	for range 4 {
		r.produce("large", 9, strings.Repeat("x", 900_000))
	}
	ctx, endSiege := context.WithCancel(t.Context())
	defer endSiege()
	var healthy errgroup.Group
	var acknowledged []string
	healthy.Go(func() (err error) {
		acknowledged, err = produceUntil(ctx, t, b.addr)
		return err
	})

	release := stallConnections(t, b.addr, 1000)
	sendMalformed(t, b.addr, sampleRequests(r), 10_000)
	t.Logf("before the bombs: %d MiB mapped", b.peakMiB(t, mapped))
	sendBombs(t, b.addr)
	endSiege()
	testenv.Must(t, healthy.Wait())
	release()

	t.Logf("at most %d MiB mapped and %d resident; %d records acknowledged", b.peakMiB(t, mapped), b.peakMiB(t, resident), len(acknowledged))
	if len(acknowledged) == 0 {
		t.Error("the healthy client was not served")
	}
	testenv.Must(t, b.Kill()) // So that the restart checks every batch.
	output := b.log(t)
	if _, report, found := strings.Cut(output, "bug while serving"); found || len(output) > 1<<20 {
		t.Errorf("the log has %d bytes, and this report of a bug: %.2000s", len(output), report)
	}
	again := startLone(t, b.settings)
	dialRaw(t, again.Addr()).create("healthy").expectAll("healthy", acknowledged)
}

// produceUntil never retries, so that any failure or dropped connection shows.
func produceUntil(ctx context.Context, t *testing.T, addr string) (acknowledged []string, err error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.DefaultProduceTopic("healthy"), kgo.RecordRetries(0), kgo.RequestRetries(0),
		kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProduceRequestTimeout(testenv.Patience))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var slowest time.Duration
	for pace := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-pace {
		content, began := fmt.Sprintf("%010000d", len(acknowledged)), time.Now()
		if err := client.ProduceSync(t.Context(), kgo.StringRecord(content)).FirstErr(); err != nil {
			return nil, fmt.Errorf("the healthy client, after %d records: %w", len(acknowledged), err)
		}
		acknowledged, slowest = append(acknowledged, content), max(slowest, time.Since(began))
	}
	t.Logf("the healthy client's slowest produce took %v", slowest)
	return acknowledged, nil
}

func (r *raw) expectAll(topic string, want []string) {
	r.t.Helper()
	var got []string
	for {
		more := contentsOf(r.t, r.fetch(fetchRequest(topic, 1, int64(len(got)), 1<<20), 12).RecordBatches)
		if got = append(got, more...); len(more) == 0 {
			break
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("%s holds %d records, which are not the %d that were acknowledged", topic, len(got), len(want))
	}
}

// stallConnections opens connections that stop in every way: together they offer twice the cap.
func stallConnections(t *testing.T, addr string, count int) (release func()) {
	unfinished := encodeRequest(produceRequest("sample", 0, 1, make([]byte, 4<<20)), 3, 1)
	streams := [][]byte{
		nil,
		unfinished[:2],
		append([]byte{0x06, 0, 0, 0}, unfinished[4:100]...), // Announces 96 MiB.
		unfinished[:len(unfinished)-1],
		bytes.Repeat(encodeRequest(fetchRequest("large", 1, 0, 4<<20), 0, 1), 4), // Never reads the answers.
	}
	var writers sync.WaitGroup
	var conns []*raw
	for i := range count {
		conn := dialRaw(t, addr)
		conns = append(conns, conn)
		writers.Go(func() { _, _ = conn.Write(streams[i%len(streams)]) }) // The broker may hang up.
	}
	return func() {
		for _, conn := range conns {
			conn.Close()
		}
		writers.Wait()
	}
}

func sendMalformed(t *testing.T, addr string, samples [][]byte, count int) {
	random := rand.New(rand.NewPCG(10, 2))
	var senders errgroup.Group
	senders.SetLimit(16)
	for i := range count {
		frame := slices.Clone(samples[random.IntN(len(samples))])
		switch body := frame[8:]; i % 4 {
		case 0: // An oversized or negative length.
			binary.BigEndian.PutUint32(frame, 101<<20+random.Uint32N(3<<30))
		case 1: // Cut short.
			frame = frame[:4+random.IntN(len(frame)-4)]
			binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		case 2: // A count or length that claims too much.
			copy(body[random.IntN(len(body)):], []byte{0x7f, 0xff, 0xff, 0xff})
		case 3: // Noise after the header's first bytes.
			for j := range body {
				body[j] = byte(random.Uint32())
			}
		}
		senders.Go(func() error { return sendAndLeave(addr, frame) })
	}
	testenv.Must(t, senders.Wait())
}

// sendBombs sends, on several connections at once, a batch of 0.5 MB that holds 512 MiB.
func sendBombs(t *testing.T, addr string) {
	const mebibytes, connections = 512, 16
	compress := func(data []byte) []byte {
		var member bytes.Buffer
		writer := gzip.NewWriter(&member)
		_, err := writer.Write(data)
		testenv.Must(t, errors.Join(err, writer.Close()))
		return member.Bytes()
	}
	header := binary.AppendVarint(append(binary.AppendVarint(nil, mebibytes<<20+10), 0, 0, 0, 1), mebibytes<<20)
	bomb := slices.Concat(compress(header), bytes.Repeat(compress(make([]byte, 1<<20)), mebibytes), compress([]byte{0}))
	request := produceRequest("sample", 0, 1, batchOf(func(b *kmsg.RecordBatch) { b.Attributes, b.Records = 1, bomb }, "x"))
	// One that holds memory while it waits its turn may be closed like a stalled connection. It tries again.
	frame, unanswered := encodeRequest(request, 3, 1), connections
	testenv.Eventually(t, "every bomb to be refused", func() (closed error) {
		bombers := make([]*raw, unanswered)
		for i := range bombers {
			bombers[i] = dialRaw(t, addr)
			_, _ = bombers[i].Write(frame) // A hang-up shows in the read too.
		}
		for _, r := range bombers {
			answer, err := r.frame()
			if err != nil {
				closed = err
				continue
			}
			response := &kmsg.ProduceResponse{Version: 3}
			testenv.Must(t, response.ReadFrom(answer[4:]))
			expectCode(t, "a compression bomb", response.Topics[0].Partitions[0].ErrorCode, kerr.MessageTooLarge)
			unanswered--
		}
		if closed != nil {
			t.Logf("%d bombers were closed: %v", unanswered, closed)
		}
		return closed
	})
}

func TestInteropFiveThousandClientsFitIn300MiB(t *testing.T) {
	const clients, partitions, rounds, mostMiB = 5000, 50, 3, 300
	b := startChild(t, values{"num.partitions": strconv.Itoa(partitions)})
	dialRaw(t, b.addr).create("t")
	var producers, consumers []*raw
	for range clients / 2 {
		producers, consumers = append(producers, dialRaw(t, b.addr)), append(consumers, dialRaw(t, b.addr))
	}
	records := recordsFor(9, strings.Repeat("x", 16<<10))
	for round := range rounds {
		for i, consumer := range consumers {
			request := fetchRequest("t", 1, int64(round*len(producers)/partitions), 20<<10)
			request.Topics[0].Partitions[0].Partition, request.MinBytes, request.MaxWaitMillis = int32(i%partitions), 1, 60_000
			consumer.send(request, 12)
		}
		for i, producer := range producers {
			producer.send(produceRequest("t", int32(i%partitions), -1, records), 9)
		}
		for i := range producers {
			produced, fetched := &kmsg.ProduceResponse{Version: 9}, &kmsg.FetchResponse{Version: 12}
			producers[i].receive(produced)
			consumers[i].receive(fetched)
			if produced.Topics[0].Partitions[0].ErrorCode != 0 || len(fetched.Topics[0].Partitions[0].RecordBatches) < len(records) {
				t.Fatalf("round %d, pair %d: got %+v and error %d", round, i, produced, fetched.Topics[0].Partitions[0].ErrorCode)
			}
		}
	}
	peak := b.peakMiB(t, resident)
	if t.Logf("peak memory %d MiB", peak); peak >= mostMiB {
		t.Errorf("want under %d MiB", mostMiB)
	}
}
