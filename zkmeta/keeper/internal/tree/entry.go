package tree

import (
	"fmt"
	"time"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// Entries and snapshots are written in the oldest format that holds them, so that voters of an
// earlier release can follow while a quorum is upgraded.
const (
	plainFormat = 1
	// ExtendedFormat adds container and TTL nodes.
	ExtendedFormat = 2
)

func readFormat(d *protocol.Decoder, what string) (int32, error) {
	format := d.Int32()
	if format < plainFormat || format > ExtendedFormat {
		return 0, fmt.Errorf("%s has format %d, and this release reads only %d to %d", what, format, plainFormat, ExtendedFormat)
	}
	return format, nil
}

// Entry is one record of the replicated log: the commands that a voter had waiting.
type Entry struct {
	Origin     Origin
	TimeMillis int64
	Commands   []Command
}

// Origin names an entry, so that one proposed again after a lost answer is applied only once.
// The zero Origin is for entries that are never proposed again.
type Origin struct {
	Proposer int64 // random, and new each time a voter starts
	Sequence int64
}

// Kind says what a command does.
type Kind int32

// The values are stored in the log.
const (
	// Open starts a session on a connection.
	Open Kind = iota + 1
	// Resume moves a session to a connection, if the password is right.
	Resume
	// Submit runs a client's request, if the session is still on that connection.
	Submit
	// Expire ends a session.
	Expire
	// SubmitExtended is Submit for a request that asks for a container or a TTL node.
	SubmitExtended
	// Reap deletes such a node, if it is still due. It belongs to no session.
	Reap
)

func (k Kind) format() int32 {
	if k >= SubmitExtended {
		return ExtendedFormat
	}
	return plainFormat
}

// Command is one step for one session.
type Command struct {
	Kind Kind
	Caller
	Connection int64
	Timeout    time.Duration // for Open and Resume
	// Payload is the password for Open and Resume, the client's packet for a request, and the path for Reap.
	Payload []byte
}

// IsRequest tells whether the command carries a client's request.
func (c Command) IsRequest() bool { return c.Kind == Submit || c.Kind == SubmitExtended }

// Size is roughly the command's share of an entry, in bytes.
func (c Command) Size() int {
	size := 32 + len(c.Payload)
	for _, identity := range c.Identities {
		size += 8 + len(identity.Scheme) + len(identity.ID)
	}
	return size
}

// Encode returns the entry's stored form.
func (entry Entry) Encode() []byte {
	format := int32(plainFormat)
	for _, c := range entry.Commands {
		format = max(format, c.Kind.format())
	}
	var e protocol.Encoder
	e.Int32(format)
	writeOrigin(&e, entry.Origin)
	e.Int64(entry.TimeMillis)
	protocol.WriteList(&e, entry.Commands, func(e *protocol.Encoder, c Command) {
		e.Int32(int32(c.Kind))
		e.Int64(c.Session)
		e.Int64(c.Connection)
		e.Int32(int32(c.Timeout.Milliseconds()))
		protocol.WriteList(e, c.Identities, (*protocol.Encoder).Identity)
		e.Buffer(c.Payload)
	})
	return e.Bytes
}

// DecodeEntry reads what Encode wrote.
func DecodeEntry(data []byte) (Entry, error) {
	d := protocol.NewDecoder(data)
	format, err := readFormat(d, "log entry")
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{Origin: readOrigin(d), TimeMillis: d.Int64(), Commands: protocol.ReadList(d, readCommand)}
	if d.Err() != nil {
		return Entry{}, fmt.Errorf("log entry: %w", d.Err())
	}
	for _, c := range entry.Commands {
		if c.Kind < Open || c.Kind > Reap || c.Kind.format() > format {
			return Entry{}, fmt.Errorf("log entry has a command of unknown kind %d", c.Kind)
		}
	}
	return entry, nil
}

func readCommand(d *protocol.Decoder) Command {
	var c Command
	c.Kind, c.Session, c.Connection = Kind(d.Int32()), d.Int64(), d.Int64()
	c.Timeout = time.Duration(d.Int32()) * time.Millisecond
	c.Identities, c.Payload = protocol.ReadList(d, (*protocol.Decoder).Identity), d.Buffer()
	return c
}

func writeOrigin(e *protocol.Encoder, o Origin) {
	e.Int64(o.Proposer)
	e.Int64(o.Sequence)
}

func readOrigin(d *protocol.Decoder) Origin { return Origin{Proposer: d.Int64(), Sequence: d.Int64()} }
