package keeper_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var openACL = zk.WorldACL(zk.PermAll)

// start runs a keeper for the length of the test, by default alone, in memory and on a free port.
func start(t testing.TB, config keeper.Config) *keeper.Keeper {
	t.Helper()
	config.InMemory = config.Dir == ""
	if config.Listen == "" {
		config.Listen = "127.0.0.1:0"
	}
	if config.Logger == nil {
		config.Logger = testenv.Logger(t)
	}
	k, err := keeper.Start(config)
	testenv.Must(t, err)
	testenv.Cleanup(t, k.Close)
	return k
}

type quiet struct{}

func (quiet) Printf(string, ...any) {}

// connect opens a long session with go-zookeeper.
func connect(t testing.TB, addrs ...string) *zk.Conn {
	t.Helper()
	conn, _, err := zk.Connect(addrs, time.Minute, zk.WithLogger(quiet{}))
	testenv.Must(t, err)
	t.Cleanup(conn.Close)
	awaitSession(t, conn)
	return conn
}

func awaitSession(t testing.TB, conn *zk.Conn) {
	t.Helper()
	testenv.Eventually(t, "a session", func() error {
		_, _, err := conn.Exists("/")
		return err
	})
}

func create(t testing.TB, conn *zk.Conn, path, data string, flags int32) string {
	t.Helper()
	created, err := conn.Create(path, []byte(data), flags, openACL)
	testenv.Must(t, err)
	return created
}

func wantData(t testing.TB, conn *zk.Conn, path, want string) *zk.Stat {
	t.Helper()
	data, stat, err := conn.Get(path)
	if err != nil || string(data) != want {
		t.Fatalf("get %s = %q, %v; want %q", path, data, err, want)
	}
	return stat
}

func wantEvent(t testing.TB, events <-chan zk.Event, want zk.EventType) {
	t.Helper()
	select {
	case event := <-events:
		if event.Type != want {
			t.Fatalf("got %+v, want %v", event, want)
		}
	case <-time.After(testenv.Patience):
		t.Fatalf("no %v", want)
	}
}

