package zkshell

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gregor/gregor/zkmeta"
)

func (s Shell) list(ctx context.Context, c call) error {
	if c.has("-R") {
		return s.Conn.Walk(ctx, c.path, func(node zkmeta.Node) { fmt.Fprintln(s.Out, node.Path) })
	}
	names, err := s.Conn.Children(ctx, c.path)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.Out, "[%s]\n", strings.Join(names, ", "))
	if c.has("-s") {
		return s.stat(ctx, c)
	}
	return nil
}

func (s Shell) listWithStat(ctx context.Context, c call) error {
	c.options = []string{"-s"}
	return s.list(ctx, c)
}

func (s Shell) get(ctx context.Context, c call) error {
	data, stat, err := s.Conn.Get(ctx, c.path)
	if err != nil {
		return err
	}
	if data == nil {
		data = []byte("null")
	}
	fmt.Fprintf(s.Out, "%s\n", data)
	if c.has("-s") {
		s.printStat(stat)
	}
	return nil
}

func (s Shell) stat(ctx context.Context, c call) error {
	stat, err := s.Conn.Stat(ctx, c.path)
	if err == nil {
		s.printStat(stat)
	}
	return err
}

func (s Shell) printStat(stat zkmeta.Stat) {
	date := func(t time.Time) string { return t.Format("Mon Jan 02 15:04:05 MST 2006") }
	fmt.Fprintf(s.Out, `cZxid = %#x
ctime = %s
mZxid = %#x
mtime = %s
pZxid = %#x
cversion = %d
dataVersion = %d
aclVersion = %d
ephemeralOwner = %#x
dataLength = %d
numChildren = %d
`, stat.Czxid, date(stat.Created), stat.Mzxid, date(stat.Modified), stat.Pzxid,
		stat.ChildVersion, stat.Version, stat.ACLVersion, uint64(stat.EphemeralOwner), stat.DataLength, stat.NumChildren)
}
