package network

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/gregor/gregor/test/testenv"
)

// eachTransport runs a test on system calls, on the plain net.Conn that macOS uses, and over TLS.
func eachTransport(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("socket", func(t *testing.T) { test(t, newRig(t, DefaultLimits()).onLoopback()) })
	t.Run("stream", func(t *testing.T) { test(t, newRig(t, DefaultLimits()).onPipes(false)) })
	t.Run("TLS", func(t *testing.T) { test(t, newRig(t, DefaultLimits()).onTLS()) })
}

func (r *rig) awaitNothingBuffered() {
	r.t.Helper()
	testenv.Eventually(r.t, "all memory given back", func() error {
		if held := r.server.Stats().BufferedBytes; held != 0 {
			return fmt.Errorf("%d bytes are charged", held)
		}
		spare := &r.server.clients.spare
		if held := spare.shortfall() + spare.limit; held != 0 {
			return fmt.Errorf("%d spare bytes are held", held)
		}
		return nil
	})
}

func TestFramesSurviveAnySplitting(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		var payloads [][]byte
		for _, size := range []int{1, 3, 4, 5, 507, 508, 509, freeSize - 4, freeSize, 16 << 10, readSize - 4, readSize, 1 << 20, 5 << 20, 2} {
			for _, kind := range []byte{echo, pipelined} {
				payload := make([]byte, size)
				for i := range payload {
					payload[i] = byte(i * size / 7)
				}
				payload[0] = kind
				payloads = append(payloads, payload)
			}
		}
		random.Shuffle(len(payloads), func(i, j int) { payloads[i], payloads[j] = payloads[j], payloads[i] })
		c, written := r.connect(), make(chan error, 1)
		go func() {
			var err error
			for stream := framed(payloads...); len(stream) > 0 && err == nil; {
				n := min(len(stream), 1+random.IntN(1<<random.IntN(18)))
				_, err = c.Write(stream[:n])
				stream = stream[n:]
			}
			written <- err
		}()
		for _, payload := range payloads {
			c.expect(payload)
		}
		testenv.Must(t, <-written)
		r.awaitNothingBuffered()
	})
}

func TestTwinsThatHaveArrivedCanBeServedTogether(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		var payloads [][]byte
		for i := range 60 {
			payload := filled(twinned, []int{4, 90 << 10, 20 << 10, 90 << 10, 300, readSize + 1}[i%6]+i)
			payload[1] = byte(i / 20) // Part of the head.
			payloads = append(payloads, payload)
		}
		c, written := r.connect(), make(chan error, 1)
		go func() {
			_, err := c.Write(framed(payloads...))
			written <- err
		}()
		for _, payload := range payloads {
			c.expect(payload)
		}
		testenv.Must(t, <-written)
		before := r.twins.Load()
		c.send(framed([]byte("tone1"), []byte("tone2"), []byte("ttwo"), []byte("ttw")))
		for _, payload := range []string{"tone1", "tone2", "ttwo", "ttw"} {
			c.expect([]byte(payload))
		}
		if taken := r.twins.Load() - before; taken != 1 {
			t.Errorf("%d twins were taken, want 1", taken)
		}
		r.awaitNothingBuffered()
	})
}

func TestRepliesLeaveInOrderWhateverOrderTheyAreCompletedIn(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		c := r.connect()
		payloads := [][]byte{[]byte("d1"), []byte("p2"), []byte("d3"), []byte("d4"), []byte("e5")}
		c.send(framed(payloads...))
		pending := []*Reply{<-r.deferred, <-r.deferred, <-r.deferred}
		for _, reply := range slices.Backward(pending) {
			reply.SendLater()
		}
		for _, payload := range payloads {
			c.expect(payload)
		}
	})
}

func TestOnlyPipelinedFramesOvertakePendingReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, DefaultLimits()).onPipes(false)
		var served atomic.Bool
		r.custom = func(*Conn) error { served.Store(true); return nil }
		c := r.connect()
		c.send(framed([]byte("d"), []byte("x")))
		if synctest.Wait(); served.Load() {
			t.Fatal("a request was served while an earlier one was pending")
		}
		(<-r.deferred).SendLater()
		c.expect([]byte("d"))
		if synctest.Wait(); !served.Load() {
			t.Fatal("the request was not served after the earlier one was answered")
		}
	})
}

func TestPipelineHasADepth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, DefaultLimits()).onPipes(false)
		r.connect().send(framed(slices.Repeat([][]byte{{deferred}}, 2*maxPendingReplies)...))
		if synctest.Wait(); len(r.deferred) != maxPendingReplies+1 {
			t.Fatalf("%d requests are pending, want %d", len(r.deferred), maxPendingReplies+1)
		}
	})
}

