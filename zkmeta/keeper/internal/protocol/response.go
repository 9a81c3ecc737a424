package protocol

// Result is the outcome of a request. Op decides which fields are sent.
// Its slices are shared with the tree and must not be changed.
type Result struct {
	Op    Op
	Code  Code
	Path  string
	Data  []byte
	Stat  Stat
	ACL   []ACL
	Names []string
	Count int32
	Users []Identity // of a whoAmI
	Parts []Result   // of a multi or a multi-read
}

// Response answers the request numbered Xid. Zxid is the last change that the server had applied.
type Response struct {
	Xid  int32
	Zxid int64
	Result
}

// Packet encodes the response.
func (r Response) Packet() []byte {
	return Packet(func(e *Encoder) {
		e.Int32(r.Xid)
		e.Int64(r.Zxid)
		e.Int32(int32(r.Code))
		if r.Code == OK {
			r.writeBody(e)
		}
	})
}

func (r Result) writeBody(e *Encoder) {
	switch r.Op {
	case OpCreate, OpSync:
		e.Text(r.Path)
	case OpCreate2, OpCreateContainer, OpCreateTTL:
		e.Text(r.Path)
		e.Stat(r.Stat)
	case OpExists, OpSetData, OpSetACL:
		e.Stat(r.Stat)
	case OpGetData:
		e.Buffer(r.Data)
		e.Stat(r.Stat)
	case OpGetACL:
		WriteList(e, r.ACL, (*Encoder).ACL)
		e.Stat(r.Stat)
	case OpGetChildren, OpGetEphemerals:
		WriteList(e, r.Names, (*Encoder).Text)
	case OpGetChildren2:
		WriteList(e, r.Names, (*Encoder).Text)
		e.Stat(r.Stat)
	case OpCountDescendants:
		e.Int32(r.Count)
	case OpWhoAmI:
		WriteList(e, r.Users, (*Encoder).Identity)
	case OpError, OpAddWatch:
		e.Int32(int32(r.Code))
	case OpMulti, OpMultiRead:
		for _, part := range r.Parts {
			writePartHeader(e, part.Op, false, part.Code)
			part.writeBody(e)
		}
		writePartHeader(e, OpError, true, -1)
	}
}

func writePartHeader(e *Encoder, op Op, done bool, code Code) {
	e.Int32(int32(op))
	e.Bool(done)
	e.Int32(int32(code))
}

// Packet encodes the notification of a watch.
func (event Event) Packet() []byte {
	const notificationXid, noZxid, stateConnected = -1, -1, 3
	return Packet(func(e *Encoder) {
		e.Int32(notificationXid)
		e.Int64(noZxid)
		e.Int32(int32(OK))
		e.Int32(int32(event.Type))
		e.Int32(stateConnected)
		e.Text(event.Path)
	})
}
