package trace

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The numbers of the requests that have more than a path to read.
const (
	opError        = -1
	opCreate       = 1
	opDelete       = 2
	opExists       = 3
	opGetData      = 4
	opSetData      = 5
	opGetChildren  = 8
	opPing         = 11
	opGetChildren2 = 12
	opCheck        = 13
	opMulti        = 14
	opCreate2      = 15
)

// opNames has ZooKeeper's names. A request's second version, which also returns a stat, has the first's.
var opNames = map[int32]string{
	-11: "closeSession", opCreate: "create", opDelete: "delete", opExists: "exists", opGetData: "getData", opSetData: "setData",
	6: "getACL", 7: "setACL", opGetChildren: "getChildren", 9: "sync", opPing: "ping", opGetChildren2: "getChildren",
	opCheck: "check", opMulti: "multi", opCreate2: "create", 16: "reconfig", 17: "checkWatches", 18: "removeWatches",
	19: "createContainer", 21: "createTTL", 22: "multiRead", 100: "auth", 101: "setWatches", 102: "sasl", 103: "getEphemerals",
	104: "getAllChildrenNumber", 105: "setWatches", 106: "addWatch", 107: "whoAmI",
}

// opsWithOnlyAPath are the other requests that begin with a path. Nothing after it is read: an ACL holds a password's digest.
var opsWithOnlyAPath = []int32{6, 7, 9, 17, 18, 19, 21, 103, 104, 106}

var codeNames = map[int32]string{
	-2: "RuntimeInconsistency", -4: "ConnectionLoss", -6: "Unimplemented", -8: "BadArguments", -101: "NoNode", -102: "NoAuth",
	-103: "BadVersion", -108: "NoChildrenForEphemerals", -110: "NodeExists", -111: "NotEmpty", -112: "SessionExpired",
	-114: "InvalidACL", -115: "AuthFailed", -118: "SessionMoved",
}

var eventNames = map[int32]string{1: "NodeCreated", 2: "NodeDeleted", 3: "NodeDataChanged", 4: "NodeChildrenChanged"}

const (
	watchXid = -1
	// connectXid stands in for the number that a connection's first packet lacks.
	connectXid = 0
	// raftGreeting opens a connection between the keeper's voters, which share their port with ZooKeeper's protocol.
	raftGreeting = "GRQ1"
)

var fourLetterWord = regexp.MustCompile(`^[a-z]{4}$`)

// zooKeeperDecoder follows a connection to ZooKeeper.
type zooKeeperDecoder struct {
	*conversation
	greeted, welcomed bool
}

func (z *zooKeeperDecoder) request(f frame) bool {
	r := &kbin.Reader{Src: f.data}
	switch {
	case f.foreign && fourLetterWord.Match(f.data):
		e := z.begin("fourLetterWord")
		e.Summary, e.Routine = string(f.data), true
		z.record(e)
		return false
	case f.foreign && string(f.data) == raftGreeting:
		return false
	case f.foreign:
		return z.giveUp("TLS, or another protocol")
	case !z.greeted:
		z.greeted = true
		return z.connect(r)
	}
	xid, op := r.Int32(), r.Int32()
	c := call{Exchange: z.begin(cmp.Or(opNames[op], fmt.Sprintf("op %d", op))), id: xid, kind: op}
	operations := z.readOperations(op, r)
	switch {
	case !f.whole():
		c.Summary = fmt.Sprintf("%d bytes, too large to decode", f.size)
	case !r.Ok():
		c.Summary = fmt.Sprintf("%d bytes, malformed", f.size)
	default:
		c.describeOperations(operations)
		z.learnName(operations)
	}
	z.await(c)
	return true
}

// connect reads a client's first packet, up to the session's password.
func (z *zooKeeperDecoder) connect(r *kbin.Reader) bool {
	protocolVersion, lastZxid, timeout, session := r.Int32(), r.Int64(), r.Int32(), r.Int64()
	if protocolVersion != 0 || !r.Ok() {
		return z.giveUp("another protocol")
	}
	c := call{Exchange: z.begin("connect"), id: connectXid}
	c.Summary = "a new session"
	if session != 0 {
		c.Summary = sessionName(session)
	}
	c.Request = object(func(d *document) {
		field(d, "lastZxidSeen", lastZxid)
		field(d, "timeOut", timeout)
	})
	z.await(c)
	return true
}

func sessionName(id int64) string { return fmt.Sprintf("session %#x", uint64(id)) }

func (z *zooKeeperDecoder) response(f frame) bool {
	r := &kbin.Reader{Src: f.data}
	switch {
	case f.foreign:
		return z.giveUp("another protocol")
	case !z.welcomed:
		z.welcomed = true
		z.connected(r)
		return true
	}
	xid, zxid, code := r.Int32(), r.Int64(), r.Int32()
	if xid == watchXid {
		z.watchFired(r)
		return true
	}
	c, found := z.answer(xid)
	if !found { // Its request is no longer followed.
		return true
	}
	c.fail(code)
	c.Response = object(func(d *document) {
		field(d, "zxid", zxid)
		if !f.whole() {
			c.Outcome = fmt.Sprintf("%d bytes, too large to decode", f.size)
		} else if code == 0 {
			c.Outcome = z.readResult(&c, r, d)
		}
	})
	c.Outcome = cmp.Or(c.Error, c.Outcome, "ok")
	// Gregor's sessions ask for the root, to be sure that they are still alive.
	c.Routine = c.kind == opPing || c.kind == opExists && c.Path == "/"
	z.record(c.Exchange)
	return true
}

func (c *call) fail(code int32) {
	if code != 0 && c.Error == "" {
		c.Error = cmp.Or(codeNames[code], fmt.Sprintf("error %d", code))
	}
}

func (z *zooKeeperDecoder) connected(r *kbin.Reader) {
	_, timeout, session := r.Int32(), r.Int32(), r.Int64()
	c, found := z.answer(connectXid)
	if !found {
		return
	}
	if timeout > 0 {
		z.session = sessionName(session)
	} else {
		c.Error = "SessionExpired"
	}
	c.Outcome = cmp.Or(c.Error, z.session)
	c.Response = object(func(d *document) { field(d, "timeOut", timeout) })
	z.record(c.Exchange)
}

func (z *zooKeeperDecoder) watchFired(r *kbin.Reader) {
	kind, _, path := r.Int32(), r.Int32(), z.readPath(r)
	e := z.begin(WatchEvent)
	name := cmp.Or(eventNames[kind], fmt.Sprintf("event %d", kind))
	e.Path, e.Summary = path, name+" "+path
	e.notePath(path)
	e.Request = object(func(d *document) {
		field(d, "type", name)
		field(d, "path", path)
	})
	z.record(e)
}
