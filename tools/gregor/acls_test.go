package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestAnOperatorMakesAUserAndGrantsAndRevokesItsRights(t *testing.T) {
	t.Parallel()
	secured, cluster := testenv.FreeAddr(t), testcluster.Start(t, 0, nil)
	cluster.Add(map[string]string{
		"listeners": "PLAINTEXT://" + testenv.FreeAddr(t) + ",SASL_PLAINTEXT://" + secured, "sasl.enabled.mechanisms": "SCRAM-SHA-512",
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:ANONYMOUS",
		"zookeeper.set.acl": "true", "zookeeper.digest": "gregor:secret", "offsets.topic.num.partitions": "1",
	})
	viaBrokers := operator{t, []string{"--bootstrap-server", cluster.Addr(1)}}
	viaZooKeeper := operator{t, []string{"--zookeeper", cluster.ZooKeeper, "--command-config", testenv.WriteFile(t, "admin.properties", "zookeeper.digest=gregor:secret")}}
	bob := operator{t, []string{"--bootstrap-server", secured, "--command-config", testenv.WriteFile(t, "bob.properties",
		"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\nsasl.username=bob\nsasl.password=pw")}}

	viaBrokers.do("topics --create --topic orders-1")
	viaBrokers.do("topics --create --topic secret")
	viaBrokers.do("configs --alter --user bob --add-config SCRAM-SHA-512=[password=pw],producer_byte_rate=1000000")
	viaZooKeeper.do("configs --alter --user bob --client-defaults --add-config consumer_byte_rate=2000000")
	for _, o := range []operator{viaBrokers, viaZooKeeper} {
		o.do("configs --describe --entity-type users", "user 'bob' are SCRAM-SHA-512=iterations=4096,producer_byte_rate=1000000\n", "client '<default>' are consumer_byte_rate=2000000")
		o.try("configs --alter --user bob --delete-config consumer_byte_rate").wantFailure(t, exitFailed, "has no consumer_byte_rate")
	}

	viaZooKeeper.do("acls --add --allow-principal User:bob --producer --topic orders- --resource-pattern-type prefixed", "operation=WRITE")
	viaBrokers.do("acls --add --allow-principal User:bob --consumer --topic orders-1 --group g", "resourceType=GROUP")
	viaBrokers.await("acls --list --topic orders-1 --resource-pattern-type match", "patternType=PREFIXED")
	bob.await("topics --list", "orders-1")
	if listed := bob.try("topics --list").stdout; listed != "orders-1\n" {
		t.Errorf("bob sees %q", listed)
	}
	mustProduce(t, "hello\n", append([]string{"--topic", "orders-1"}, bob.address...)...)
	bob.do("consume --topic orders-1 --group g --from-beginning --max-messages 1", "hello")
	bob.try("acls --list").wantFailure(t, exitFailed, "is denied DESCRIBE on cluster")
	viaBrokers.do("acls --list --group g --output json", `"resourceType": "GROUP"`, `"principal": "User:bob"`)

	viaBrokers.try("acls --remove --allow-principal User:bbo --operation Read --group g").wantFailure(t, exitFailed, "no such ACL")
	viaBrokers.do("acls --remove --allow-principal User:bob --operation Read --group g", "Removed")
	viaZooKeeper.do("acls --remove --force --topic orders-1 --resource-pattern-type match", "operation=CREATE", "operation=READ")
	testenv.Eventually(t, "the rights to go", func() error {
		if left := viaBrokers.try("acls --list").stdout + bob.try("topics --list").stdout; left != "" {
			return fmt.Errorf("there is %q", left)
		}
		return nil
	})
}

func TestACLsThatWouldMisleadAreWrongUsage(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"--add --topic t":                       "needs --allow-principal",
		"--add --allow-principal User:a":        "give --topic",
		"--remove --topic t":                    "--force",
		"--remove --topic t --force --producer": "--allow-principal",
		"--add --topic t --deny-principal User:a --deny-host example.org": "an IP address",
		"--add --topic t --allow-principal User:a --deny-host 10.0.0.1":   "needs --deny-principal",
		"--add --topic t --allow-principal User:a --operation Raed":       "is not one of",
		"--add --topic t --allow-principal User:a --consumer":             "needs --group",
		"--add --topic t --cluster --allow-principal User:a --producer":   "needs nothing",
	} {
		gregor(t, "", strings.Fields("acls --zookeeper localhost:1 "+line)...).wantFailure(t, exitUsage, want)
	}
}