func wantError(t testing.TB, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// rawClient speaks the protocol with none of a library's help: no pings, checks or reconnects.
type rawClient struct {
	net.Conn
	protocol.Connect
	xid      int32
	lastZxid int64
	events   []protocol.Event
}

type reply struct {
	xid  int32
	zxid int64
	code protocol.Code
	body *protocol.Decoder
}

var errExpired = errors.New("the session has expired")

// dialRaw opens a session, or resumes the one given.
func dialRaw(addr string, session protocol.Connect, patience time.Duration) (*rawClient, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &rawClient{Conn: conn}
	if err := c.handshake(session, patience); err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
}

func (c *rawClient) handshake(session protocol.Connect, patience time.Duration) error {
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, writeErr := c.Write(protocol.Packet(func(e *protocol.Encoder) {
		e.Int32(0)
		e.Int64(0)
		e.Int32(session.TimeoutMillis)
		e.Int64(session.Session)
		e.Buffer(append([]byte{}, session.Password...))
	}))
	packet, err := protocol.ReadPacket(c, 1<<10)
	if err := errors.Join(writeErr, err); err != nil {
		return err
	}
	d := protocol.NewDecoder(packet)
	d.Int32()
	c.Connect = protocol.Connect{TimeoutMillis: d.Int32(), Session: d.Int64(), Password: d.Buffer()}
	if c.TimeoutMillis == 0 {
		return errExpired
	}
	return d.Err()
}

// openRaw waits for dialRaw to succeed.
func openRaw(t testing.TB, addr string, session protocol.Connect) (c *rawClient) {
	t.Helper()
	testenv.Eventually(t, "a session", func() (err error) {
		c, err = dialRaw(addr, session, testenv.Patience)
		return err
	})
	t.Cleanup(func() { c.Close() })
	return c
}

var longSession = protocol.Connect{TimeoutMillis: 60_000}

func (c *rawClient) send(r protocol.Request) error {
	c.xid++
	_, err := c.Write(requestPacket(c.xid, r))
	return err
}

func requestPacket(xid int32, r protocol.Request) []byte {
	return protocol.Packet(func(e *protocol.Encoder) {
		e.Int32(xid)
		e.Int32(int32(r.Op))
		writeBody(e, r)
	})
}

func writeBody(e *protocol.Encoder, r protocol.Request) {
	switch r.Op {
	case protocol.OpCreate, protocol.OpCreate2, protocol.OpCreateContainer, protocol.OpCreateTTL:
		e.Text(r.Path)
		e.Buffer(r.Data)
		protocol.WriteList(e, r.ACL, (*protocol.Encoder).ACL)
		e.Int32(r.Flags)
		if r.Op == protocol.OpCreateTTL {
			e.Int64(r.TTLMillis)
		}
	case protocol.OpAddWatch, protocol.OpCheckWatches, protocol.OpRemoveWatches:
		e.Text(r.Path)
		e.Int32(r.Mode)
	case protocol.OpDelete, protocol.OpCheck:
		e.Text(r.Path)
		e.Int32(r.Version)
	case protocol.OpSetData:
		e.Text(r.Path)
		e.Buffer(r.Data)
		e.Int32(r.Version)
	case protocol.OpSetACL:
		e.Text(r.Path)
		protocol.WriteList(e, r.ACL, (*protocol.Encoder).ACL)
		e.Int32(r.Version)
	case protocol.OpExists, protocol.OpGetData, protocol.OpGetChildren, protocol.OpGetChildren2:
		e.Text(r.Path)
		e.Bool(r.Watch)
	case protocol.OpGetACL, protocol.OpSync, protocol.OpGetEphemerals, protocol.OpCountDescendants:
		e.Text(r.Path)
	case protocol.OpAuth:
		e.Int32(0)
		e.Text(r.Scheme)
		e.Buffer(r.Data)
	case protocol.OpSetWatches, protocol.OpSetWatches2:
		e.Int64(r.Watches.Zxid)
		lists := [][]string{r.Watches.Data, r.Watches.Exist, r.Watches.Children}
		if r.Op == protocol.OpSetWatches2 {
			lists = append(lists, r.Watches.Persistent, r.Watches.Recursive)
		}
		for _, paths := range lists {
			protocol.WriteList(e, paths, (*protocol.Encoder).Text)
		}
	case protocol.OpMulti, protocol.OpMultiRead:
		for _, part := range append(r.Parts[:len(r.Parts):len(r.Parts)], protocol.Request{Op: protocol.OpError}) {
			e.Int32(int32(part.Op))
			e.Bool(part.Op == protocol.OpError)
			e.Int32(-1)
			writeBody(e, part)
		}
	}
}

// receive returns the next response, and keeps the notifications that come before it.
func (c *rawClient) receive() (reply, error) {
	for {
		packet, err := protocol.ReadPacket(c, 4<<20)
		if err != nil {
			return reply{}, err
		}
		d := protocol.NewDecoder(packet)
		r := reply{xid: d.Int32(), zxid: d.Int64(), code: protocol.Code(d.Int32()), body: d}
		if r.xid != -1 {
			c.lastZxid = max(c.lastZxid, r.zxid)
			return r, d.Err()
		}
		what, _, path := d.Int32(), d.Int32(), d.Text()
		c.events = append(c.events, protocol.Event{Type: protocol.EventType(what), Path: path})
	}
}

func (c *rawClient) call(r protocol.Request) (reply, error) {
	if err := c.send(r); err != nil {
		return reply{}, err
	}
	answer, err := c.receive()
	if err == nil && answer.xid != c.xid {
		err = fmt.Errorf("request %d was answered as %d", c.xid, answer.xid)
	}
	return answer, err
}

func (c *rawClient) must(t testing.TB, r protocol.Request) reply {
	t.Helper()
	answer, err := c.call(r)
	if err != nil || answer.code != protocol.OK {
		t.Fatalf("op %d on %q: code %d, %v", r.Op, r.Path, answer.code, err)
	}
	return answer
}

var rawOpenACL = []protocol.ACL{{Permissions: protocol.PermAll, Identity: protocol.Identity{Scheme: "world", ID: "anyone"}}}

func createRequest(path string, flags int32) protocol.Request {
	return protocol.Request{Op: protocol.OpCreate, Path: path, ACL: rawOpenACL, Flags: flags}
}

func setRequest(path, data string) protocol.Request {
	return protocol.Request{Op: protocol.OpSetData, Path: path, Data: []byte(data), Version: protocol.AnyVersion}
}

// wantHangUp fails unless the server closes the connection without another byte.
func wantHangUp(t testing.TB, conn net.Conn) {
	t.Helper()
	testenv.Must(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	n, err := io.Copy(io.Discard, conn)
	if netErr, ok := errors.AsType[net.Error](err); n > 0 || ok && netErr.Timeout() {
		t.Fatalf("got %d bytes and %v, want a hang-up", n, err)
	}
}

func sendWord(t testing.TB, addr, word string) string {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	testenv.Must(t, err)
	defer conn.Close()
	_, writeErr := io.WriteString(conn, word)
	answer, err := io.ReadAll(conn)
	testenv.Must(t, errors.Join(writeErr, err))
	return string(answer)
}
