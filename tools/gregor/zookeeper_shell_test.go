package main

import (
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// shellScript uses only what ZooKeeper's own shell understands too.
const shellScript = `create /a
create /a/json {"version":1,"partitions":{"0":[1]}}
create /a/words 'two "quoted" words'
create -s /a/n- x
create -e /a/mine
create /a/gone
create /a/gone/too
set /a/words "-1 or 变形"
set -v 0 /a/json '{"version": 2}'
delete /a/mine
deleteall /a/gone
setAcl /a/json world:anyone:rda
getAcl /a/json
get /a
get /a/json
get /a/words
ls /a
`

const shellScriptPrints = `Created /a
Created /a/json
Created /a/words
Created /a/n-0000000002
Created /a/mine
Created /a/gone
Created /a/gone/too
'world,'anyone
: dra
null
{"version": 2}
-1 or 变形
[json, n-0000000002, words]
`

func TestZooKeeperShell(t *testing.T) {
	t.Parallel()
	connect := zktest.Connect(t)
	zktest.Dial(t, zkmeta.Config{Connect: connect, CreateChroot: true})
	got := gregor(t, "\ufeff"+strings.ReplaceAll(shellScript, "\n", "\r\n")+"create -e /a/brief\nquit\ndeleteall /a", "zookeeper-shell", connect)
	testenv.WantEqual(t, "the script", got.stdout+got.stderr, shellScriptPrints+"Created /a/brief\n")

	one := func(line string) outcome {
		return gregor(t, "", append([]string{"zookeeper-shell", connect}, strings.Fields(line)...)...)
	}
	const all = "/a\n/a/json\n/a/n-0000000002\n/a/words\n"
	testenv.WantEqual(t, "once the session has ended", one("ls -R /a").stdout, all)
	one("set /a/words -1").wantFailure(t, exitDone)
	testenv.WantPhrases(t, mustGregor(t, "zookeeper-shell", "-server", connect, "get", "-s", "/a/words"), "-1\ncZxid = 0x", "dataVersion = 2\n")

	for line, want := range map[string]string{
		"create /a": "already exists", "create -e /x/y": "no such znode", "set /x 1": "no such znode", "rmr /x": "no such znode",
		"delete /a": "has children", "set /a/words x 0": "changed meanwhile", "delete -v 7 /a/words": "changed meanwhile", "set /a/json x": "refuses access",
	} {
		one(line).wantFailure(t, exitFailed, want)
	}
	for line, want := range map[string]string{
		"set /a/words two words": "between quotes", "create /b two words": "want create", "set /a/words": "want set", "set /a/words -v": "want set", "get a": `"a"`,
		"get -w /a": "zk watch", "addauth digest a:b": "zookeeper.digest", "setAcl /a anyone": "not an ACL", "frobnicate": "help lists", "create -c /c": "want create",
	} {
		one(line).wantFailure(t, exitUsage, want)
	}
	got = gregor(t, "get /x\nset /a/words \"{\"a\": 1}\"\nget /a/words\nls -R /a", "zookeeper-shell", connect)
	got.wantFailure(t, exitFailed, "line 1: ", "line 2: a quote", "2 commands failed")
	testenv.WantEqual(t, "after the refusals", got.stdout, "-1\n"+all)
}
