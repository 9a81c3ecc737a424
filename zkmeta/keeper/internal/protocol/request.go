package protocol

import "slices"

// Connect is the first packet in each direction. A response with a zero timeout means that the
// session has expired.
type Connect struct {
	TimeoutMillis int32
	Session       int64
	Password      []byte
	// HasReadOnly records the trailing flag of newer clients, who expect one in return.
	HasReadOnly bool
}

// PasswordSize is the length of a session's password.
const PasswordSize = 16

// ParseConnect reads a client's first packet.
func ParseConnect(packet []byte) (Connect, error) {
	d := NewDecoder(packet)
	d.Int32() // The protocol version, always 0.
	d.Int64() // The last zxid seen. Connecting goes through the log, so no voter can be behind it.
	c := Connect{TimeoutMillis: d.Int32(), Session: d.Int64(), Password: d.Buffer()}
	c.HasReadOnly = d.Len() > 0
	return c, d.Err()
}

// Response encodes the server's first packet.
func (c Connect) Response() []byte {
	return Packet(func(e *Encoder) {
		e.Int32(0)
		e.Int32(c.TimeoutMillis)
		e.Int64(c.Session)
		e.Buffer(c.Password)
		if c.HasReadOnly {
			e.Bool(false)
		}
	})
}

// Request is any packet after Connect. Op decides which fields are set.
type Request struct {
	Xid       int32
	Op        Op
	Path      string
	Data      []byte // a znode's content, or the credential of an auth request
	ACL       []ACL
	Flags     int32
	TTLMillis int64
	Mode      int32 // of a request that adds, checks or removes watches
	Version   int32
	Watch     bool
	Scheme    string
	Parts     []Request // of a multi or a multi-read
	Watches   *Watches
}

// IsExtended tells whether the request asks for a container or a TTL node.
func (r Request) IsExtended() bool {
	return r.Op == OpCreateContainer || r.Op == OpCreateTTL || FlagContainer <= r.Flags && r.Flags <= FlagSequentialTTL ||
		slices.ContainsFunc(r.Parts, Request.IsExtended)
}

// Watches are those that a client held when it lost its connection, having seen up to Zxid.
type Watches struct {
	Zxid                  int64
	Data, Exist, Children []string
	Persistent, Recursive []string
}

// ParseRequest reads a request. One of an unknown type is returned with its header alone.
func ParseRequest(packet []byte) (Request, error) {
	d := NewDecoder(packet)
	r := Request{Xid: d.Int32(), Op: Op(d.Int32())}
	r.readBody(d)
	return r, d.Err()
}

func (r *Request) readBody(d *Decoder) {
	switch r.Op {
	case OpCreate, OpCreate2, OpCreateContainer, OpCreateTTL:
		r.Path, r.Data, r.ACL, r.Flags = d.Text(), d.Buffer(), ReadList(d, (*Decoder).ACL), d.Int32()
		if r.Op == OpCreateTTL {
			r.TTLMillis = d.Int64()
		}
	case OpAddWatch, OpCheckWatches, OpRemoveWatches:
		r.Path, r.Mode = d.Text(), d.Int32()
	case OpDelete, OpCheck:
		r.Path, r.Version = d.Text(), d.Int32()
	case OpSetData:
		r.Path, r.Data, r.Version = d.Text(), d.Buffer(), d.Int32()
	case OpSetACL:
		r.Path, r.ACL, r.Version = d.Text(), ReadList(d, (*Decoder).ACL), d.Int32()
	case OpExists, OpGetData, OpGetChildren, OpGetChildren2:
		r.Path, r.Watch = d.Text(), d.Bool()
	case OpGetACL, OpSync, OpGetEphemerals, OpCountDescendants:
		r.Path = d.Text()
	case OpAuth:
		d.Int32()
		r.Scheme, r.Data = d.Text(), d.Buffer()
	case OpSetWatches, OpSetWatches2:
		paths := func() []string { return ReadList(d, (*Decoder).Text) }
		r.Watches = &Watches{Zxid: d.Int64(), Data: paths(), Exist: paths(), Children: paths()}
		if r.Op == OpSetWatches2 {
			r.Watches.Persistent, r.Watches.Recursive = paths(), paths()
		}
	case OpMulti:
		r.readParts(d, OpCreate, OpCreate2, OpCreateContainer, OpCreateTTL, OpDelete, OpSetData, OpCheck)
	case OpMultiRead:
		r.readParts(d, OpGetData, OpGetChildren)
	}
}

func (r *Request) readParts(d *Decoder, allowed ...Op) {
	for d.Err() == nil {
		op, done, _ := Op(d.Int32()), d.Bool(), d.Int32()
		if done {
			return
		}
		if !slices.Contains(allowed, op) {
			r.Op, r.Parts = OpUnimplemented, nil
			return
		}
		part := Request{Op: op}
		part.readBody(d)
		r.Parts = append(r.Parts, part)
	}
}
