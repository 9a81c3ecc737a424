package network

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
)

// heldSocket keeps what is written to it once it has a buffer.
type heldSocket struct {
	net.Conn
	held *bytes.Buffer
}

func (s *heldSocket) Write(data []byte) (int, error) {
	if s.held != nil {
		return s.held.Write(data)
	}
	return s.Conn.Write(data)
}

func TestFramesBeforeAnyEndOfTLSAreServedOnceAndInOrder(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, end := range []string{"close_notify", "a cut", "a flipped bit"} {
			t.Run(fmt.Sprint(tls.VersionName(version), " ", end), func(t *testing.T) {
				r := newRig(t, DefaultLimits()).onTLS()
				for seed := range uint64(5) {
					checkEndOfTLS(r, version, end, rand.New(rand.NewPCG(seed, 0)))
				}
				r.awaitNothingBuffered()
			})
		}
	}
}

func checkEndOfTLS(r *rig, version uint16, end string, random *rand.Rand) {
	plain, err := net.Dial("tcp", r.connect().RemoteAddr().String())
	testenv.Must(r.t, err)
	defer plain.Close()
	socket := &heldSocket{Conn: plain}
	encrypted := tls.Client(socket, &tls.Config{InsecureSkipVerify: true, MaxVersion: version})
	testenv.Must(r.t, encrypted.Handshake())
	socket.held = new(bytes.Buffer)
	c := client{encrypted, r.t}
	var payloads [][]byte
	for i := range 30 {
		payloads = append(payloads, append(filled(twinned, 4+random.IntN([]int{100, 60 << 10, 200 << 10}[random.IntN(3)])), byte(i)))
	}
	c.send(framed(payloads...))
	if end == "close_notify" {
		testenv.Must(r.t, encrypted.CloseWrite())
		testenv.Must(r.t, plain.SetWriteDeadline(time.Time{}))
	} else {
		c.send(framed(filled(twinned, 100)))
	}
	stream := socket.held.Bytes()
	switch end {
	case "a cut":
		stream = stream[:len(stream)-1-random.IntN(100)]
	case "a flipped bit":
		stream[len(stream)-1] ^= 1
	}
	written := make(chan error, 1)
	go func() {
		var err error
		for len(stream) > 0 && err == nil {
			piece := min(len(stream), 1+random.IntN([]int{9, 20 << 10, 1 << 20}[random.IntN(3)]))
			_, err = plain.Write(stream[:piece])
			stream = stream[piece:]
		}
		written <- errors.Join(err, plain.(*net.TCPConn).CloseWrite())
	}()
	answered := 0
	for reply, err := c.receive(); err == nil; reply, err = c.receive() {
		if answered == len(payloads) || !bytes.Equal(reply, payloads[answered]) {
			r.t.Fatalf("reply %d is %.20q, of %d bytes", answered, reply, len(reply))
		}
		answered++
	}
	testenv.Must(r.t, <-written)
	if end != "a flipped bit" { // TLS's alert may overtake the last replies.
		testenv.WantEqual(r.t, "replies", answered, len(payloads))
	}
}
