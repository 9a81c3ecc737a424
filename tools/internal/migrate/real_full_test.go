//go:build interop && full

package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
)

func TestFullStoppedGroupsAreFoundOnKafka010(t *testing.T) {
	s := kafkaSite(t, peers.Kafka010)
	s.produce("t", 2, 100)
	s.findsStoppedGroups()
}

func TestFullRunbookWithAConsumersRightsOnKafka39(t *testing.T) {
	runbookWithAConsumersRights(t, peers.Kafka39, map[string]string{"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer"}, "")
}

func TestFullRunbookWithAConsumersRightsOnKafka4(t *testing.T) {
	controller := testenv.FreeAddr(t)
	runbookWithAConsumersRights(t, peers.Kafka4, map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "controller.quorum.voters": "1@" + controller,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
	}, ",CONTROLLER://"+controller)
}

// runbookWithAConsumersRights runs the manual's commands as a user who may read topic t and group g, and nothing else.
func runbookWithAConsumersRights(t *testing.T, release peers.Release, settings map[string]string, moreListeners string) {
	authority, secured := testcert.NewAuthority(t), testenv.FreeAddr(t)
	server := authority.Issue(t, "127.0.0.1")
	maps.Copy(settings, map[string]string{
		"listeners":   "PLAINTEXT://" + testenv.FreeAddr(t) + ",SASL_SSL://" + secured + moreListeners,
		"super.users": "User:ANONYMOUS", "sasl.enabled.mechanisms": "PLAIN",
		"ssl.keystore.type": "PEM", "ssl.keystore.location": testenv.WriteFile(t, "server.pem", server.KeyPEM+server.CertPEM),
		"listener.name.sasl_ssl.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";`,
	})
	s := kafkaSiteWith(t, release, peers.StartZooKeeper(t).Addr, settings)
	s.produce("t", 2, 100)
	s.put("g/offsets/t/0", "40", "g/offsets/t/1", "40", "secret/offsets/t/0", "1")
	s.commit("g", 0, 90, "")
	created, err := s.admin.CreateACLs(s.ctx, kadm.NewACLs().Allow("User:alice").AllowHosts().Topics("t").Groups("g").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
	testenv.Must(t, err)
	for _, acl := range created {
		testenv.Must(t, acl.Err)
	}
	login := testenv.WriteFile(t, "alice.properties", fmt.Sprintf(`security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="alice" password="secret";
ssl.truststore.type=PEM
ssl.truststore.location=%s
`, testenv.WriteFile(t, "ca.pem", authority.CertPEM)))
	dir := t.TempDir()
	try := func(line string) (string, error) {
		cmd := peers.Command(t, testenv.Binary(t), slices.Concat([]string{"migrate"}, strings.Fields(line),
			[]string{"--zookeeper", s.config.ZooKeeper, "--bootstrap-server", secured, "--command-config", login})...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	do := func(line string, phrases ...string) {
		t.Helper()
		output, err := try(line)
		if err != nil {
			t.Fatalf("%s: %v\n%s", line, err, output)
		}
		testenv.WantPhrases(t, output, phrases...)
	}
	testenv.Eventually(t, "the rights", func() error {
		output, err := try("plan --group g")
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	do("inventory --group g", "1 group")
	do("apply --group g --quiet-period 0s --journal j", "1 copy, 1 keep")
	s.wantKafka("g", held{"t-0": "90", "t-1": "40"})
	do("verify --group g --journal j")
	do("rollback --journal j", "1 remove")
	s.wantKafka("g", held{"t-0": "90"})

	output, err := try("apply --group secret --quiet-period 0s --output json")
	testenv.WantError(t, err, "exit status 1")
	testenv.WantPhrases(t, output, string(CodeNotAuthorized))

	s.put("g/offsets/t/0", "95")
	output, err = try("follow --group g --quiet-period 0s") // The commit of 90 may be the newer, for all that she can see.
	testenv.WantError(t, err, "exit status 1")
	testenv.WantPhrases(t, output, "this user may not see __consumer_offsets", "--allow-rewind")
	s.wantKafka("g", held{"t-0": "90", "t-1": "40"})
	do("follow --group g --quiet-period 0s --allow-rewind", "Start the new ones")
	do("cleanup --group g --quiet-period 0s --file saved.txt", "were deleted")
	s.wantFirstRecords("g", "0/95", "1/40")
	do("restore --file saved.txt")
	s.wantZooKeeper("g", map[string]int64{"t-0": 95, "t-1": 40})
}

func TestFullALargeGroupIsCommittedInPartsOnKafka39(t *testing.T) {
	s := kafkaSiteWith(t, peers.Kafka39, peers.StartZooKeeper(t).Addr, map[string]string{"message.max.bytes": "2000"})
	const partitions = 60
	name := strings.Repeat("long", 30)
	_, err := s.admin.CreateTopic(s.ctx, partitions, 1, nil, name)
	testenv.Must(t, err)
	s.produce(name, partitions, 1)
	for partition := range partitions {
		s.put(fmt.Sprintf("g/offsets/%s/%d", name, partition), "1")
	}
	report, err := s.try(apply, Options{})
	testenv.Must(t, err)
	wantComplete(t, report)
	testenv.WantEqual(t, "offsets", len(s.inKafka("g")), partitions)
}

// Kafka's shortest retention is a minute. The control group shows when it has run out.
func TestFullCopiesOutlastOlderCommitsOnKafka39(t *testing.T) {
	s := kafkaSiteWith(t, peers.Kafka39, peers.StartZooKeeper(t).Addr, map[string]string{
		"offsets.retention.minutes": "1", "offsets.retention.check.interval.ms": "200",
	}).committedOnly()
	s.produce("t", 2, 100)
	s.commit("idle", 0, 40, "")
	s.commit("tried", 0, 1, "")
	s.put("idle/offsets/t/0", "40", "tried/offsets/t/0", "40")
	s.joinInKafka("tried").Close()
	s.commit("control", 0, 1, "")
	began := time.Now()
	await := func(what string, done func() bool) {
		t.Helper()
		for ; !done(); time.Sleep(100 * time.Millisecond) {
			if s.ctx = testenv.Context(t); time.Since(began) > 3*time.Minute {
				t.Fatalf("gave up waiting for %s", what)
			}
		}
	}
	await("half of the retention", func() bool { return time.Since(began) > 30*time.Second })
	wantComplete(t, s.run(apply, Options{}, "idle t-0 equal", "tried t-0 copy"))
	await("the control to expire", func() bool { return len(s.inKafka("control")) == 0 })
	s.wantKafka("idle", held{"t-0": "40"})
	s.wantKafka("tried", held{"t-0": "40"})
}
