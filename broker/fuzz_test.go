package broker_test

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

// clientsApart gives brokers a listener of their own, so that whatever a client sends is a client's.
var clientsApart = values{
	"listeners": "PLAINTEXT://127.0.0.1:0,INSIDE://127.0.0.1:0", "inter.broker.listener.name": "INSIDE",
	"listener.security.protocol.map": "INSIDE:PLAINTEXT",
}

// sampleRequests has every version of every request that is served.
func sampleRequests(r *raw) (frames [][]byte) {
	for _, key := range ask[*kmsg.ApiVersionsResponse](r, kmsg.NewPtrApiVersionsRequest(), 0).ApiKeys {
		for version := key.MinVersion; version <= key.MaxVersion; version++ {
			request := kmsg.RequestForKey(key.ApiKey)
			switch kmsg.Key(key.ApiKey) {
			case kmsg.Produce:
				request = produceRequest("sample", 0, -1, recordsFor(version, "a", "b"))
			case kmsg.Fetch:
				request = fetchRequest("sample", 2, 0, 1000)
			case kmsg.ListOffsets:
				request = listOffsetsRequest("sample", stamp)
			case kmsg.Metadata:
				request = metadataRequest("sample")
			}
			frames = append(frames, encodeRequest(request, version, 1))
		}
	}
	return frames
}

// sendAndLeave writes a stream, and reads until the broker hangs up. It does not stay for a request that waits.
func sendAndLeave(addr string, stream []byte) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(200 * time.Millisecond)); err != nil {
		return err
	}
	// The broker is free to hang up at any point, so no failure from here on is one.
	_, _ = conn.Write(stream)
	_ = conn.(*net.TCPConn).CloseWrite()
	if _, err := io.Copy(io.Discard, conn); !errors.Is(err, os.ErrDeadlineExceeded) {
		_ = conn.(*net.TCPConn).SetLinger(0) // Leaves no port waiting.
	}
	return nil
}

// Run it with -fuzzminimizetime 0: a running broker never covers quite the same code twice, so
// minimising an input takes all the time that it is given.
func FuzzRequests(f *testing.F) {
	b := startLone(f, clientsApart)
	healthy := dialRaw(f, b.Addr()).create("sample")
	for _, frame := range sampleRequests(healthy) {
		f.Add(append(frame, frame[:len(frame)-1]...))
	}
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add([]byte{0, 0, 0, 4, 0, 18, 0, 0})
	f.Fuzz(func(t *testing.T, stream []byte) {
		testenv.Must(t, sendAndLeave(b.Addr(), stream))
		if _, report, found := strings.Cut(b.log.String(), "bug while serving"); found {
			t.Fatal(report)
		}
		healthy.t = t
		expectCode(t, "a healthy client", ask[*kmsg.ApiVersionsResponse](healthy, kmsg.NewPtrApiVersionsRequest(), 3).ErrorCode, nil)
	})
}
