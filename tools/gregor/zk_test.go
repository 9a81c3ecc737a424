package main

import (
	"context"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func startZnodes(t *testing.T) (operator, *zkmeta.Conn) {
	connect := zktest.Connect(t)
	conn, err := zkmeta.Dial(testenv.Context(t), zkmeta.Config{Connect: connect})
	testenv.Must(t, err)
	t.Cleanup(conn.Close)
	testenv.Must(t, conn.Put(t.Context(), "/a/b/c", []byte("40")))
	return operator{t, []string{"--zookeeper", connect}}, conn
}

func TestLookingAtZnodes(t *testing.T) {
	o, conn := startZnodes(t)
	testenv.Must(t, conn.Put(t.Context(), "/a/raw", []byte("\xff\x1b[2J")))
	o.do("zk ls /a/", "b\nraw\n")
	o.do("zk stat /a/b/c", "dataVersion = 0\n", "dataLength = 2\n", "ephemeralOwner = 0x0\n")
	o.do("zk tree /a", "/a\n  b\n    c = 40\n  raw = \"\\xff\\x1b[2J\"\n")
	o.do("zk tree / --output json", `"data": "40"`, `"data": null`, `"dataBase64": "/xtbMko="`)
	o.try("zk get /missing").wantFailure(t, exitFailed, "/missing")
}

func TestWatchingZnodes(t *testing.T) {
	o, conn := startZnodes(t)
	ctx, interrupt := context.WithCancel(testenv.Context(t))
	var output testenv.Buffer
	code := make(chan int)
	go func() { code <- run(ctx, append([]string{"zk", "watch", "/a"}, o.address...), nil, &output, &output) }()
	defer func() {
		if interrupt(); <-code != exitDone {
			t.Errorf("Ctrl-C is a failure:\n%s", &output)
		}
	}()

	awaitPhrase(t, &output, "present /a/b/c = 40\n")
	testenv.Must(t, conn.Put(ctx, "/a/b/c", []byte("41")))
	awaitPhrase(t, &output, "changed /a/b/c = 41\n")
	testenv.Must(t, conn.DeleteTree(ctx, "/a"))
	awaitPhrase(t, &output, "deleted /a/b/c\n")
	awaitPhrase(t, &output, "deleted /a\n")
	testenv.Must(t, conn.Put(ctx, "/a/x/y", []byte("new")))
	awaitPhrase(t, &output, "created /a/x/y = new\n")
}
