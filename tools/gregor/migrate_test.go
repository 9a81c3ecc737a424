package main

import (
	"testing"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestMigrateCommands(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("haha", 1, 1, nil)
	testenv.Must(t, cluster.ZK.Put(t.Context(), "/consumers/g/offsets/haha/0", []byte("0")))
	o, dir := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}, t.TempDir()
	writing := " --quiet-period 1ms --journal " + dir + "/journal"

	o.do("migrate plan --group-pattern g.* --output json", `"sourceOffset": 0`, `"targetOffset": null`, `"action": "copy"`)
	o.try("migrate verify --all-groups").wantFailure(t, exitFailed, "haha-0", "no offset")
	o.do("migrate apply --group g --topic haha"+writing, "1 copy")
	o.do("migrate verify --group g --bootstrap-server "+cluster.Addr(1), "1 equal")
	o.do("migrate export --all-groups", "/consumers/g/offsets/haha/0:0\n")
	if csv := o.do("migrate export --group g --format csv"); csv != "haha,0,0\n" {
		t.Errorf("the CSV of one named group is %q", csv)
	}
	o.do("migrate export --all-groups --from kafka --file " + dir + "/offsets.csv")
	o.do("migrate rollback --journal "+dir+"/journal", "1 remove")
	o.do("migrate import --dry-run --file "+dir+"/offsets.csv", "1 copy")
	o.do("migrate follow --group g --interval 1ms"+writing, "1 equal")
	o.do("migrate cleanup --group g --quiet-period 0s --file "+dir+"/saved.csv", "deleted")
	o.do("migrate import --to zookeeper --quiet-period 0s --journal "+dir+"/back --file "+dir+"/saved.csv", "1 copy")
	o.do("zk get /consumers/g/offsets/haha/0", "0\n")
}
