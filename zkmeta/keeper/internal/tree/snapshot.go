package tree

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// Snapshot encodes the whole tree. Equal trees give equal bytes.
func (t *Tree) Snapshot() []byte {
	format := int32(plainFormat)
	if len(t.extended) > 0 {
		format = ExtendedFormat
	}
	var e protocol.Encoder
	e.Int32(format)
	e.Int64(t.zxid)
	protocol.WriteList(&e, t.origins, writeOrigin)
	protocol.WriteList(&e, slices.Sorted(maps.Keys(t.sessions)), func(e *protocol.Encoder, id int64) {
		s := t.sessions[id]
		e.Int64(id)
		e.Int64(s.connection)
		e.Int32(int32(s.timeout.Milliseconds()))
		e.Buffer(s.password)
	})
	// In sorted order a parent comes before its children.
	protocol.WriteList(&e, slices.Sorted(maps.Keys(t.nodes)), func(e *protocol.Encoder, path string) {
		n := t.nodes[path]
		e.Text(path)
		e.Buffer(n.data)
		protocol.WriteList(e, n.acl, (*protocol.Encoder).ACL)
		e.Stat(n.stat)
		if format == ExtendedFormat {
			e.Int64(int64(n.lifetime))
		}
	})
	return e.Bytes
}

// Restore reads what Snapshot wrote.
func Restore(data []byte) (*Tree, error) {
	d := protocol.NewDecoder(data)
	format, err := readFormat(d, "snapshot")
	if err != nil {
		return nil, err
	}
	t := empty()
	t.zxid, t.origins = d.Int64(), protocol.ReadList(d, readOrigin)
	for count := d.Int32(); count > 0 && d.Err() == nil; count-- {
		id := d.Int64()
		t.sessions[id] = &session{
			connection: d.Int64(), timeout: time.Duration(d.Int32()) * time.Millisecond,
			password: d.Buffer(), ephemerals: map[string]struct{}{},
		}
	}
	for count := d.Int32(); count > 0; count-- {
		path := d.Text()
		n := &node{data: d.Buffer(), acl: protocol.ReadList(d, (*protocol.Decoder).ACL), stat: d.Stat()}
		if format == ExtendedFormat {
			n.lifetime = lifetime(d.Int64())
		}
		if d.Err() != nil {
			break
		}
		if !t.hasPlaceFor(path, n) {
			return nil, fmt.Errorf("snapshot has no place for node %q", path)
		}
		t.link(path, n)
	}
	if d.Err() != nil || d.Len() > 0 || t.nodes["/"] == nil {
		return nil, errors.New("snapshot is damaged")
	}
	return t, nil
}

func (t *Tree) hasPlaceFor(path string, n *node) bool {
	owner := n.stat.EphemeralOwner
	if !isValidPath(path) || t.nodes[path] != nil || owner != 0 && t.sessions[owner] == nil {
		return false
	}
	if n.lifetime != forever && (n.lifetime < whileUsed || owner != 0 || slices.Contains(builtIn, path)) {
		return false
	}
	if path == "/" {
		return owner == 0
	}
	parentPath, _ := split(path)
	parent := t.nodes[parentPath]
	return parent != nil && parent.stat.EphemeralOwner == 0
}
