package trace

import (
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// shownZnodes are those whose data the trace holds: who is there, who leads, who owns what, and offsets.
// Of the others it has the size, since /config has passwords, and a path that is not Kafka's may have anything.
var shownZnodes = regexp.MustCompile(`^/(` + strings.Join([]string{
	`brokers/ids/\d+`, `brokers/topics/[^/]+(/partitions/\d+/state)?`, `controller`, `controller_epoch`, `cluster/id`,
	`consumers/[^/]+/(ids/[^/]+|(owners|offsets)/[^/]+/\d+)`, `admin/(reassign_partitions|preferred_replica_election)`,
	`isr_change_notification/[^/]+`, `latest_producer_id_block`,
}, "|") + `)$`)

var (
	topicInPath  = regexp.MustCompile(`^/(?:brokers/topics|config/topics|admin/delete_topics|consumers/[^/]+/(?:owners|offsets))/([^/]+)`)
	groupInPath  = regexp.MustCompile(`^/consumers/([^/]+)`)
	memberInPath = regexp.MustCompile(`^/consumers/([^/]+)/ids/([^/]+)$`)
)

// outsideChroot starts a path that is not the cluster's, so that it matches none of the above.
const outsideChroot = "(outside the chroot) "

// The flags of a create.
const (
	ephemeral  = 1
	sequential = 2
)

// operation is a request about a znode, or one part of a multi.
type operation struct {
	op             int32
	path, data     string
	version, flags int32
	watch          bool
}

func (o operation) creates() bool { return o.op == opCreate || o.op == opCreate2 }

func (z *zooKeeperDecoder) readPath(r *kbin.Reader) string {
	path := string(r.NullableBytes())
	inner, inside := strings.CutPrefix(path, z.recorder.config.Chroot)
	switch {
	case inside && inner == "":
		return "/"
	case inside && inner[0] == '/':
		return clip(inner)
	}
	return outsideChroot + clip(path)
}

func readData(r *kbin.Reader, path string) string {
	data := r.NullableBytes()
	if len(data) > 0 && !shownZnodes.MatchString(path) {
		return withheld(len(data))
	}
	return clip(string(data))
}

// readOperations returns none for a request that names no znode, as a login does.
func (z *zooKeeperDecoder) readOperations(op int32, r *kbin.Reader) (operations []operation) {
	if op != opMulti {
		if o, known := z.readOperation(op, r); known {
			return []operation{o}
		}
		return nil
	}
	for r.Ok() {
		op, done, _ := r.Int32(), r.Bool(), r.Int32()
		// After a part that is not read to its end, a path could be read from the middle of its data.
		if done || slices.Contains(opsWithOnlyAPath, op) {
			break
		}
		o, known := z.readOperation(op, r)
		if !known {
			break
		}
		operations = append(operations, o)
	}
	return operations
}

func (z *zooKeeperDecoder) readOperation(op int32, r *kbin.Reader) (o operation, known bool) {
	o.op = op
	switch op {
	case opCreate, opCreate2:
		o.path = z.readPath(r)
		o.data = readData(r, o.path)
		for range r.ArrayLen() { // The ACL: permissions, scheme and id.
			_, _, _ = r.Int32(), r.NullableBytes(), r.NullableBytes()
		}
		o.flags = r.Int32()
	case opSetData:
		o.path = z.readPath(r)
		o.data, o.version = readData(r, o.path), r.Int32()
	case opDelete, opCheck:
		o.path, o.version = z.readPath(r), r.Int32()
	case opExists, opGetData, opGetChildren, opGetChildren2:
		o.path, o.watch = z.readPath(r), r.Bool()
	default:
		if !slices.Contains(opsWithOnlyAPath, op) {
			return o, false
		}
		o.path = z.readPath(r)
	}
	return o, true
}

// learnName names a session after the broker or consumer that it registers.
func (z *zooKeeperDecoder) learnName(operations []operation) {
	for _, o := range operations {
		if z.clientID != "" || !o.creates() || o.flags&ephemeral == 0 {
			continue
		}
		if member := memberInPath.FindStringSubmatch(o.path); member != nil {
			z.identify(strings.TrimPrefix(member[2], member[1]+"_"))
		} else if id, isBroker := strings.CutPrefix(o.path, znode.BrokerIDsPath+"/"); isBroker {
			z.identify(kafka.BrokerClientID + id)
		}
	}
}

func (e *Exchange) notePath(path string) {
	if match := topicInPath.FindStringSubmatch(path); match != nil {
		e.addTopic(match[1])
	}
	if match := groupInPath.FindStringSubmatch(path); match != nil && e.Group == "" {
		e.Group = match[1]
	}
}

func (c *call) describeOperations(operations []operation) {
	var writes []string
	for _, o := range operations {
		c.notePath(o.path)
		if o.op == opCheck {
			continue
		}
		if c.Path == "" {
			c.Path, c.Summary = o.path, o.summary()
		}
		writes = append(writes, opNames[o.op]+" "+o.summary())
	}
	if c.kind == opMulti {
		c.Summary = brief(writes)
	}
	c.Request = object(func(d *document) {
		if c.kind == opMulti {
			d.key("ops")
			d.list(len(operations), func(i int) {
				d.object(func() {
					field(d, "op", opNames[operations[i].op])
					operations[i].write(d)
				})
			})
		} else if len(operations) > 0 {
			operations[0].write(d)
		}
	})
}

func (o operation) summary() string {
	const shortData = 24 // An offset or an owner, but not JSON.
	text := o.path
	if o.data != "" && len(o.data) <= shortData {
		text += " = " + o.data
	}
	switch {
	case o.watch:
		text += ", and watch"
	case o.flags&ephemeral != 0:
		text += ", ephemeral"
	}
	return text
}

func (o operation) write(d *document) {
	field(d, "path", o.path)
	switch o.op {
	case opCreate, opCreate2:
		field(d, "data", o.data)
		field(d, "ephemeral", o.flags&ephemeral != 0)
		field(d, "sequential", o.flags&sequential != 0)
	case opSetData:
		field(d, "data", o.data)
		field(d, "version", o.version)
	case opDelete, opCheck:
		field(d, "version", o.version)
	case opExists, opGetData, opGetChildren, opGetChildren2:
		field(d, "watch", o.watch)
	}
}

// readResult writes the fields of a successful answer, and says in a few words what it tells.
func (z *zooKeeperDecoder) readResult(c *call, r *kbin.Reader, d *document) (outcome string) {
	switch c.kind {
	case opCreate, opCreate2:
		field(d, "path", z.readPath(r))
	case opGetData:
		outcome = readData(r, c.Path)
		field(d, "data", outcome)
		readStat(r, d)
	case opExists, opSetData:
		readStat(r, d)
	case opGetChildren, opGetChildren2:
		var names []string
		for range r.ArrayLen() {
			names = append(names, clip(string(r.NullableBytes())))
		}
		slices.Sort(names)
		d.key("children")
		d.list(len(names), func(i int) { put(d, names[i]) })
		return "[" + brief(names) + "]"
	case opMulti:
		// A multi fails as a whole. Its parts then all have a code, and the first that is not 0 is the cause.
		for r.Int32() == opError && !r.Bool() && r.Ok() {
			r.Int32()
			c.fail(r.Int32())
		}
	}
	return outcome
}

func readStat(r *kbin.Reader, d *document) {
	czxid, mzxid, _, _ := r.Int64(), r.Int64(), r.Int64(), r.Int64()
	version, _, _, owner := r.Int32(), r.Int32(), r.Int32(), r.Int64()
	field(d, "czxid", czxid)
	field(d, "mzxid", mzxid)
	field(d, "version", version)
	if owner != 0 {
		field(d, "ephemeralOwner", sessionName(owner))
	}
}