func TestARefusalFollowsThePromisedReplies(t *testing.T) {
	for name, bad := range map[string][]byte{
		"by the session":   framed([]byte("r")),
		"empty":            framed(nil),
		"past its limit":   {0, 0, 0, cappedBytes + 1, capped, 0, 0, 0},
		"past every limit": {0x7f, 0xff, 0xff, 0xff},
		"negative length":  {0xff, 0xff, 0xff, 0xff},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, DefaultLimits()).onLoopback()
			c := r.connect()
			c.exchange(filled(capped, cappedBytes))
			c.send(append(framed([]byte("d")), bad...))
			(<-r.deferred).SendLater()
			c.expect([]byte("d"))
			c.expectHangUp()
			if dropped := r.server.Stats().Dropped; dropped != 1 {
				t.Errorf("%d connections count as dropped, want 1", dropped)
			}
		})
	}
}

func TestABugEndsTheProcess(t *testing.T) {
	const isChild = "GREGOR_TEST_PANIC"
	if os.Getenv(isChild) != "" {
		r := newRig(t, DefaultLimits()).onLoopback()
		r.custom = func(c *Conn) error { c.NewReply(); panic("a bug under a lock") }
		unlucky := r.connect()
		unlucky.send(framed([]byte("x")))
		unlucky.expectHangUp()
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), isChild+"=1")
	output, err := child.CombinedOutput()
	testenv.WantError(t, err, "exit status 2")
	testenv.WantPhrases(t, string(output), "panic: a bug under a lock")
}

// fileSource is part of a file, and counts its releases.
type fileSource struct {
	*io.SectionReader
	file      *os.File
	truncated atomic.Bool
	released  chan struct{}
}

func (s *fileSource) WithFile(use func(*os.File) error) error { return use(s.file) }
func (s *fileSource) Valid() bool                             { return !s.truncated.Load() }
func (s *fileSource) Release()                                { close(s.released) }

func openSource(t *testing.T, content []byte, position, size int) *fileSource {
	file, err := os.Open(testenv.WriteFile(t, "segment", string(content)))
	testenv.Must(t, err)
	testenv.Cleanup(t, file.Close)
	return &fileSource{SectionReader: io.NewSectionReader(file, int64(position), int64(size)), file: file, released: make(chan struct{})}
}

func TestSourcesAreSplicedIn(t *testing.T) {
	content := make([]byte, 9<<20)
	for i := range content {
		content[i] = byte(i % 251)
	}
	eachTransport(t, func(t *testing.T, r *rig) {
		stretches := [][2]int{{5, 10}, {1000, copyBelow}, {0, copyBelow - 1}, {77, 8 << 20}}
		var sources []*fileSource
		var want []byte
		for _, s := range stretches {
			sources = append(sources, openSource(t, content, s[0], s[1]))
			want = append(append(want, '<'), content[s[0]:][:s[1]]...)
		}
		r.custom = func(c *Conn) error {
			reply := c.NewReply()
			for i, s := range stretches {
				reply.Bytes = append(reply.Bytes, '<')
				reply.Splice(sources[i], int64(s[0]), s[1])
			}
			reply.Bytes, reply.Owner = append(reply.Bytes, '>'), sources[0]
			reply.Send()
			return nil
		}
		c := r.connect()
		c.send(framed([]byte("x")))
		c.expect(append(want, '>'))
		<-sources[0].released
		var wantDirect uint64
		if _, plain := c.Conn.(*net.TCPConn); plain && runtime.GOOS == "linux" {
			wantDirect = copyBelow + 8<<20
		}
		if direct := r.server.Stats().BytesSentFromFiles; direct != wantDirect {
			t.Errorf("%d bytes went by sendfile, want %d", direct, wantDirect)
		}
	})
}

func TestATruncationClosesTheConnectionInMidReply(t *testing.T) {
	const size = 32 << 20 // More than the system buffers.
	content := make([]byte, size)
	eachTransport(t, func(t *testing.T, r *rig) {
		source := openSource(t, content, 0, size)
		r.custom = func(c *Conn) error {
			reply := c.NewReply()
			reply.Splice(source, 0, size)
			reply.Owner = source
			reply.Send()
			return nil
		}
		c := r.connect()
		c.send(framed([]byte("x")))
		_, err := io.ReadFull(c, make([]byte, 1000))
		testenv.Must(t, err)
		source.truncated.Store(true)
		if n, err := io.Copy(io.Discard, c); n >= size-1000 || err != nil && !errors.Is(err, io.ErrClosedPipe) {
			t.Fatalf("read %d more bytes, %v; want the reply cut short", n, err)
		}
		<-source.released
	})
}

func TestAReplyCompletedAfterTheCloseIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, DefaultLimits()).onPipes(false)
		c := r.connect()
		c.send(framed([]byte("d")))
		reply, owner := <-r.deferred, &fileSource{released: make(chan struct{})}
		c.Close()
		synctest.Wait()
		reply.Owner = owner
		reply.SendLater()
		<-owner.released
	})
}

func BenchmarkPipelinedFrames(b *testing.B) {
	const depth, size = 5, 16 << 10
	r := newRig(b, DefaultLimits()).onLoopback()
	c, stream := r.connect(), framed(slices.Repeat([][]byte{filled(pipelined, size)}, depth)...)
	replies := make([]byte, len(stream))
	b.SetBytes(depth * size)
	b.ReportAllocs()
	for b.Loop() {
		c.send(stream)
		_, err := io.ReadFull(c, replies)
		testenv.Must(b, err)
	}
}
