package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/tools/internal/znodes"
	"github.com/gregor/gregor/zkmeta"
)

func zkCommand() *cli.Command {
	return &cli.Command{
		Name:     "zk",
		Category: categoryStudy,
		Usage:    "look at znodes, or copy a cluster's to another ZooKeeper",
		Subcommands: []*cli.Command{
			zkSubcommand("ls", "list a znode's children", zkList),
			zkSubcommand("get", "print a znode's data", zkGet),
			zkSubcommand("stat", "print a znode's versions, times and owner", zkStat),
			zkSubcommand("tree", "print a znode and all below it", zkTree),
			zkSubcommand("watch", "print each change at or below a znode, until Ctrl-C", zkWatch),
			zkCopyCommand(),
			zkVerifyCommand(),
		},
	}
}

func zkSubcommand(name, usage string, show func(c *cli.Context, conn *zkmeta.Conn, path string) error) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: "PATH",
		Flags: []cli.Flag{zookeeperFlag(), commandConfigFlag(), outputFlag()},
		Action: func(c *cli.Context) error {
			if c.NArg() != 1 || !strings.HasPrefix(c.Args().First(), "/") {
				return usagef(c, "give one path, such as /brokers/ids")
			}
			path := "/" + strings.Trim(c.Args().First(), "/")
			return withZooKeeper(c, func(conn *zkmeta.Conn) error { return show(c, conn, path) })
		},
	}
}

// znodeJSON has null for null data, and moves data that is not text to dataBase64.
type znodeJSON struct {
	Path       string  `json:"path"`
	Data       *string `json:"data"`
	DataBase64 []byte  `json:"dataBase64,omitempty"`
	Ephemeral  bool    `json:"ephemeral"`
}

func newZnodeJSON(node zkmeta.Node) znodeJSON {
	shown := znodeJSON{Path: node.Path, Ephemeral: node.Stat.EphemeralOwner != 0}
	if !utf8.Valid(node.Data) {
		shown.DataBase64 = node.Data
	} else if node.Data != nil {
		shown.Data = new(string(node.Data))
	}
	return shown
}

func zkList(c *cli.Context, conn *zkmeta.Conn, path string) error {
	names, err := conn.Children(c.Context, path)
	if err != nil {
		return err
	}
	return printNames(c, names)
}

func zkGet(c *cli.Context, conn *zkmeta.Conn, path string) error {
	data, stat, err := conn.Get(c.Context, path)
	if err != nil {
		return err
	}
	return printResult(c, newZnodeJSON(zkmeta.Node{Path: path, Data: data, Stat: stat}), func(w io.Writer) {
		fmt.Fprintf(w, "%s\n", data)
	})
}

// statJSON has the names that zkCli.sh prints. Ids are in hexadecimal, as there, and too large for JSON's numbers.
type statJSON struct {
	Czxid          string    `json:"cZxid"`
	Created        time.Time `json:"ctime"`
	Mzxid          string    `json:"mZxid"`
	Modified       time.Time `json:"mtime"`
	Pzxid          string    `json:"pZxid"`
	ChildVersion   int32     `json:"cversion"`
	Version        int32     `json:"dataVersion"`
	ACLVersion     int32     `json:"aclVersion"`
	EphemeralOwner string    `json:"ephemeralOwner"`
	DataLength     int32     `json:"dataLength"`
	NumChildren    int32     `json:"numChildren"`
}

func zkStat(c *cli.Context, conn *zkmeta.Conn, path string) error {
	stat, err := conn.Stat(c.Context, path)
	if err != nil {
		return err
	}
	hex := func(id int64) string { return fmt.Sprintf("%#x", uint64(id)) }
	s := statJSON{
		hex(stat.Czxid), stat.Created, hex(stat.Mzxid), stat.Modified, hex(stat.Pzxid),
		stat.ChildVersion, stat.Version, stat.ACLVersion, hex(stat.EphemeralOwner), stat.DataLength, stat.NumChildren,
	}
	return printResult(c, s, func(w io.Writer) {
		fmt.Fprintf(w, "cZxid = %s\nctime = %s\nmZxid = %s\nmtime = %s\npZxid = %s\n",
			s.Czxid, s.Created.Format(time.RFC3339), s.Mzxid, s.Modified.Format(time.RFC3339), s.Pzxid)
		fmt.Fprintf(w, "cversion = %d\ndataVersion = %d\naclVersion = %d\nephemeralOwner = %s\ndataLength = %d\nnumChildren = %d\n",
			s.ChildVersion, s.Version, s.ACLVersion, s.EphemeralOwner, s.DataLength, s.NumChildren)
	})
}

func zkTree(c *cli.Context, conn *zkmeta.Conn, path string) error {
	if !wantsJSON(c) {
		return znodes.PrintTree(c.Context, c.App.Writer, conn.Reader, path)
	}
	var nodes []znodeJSON
	if err := conn.Walk(c.Context, path, func(node zkmeta.Node) { nodes = append(nodes, newZnodeJSON(node)) }); err != nil {
		return err
	}
	return printResult(c, nodes, nil)
}

// zkWatch prints a line for each event, in JSON too.
func zkWatch(c *cli.Context, conn *zkmeta.Conn, path string) error {
	err := znodes.Follow(c.Context, conn, path, func(event znodes.Event) error {
		if wantsJSON(c) {
			return json.NewEncoder(c.App.Writer).Encode(struct {
				Event znodes.EventKind `json:"event"`
				znodeJSON
			}{event.Kind, newZnodeJSON(event.Node)})
		}
		_, err := fmt.Fprintf(c.App.Writer, "%s %-7s %s\n", time.Now().Format("15:04:05.000"), event.Kind, znodes.Line(event.Path, event.Node))
		return err
	})
	if errors.Is(err, zkmeta.ErrSessionLost) {
		return fmt.Errorf("%w; changes may have been missed, so start again", err)
	}
	return unlessInterrupted(c, err)
}
