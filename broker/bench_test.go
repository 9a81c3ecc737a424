package broker_test

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

// repeatRequests sends the same bytes again and again from fixed buffers, so that what is
// allocated is the broker's.
func repeatRequests(b *testing.B, r *raw, request []byte, depth int) {
	_, err := r.Write(request)
	testenv.Must(b, err)
	response, err := r.frame()
	testenv.Must(b, err)
	requests, responses := bytes.Repeat(request, depth), make([]byte, depth*(4+len(response)))
	b.SetBytes(int64(max(len(requests), len(responses))))
	b.ReportAllocs()
	for b.Loop() {
		_, err := r.Write(requests)
		testenv.Must(b, err)
		_, err = io.ReadFull(r, responses)
		testenv.Must(b, err)
	}
}

var benchmarkBatch = slices.Repeat([]string{strings.Repeat("x", 1000)}, 16)

func BenchmarkFiveProduces(b *testing.B) {
	r := dialRaw(b, startLone(b, nil).Addr()).create("t")
	repeatRequests(b, r, encodeRequest(produceRequest("t", 0, 1, recordsFor(9, benchmarkBatch...)), 9, 1), 5)
}

func BenchmarkFetch(b *testing.B) {
	r := dialRaw(b, startLone(b, nil).Addr()).create("t")
	r.produce("t", 9, benchmarkBatch...)
	repeatRequests(b, r, encodeRequest(fetchRequest("t", 1, 0, 1<<20), 12, 1), 1)
}

func BenchmarkRestart(b *testing.B) {
	running := startLone(b, nil)
	for b.Loop() {
		testenv.Must(b, running.abort())
		running = startLone(b, running.settings)
	}
}
