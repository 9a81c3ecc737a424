package keeper_test

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// Whatever a connection sends to the port that serves clients and voters, the keeper hangs up once
// it has ended, and goes on serving others.
func FuzzProtocol(f *testing.F) {
	f.Add(append([]byte{0, 0, 0, 29}, make([]byte, 29)...), false)
	f.Add([]byte("srvr"), false)
	hello := protocol.Encoder{Bytes: []byte("GRQ1")}
	hello.Text(`{"purpose":"probe","voters":[0],"to":"0/"}`)
	f.Add(hello.Bytes, false)
	for _, request := range []protocol.Request{
		createRequest("/a", protocol.FlagEphemeral),
		{Op: protocol.OpMulti, Parts: []protocol.Request{setRequest("/", "x"), {Op: protocol.OpCheck, Path: "/"}}},
		{Op: protocol.OpGetChildren2, Path: "/", Watch: true},
		{Op: protocol.OpAuth, Scheme: "digest", Data: []byte("a:b")},
		{Op: protocol.OpSetACL, Path: "/zookeeper", ACL: rawOpenACL},
		{Op: protocol.OpSetWatches, Watches: &protocol.Watches{Data: []string{"/"}, Exist: []string{"/b"}, Children: []string{"/c"}}},
		containerRequest("/c"), ttlRequest("/t", time.Millisecond),
		{Op: protocol.OpMultiRead, Parts: []protocol.Request{{Op: protocol.OpGetData, Path: "/"}, {Op: protocol.OpGetChildren, Path: "/x"}}},
		{Op: protocol.OpAddWatch, Path: "/", Mode: protocol.ModeRecursive},
		{Op: protocol.OpRemoveWatches, Path: "/", Mode: protocol.WatcherAny},
		{Op: protocol.OpSetWatches2, Watches: &protocol.Watches{Persistent: []string{"/"}, Recursive: []string{"a"}}},
		{Op: protocol.OpCloseSession},
	} {
		f.Add(requestPacket(1, request), true)
	}

	log := logrus.New()
	log.SetOutput(io.Discard)
	port := testenv.FreeAddr(f)
	k := start(f, keeper.Config{Voters: []keeper.Voter{{Addr: port}}, MaxSessionTimeout: time.Second, Logger: log})
	f.Fuzz(func(t *testing.T, input []byte, inSession bool) {
		var conn net.Conn
		if inSession {
			conn = openRaw(t, port, longSession).Conn
		} else {
			var err error
			conn, err = net.Dial("tcp", port)
			testenv.Must(t, err)
			defer conn.Close()
		}
		testenv.Must(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
		// The keeper may hang up at any point, so only a timeout is a failure.
		_, writeErr := conn.Write(input)
		closeErr := conn.(*net.TCPConn).CloseWrite()
		_, readErr := io.Copy(io.Discard, conn)
		if netErr, ok := errors.AsType[net.Error](errors.Join(readErr, writeErr, closeErr)); ok && netErr.Timeout() {
			t.Fatal("the keeper kept the connection open")
		}
		testenv.Must(t, k.WaitReady(testenv.Context(t)))
	})
}
