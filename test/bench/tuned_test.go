//go:build bench && linux

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
)

// tuning says how Kafka is set up. Gregor has its defaults either way, but for tunedCleaner.
type tuning int

const (
	stock tuning = iota
	tuned
)

// tunedJVM is what Kafka's manual recommends. The brokers share its 6 GiB, as they share the machine.
// The large regions keep a request of several megabytes from being a humongous object.
func tunedJVM(brokers int) []string {
	heap := fmt.Sprint(6<<10/brokers, "M")
	return append([]string{
		"-Xmx" + heap, "-Xms" + heap, "-XX:G1HeapRegionSize=16M", "-XX:+UseTransparentHugePages",
		"-XX:MetaspaceSize=96m", "-XX:MinMetaspaceFreeRatio=50", "-XX:MaxMetaspaceFreeRatio=80",
	}, stockJVM[2:]...)
}

var tunedKafka = map[string]string{
	// The kernel then sizes the buffers, past the limit on those that a program sets.
	"socket.send.buffer.bytes":            "-1",
	"socket.receive.buffer.bytes":         "-1",
	"replica.socket.receive.buffer.bytes": "-1",
	"replica.fetch.max.bytes":             "8388608",
	"replica.fetch.response.max.bytes":    "33554432",
	"num.recovery.threads.per.data.dir":   "8",
	"log.cleaner.io.buffer.size":          "8388608",
	"ssl.cipher.suites":                   "TLS_AES_128_GCM_SHA256", // As Gregor chooses; Java would take the dearer AES-256.
}

// tunedThreads goes to both systems. One pass is enough for either cleaner.
var tunedThreads = map[string]string{"num.replica.fetchers": "2", "log.cleaner.threads": "2", "log.cleaner.dedupe.buffer.size": "268435456"}

// tlsListener is a lone broker's second listener.
type tlsListener struct {
	addr                    string
	authority               testcert.Identity
	authorityFile, keyStore string
}

func newTLSListener(t *testing.T) *tlsListener {
	authority := testcert.NewAuthority(t)
	server := authority.Issue(t, "127.0.0.1")
	return &tlsListener{
		addr: testenv.FreeAddr(t), authority: authority,
		authorityFile: testenv.WriteFile(t, "authority.pem", authority.CertPEM),
		keyStore:      testenv.WriteFile(t, "broker.pem", server.KeyPEM+server.CertPEM),
	}
}

// listenerSettings go to a broker of either system.
func (c *cluster) listenerSettings(addr string) map[string]string {
	if c.tls == nil {
		return map[string]string{"listeners": "PLAINTEXT://" + addr}
	}
	return map[string]string{
		"listeners": "PLAINTEXT://" + addr + ",SSL://" + c.tls.addr, "ssl.keystore.type": "PEM", "ssl.keystore.location": c.tls.keyStore,
	}
}

const syncEveryWrite = "flush.messages=1"

var tunedReplicated = []workload{
	{"produce-16KiB", producing(stream{size: 1000, megabytes: 50, delivery: allAcks},
		transfer{name: "3 replicas, acks=all, 16 KiB batches", speed: Goal{AtLeast: 3}})},
	{"produce-1MB", producing(stream{size: 1000, megabytes: 400, delivery: idempotent, batch: largeBatch},
		transfer{name: "3 replicas, acks=all, idempotent, 1 MB batches", speed: Goal{AtLeast: 5}})},
	{"synced", producing(stream{size: 1000, megabytes: 20, delivery: allAcks},
		transfer{name: "3 replicas, `flush.messages=1`", speed: Goal{AtLeast: 8}}, syncEveryWrite)},
	{"transactions-8", transacting(8)}, {"transactions-1", transacting(1)},
	{"catch-up", catchUp}, {"delete", deleteTopics},
}

var overTLS = stream{size: 1000, megabytes: 250, tls: true}

var tunedLone = []workload{
	{"produce-16KiB", besideFloor(stream{size: 1000, megabytes: 300}, "One broker, 16 KiB batches")},
	{"produce-1MB", besideFloor(stream{size: 1000, megabytes: 400, batch: largeBatch}, "One broker, 1 MB batches")},
	{"synced", producing(stream{size: 1000, megabytes: 30, delivery: allAcks},
		transfer{name: "One broker, `flush.messages=1`", speed: Goal{AtLeast: 4}}, syncEveryWrite)},
	{"lz4", producing(stream{size: orderSize, megabytes: 250, codec: "lz4"}, transfer{name: "Produce JSON in lz4", cpu: Goal{AtMost: 0.5}})},
	{"zstd", producing(stream{size: orderSize, megabytes: 200, codec: "zstd"}, transfer{name: "Produce JSON in zstd", cpu: Goal{AtMost: 0.5}})},
	{"fetch", fetching(large, transfer{name: "Fetch from the page cache"})},
	{"tls-produce", producing(overTLS, transfer{name: "Produce over TLS", cpu: Goal{AtMost: 0.5}})},
	{"tls-fetch", fetching(overTLS, transfer{name: "Fetch over TLS", cpu: Goal{AtMost: 0.5}})},
	{"cold-read", latencyBesideColdRead}, {"compact", compaction}, {"recover", recovery}, {"delete", deleteTopics},
}

func producing(s stream, as transfer, configs ...string) func(*trial) {
	return withEachLibrary(func(t *trial) { t.repeatProduce(s, as, configs...) })
}

func fetching(s stream, as transfer) func(*trial) {
	return withEachLibrary(func(t *trial) { t.repeatFetch(s, as) })
}

// scaled is a size or a length of time, under -scale.
func scaled[N int | time.Duration](full N) N { return max(1, N(float64(full)**scale)) }
