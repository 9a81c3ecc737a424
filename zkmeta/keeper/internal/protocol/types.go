package protocol

// Op is the type of a request.
type Op int32

// The requests that the keeper knows. Any other is answered with Unimplemented.
const (
	OpError            Op = -1
	OpCloseSession     Op = -11
	OpCreate           Op = 1
	OpDelete           Op = 2
	OpExists           Op = 3
	OpGetData          Op = 4
	OpSetData          Op = 5
	OpGetACL           Op = 6
	OpSetACL           Op = 7
	OpGetChildren      Op = 8
	OpSync             Op = 9
	OpPing             Op = 11
	OpGetChildren2     Op = 12
	OpCheck            Op = 13
	OpMulti            Op = 14
	OpCreate2          Op = 15
	OpCheckWatches     Op = 17
	OpRemoveWatches    Op = 18
	OpCreateContainer  Op = 19
	OpCreateTTL        Op = 21
	OpMultiRead        Op = 22
	OpAuth             Op = 100
	OpSetWatches       Op = 101
	OpGetEphemerals    Op = 103
	OpCountDescendants Op = 104
	OpSetWatches2      Op = 105
	OpAddWatch         Op = 106
	OpWhoAmI           Op = 107
	OpUnimplemented    Op = -2 // stands for a request that is not served, such as a multi with an unknown part
)

// IsLogged tells whether the request goes through the replicated log. Sync changes nothing,
// but passing through the log is what brings a voter up to date.
func (op Op) IsLogged() bool {
	switch op {
	case OpCreate, OpCreate2, OpCreateContainer, OpCreateTTL, OpDelete, OpSetData, OpSetACL, OpMulti, OpSync, OpCloseSession:
		return true
	default:
		return false
	}
}

// Code is the outcome of a request.
type Code int32

// ZooKeeper's result codes.
const (
	OK                      Code = 0
	NotAttempted            Code = -2
	Unimplemented           Code = -6
	BadArguments            Code = -8
	NoNode                  Code = -101
	NoAuth                  Code = -102
	BadVersion              Code = -103
	NoChildrenForEphemerals Code = -108
	NodeExists              Code = -110
	NotEmpty                Code = -111
	InvalidACL              Code = -114
	AuthFailed              Code = -115
	NoWatcher               Code = -121
)

// The flags of a create. The first two can be combined; the others are whole values.
const (
	FlagEphemeral     = 1
	FlagSequential    = 2
	FlagContainer     = 4
	FlagTTL           = 5
	FlagSequentialTTL = 6
)

// The modes of an addWatch.
const (
	ModePersistent = 0
	ModeRecursive  = 1
)

// The modes of a checkWatches or removeWatches, which say the kind of watch that is meant.
const (
	WatcherChildren   = 1
	WatcherData       = 2
	WatcherAny        = 3
	WatcherPersistent = 4
	WatcherRecursive  = 5
)

// AnyVersion makes a write unconditional.
const AnyVersion = -1

// Stat is a znode's metadata.
type Stat struct {
	Czxid, Mzxid                int64
	Ctime, Mtime                int64
	Version, Cversion, Aversion int32
	EphemeralOwner              int64
	DataLength, NumChildren     int32
	Pzxid                       int64
}

func (e *Encoder) Stat(s Stat) {
	e.Int64(s.Czxid)
	e.Int64(s.Mzxid)
	e.Int64(s.Ctime)
	e.Int64(s.Mtime)
	e.Int32(s.Version)
	e.Int32(s.Cversion)
	e.Int32(s.Aversion)
	e.Int64(s.EphemeralOwner)
	e.Int32(s.DataLength)
	e.Int32(s.NumChildren)
	e.Int64(s.Pzxid)
}

func (d *Decoder) Stat() Stat {
	return Stat{
		Czxid: d.Int64(), Mzxid: d.Int64(), Ctime: d.Int64(), Mtime: d.Int64(),
		Version: d.Int32(), Cversion: d.Int32(), Aversion: d.Int32(),
		EphemeralOwner: d.Int64(), DataLength: d.Int32(), NumChildren: d.Int32(), Pzxid: d.Int64(),
	}
}

// Identity is who a client is under one scheme, such as digest or ip.
type Identity struct{ Scheme, ID string }

func (e *Encoder) Identity(id Identity) {
	e.Text(id.Scheme)
	e.Text(id.ID)
}

func (d *Decoder) Identity() Identity { return Identity{Scheme: d.Text(), ID: d.Text()} }

// Permissions is a set of rights to a znode.
type Permissions int32

// Create and delete are rights to a node's children.
const (
	PermRead Permissions = 1 << iota
	PermWrite
	PermCreate
	PermDelete
	PermAdmin
	PermAll = PermRead | PermWrite | PermCreate | PermDelete | PermAdmin
)

// ACL is one entry of a znode's access list.
type ACL struct {
	Permissions Permissions
	Identity
}

func (e *Encoder) ACL(acl ACL) {
	e.Int32(int32(acl.Permissions))
	e.Identity(acl.Identity)
}

func (d *Decoder) ACL() ACL { return ACL{Permissions(d.Int32()), d.Identity()} }

// EventType says what happened to a watched path.
type EventType int32

// The events that a watch can deliver.
const (
	NodeCreated EventType = iota + 1
	NodeDeleted
	DataChanged
	ChildrenChanged
)

// Event is a change that fires watches.
type Event struct {
	Type EventType
	Path string
}
