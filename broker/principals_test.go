package broker_test

import (
	"crypto/tls"
	"encoding/hex"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
)

// javaSubjects has subjects that OpenSSL made, by what Java's X500Principal calls them.
var javaSubjects = map[string]string{
	`O=Acme,CN=alice`:     "301f310e300c06035504030c05616c696365310d300b060355040a0c0441636d65",
	`CN=admin,CN=mallory`: "30223110300e06035504030c076d616c6c6f7279310e300c06035504030c0561646d696e",
	`CN=alice,CN=Users,DC=corp,DC=com`: "304b31133011060a0992268993f22c6401191603636f6d31143012060a0992268993f22c6401191604636f7270" +
		"310e300c06035504030c055573657273310e300c06035504030c05616c696365",
	`O=\ é \"q\"\ ,CN=a+OU=b`: "30293114300806035504030c01613008060355040b0c01623111300f060355040a0c0820c3a92022712220",
	`2.5.4.5=#13023132,1.2.840.113549.1.9.1=#16056140622e63,CN=x\=y\#z,UID=7,OU=b,OU=a,O=Acme\, Inc.,STREET=1 Main,L=SF,ST=CA,C=US`: "" +
		"3081ab310b3009060355040613025553310b300906035504080c024341310b300906035504070c025346310f300d06035504090c0631204d61696e" +
		"31133011060355040a0c0a41636d652c20496e632e310a3008060355040b0c0161310a3008060355040b0c01623111300f060a0992268993f22c6401010c0137" +
		"310e300c06035504030c05783d79237a3114301206092a864886f70d01090116056140622e63310b3009060355040513023132",
}

func TestACertificateGoesByTheNameThatKafkaGivesIt(t *testing.T) {
	authority, own := testcert.NewAuthority(t), maps.Clone(lockedZooKeeper)
	own["authorizer.class.name"], own["super.users"] = aclAuthorizer, "User:ANONYMOUS;User:CN=admin"
	b := startSecured(t, authority, own)
	admin := b.dial(t, "PLAINTEXT", nil).create("allowed").create("closed")
	dial := func(subject string) *raw {
		der, err := hex.DecodeString(subject)
		testenv.Must(t, err)
		return b.dial(t, "SSL", new(authority.IssueTo(t, der)))
	}
	for name, subject := range javaSubjects {
		acl := parseACL(t, "allow _ describe topic allowed")
		acl.Principal = "User:" + name
		admin.awaitSuccess(&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{acl}}, 3)
		testenv.WantEqual(t, "what "+name+" sees", dial(subject).listTopics(), []string{"allowed"})
	}
	testenv.WantEqual(t, "what a certificate without a subject sees", dial("3000").listTopics(), []string(nil))
}

func (r *raw) listTopics() (names []string) {
	r.t.Helper()
	for _, topic := range ask[*kmsg.MetadataResponse](r, &kmsg.MetadataRequest{}, 1).Topics {
		names = append(names, *topic.Topic)
	}
	return names
}

func TestASubjectThatOnlyResemblesANodesDoesNotOpenTheQuorumsPort(t *testing.T) {
	authority, port := testcert.NewAuthority(t), testenv.FreeAddr(t)
	node := startNode(t, lockedZooKeeper, values{
		"process.roles": "broker,controller", "node.id": "1", "controller.quorum.voters": "1@" + port,
		"controller.listener.names": "CONTROLLER", "listener.security.protocol.map": "CONTROLLER:SSL",
		"ssl.keystore.location": keystoreOf(t, authority.Issue(t, "admin", "127.0.0.1")), "ssl.truststore.location": truststoreOf(t, authority),
		"authorizer.class.name": aclAuthorizer, "super.users": "User:ANONYMOUS",
	})
	der, err := hex.DecodeString(javaSubjects["CN=admin,CN=mallory"])
	testenv.Must(t, err)
	r := dialRaw(t, port).overTLS(&tls.Config{RootCAs: authority.Pool(), ServerName: "127.0.0.1", Certificates: []tls.Certificate{authority.IssueTo(t, der).TLS()}})
	_, _ = r.Write([]byte("ruok")) // The refusal may come first.
	if count, _ := r.Read(make([]byte, 4)); count > 0 {
		t.Fatal("the client was answered")
	}
	node.awaitLog(t, "is not in super.users")
}

func TestACollisionDoesNotNameAHiddenTopic(t *testing.T) {
	b := startGuarded(t, nil, "alice")
	dialAs(t, b.addr, "admin").create("hr.pay_cuts").grant("allow alice create topic hr_*")
	request := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "hr_pay_cuts", NumPartitions: 1, ReplicationFactor: 1}}}
	for user, told := range map[string]bool{"alice": false, "admin": true} {
		answer := ask[*kmsg.CreateTopicsResponse](dialAs(t, b.addr, user), request, 7).Topics[0]
		expectCode(t, user, answer.ErrorCode, kerr.InvalidTopicException)
		if strings.Contains(*answer.ErrorMessage, "hr.pay_cuts") != told {
			t.Errorf("%s was told %q", user, *answer.ErrorMessage)
		}
	}
}

func TestBrokersWithOnlyClusterActionServeATransactionOfTheLeastRights(t *testing.T) {
	start := func(id string, own values) guarded {
		maps.Copy(own, values{
			"broker.id": id, "super.users": "User:admin", "inter.broker.listener.name": "SASL_PLAINTEXT",
			"default.replication.factor": "2", "min.insync.replicas": "2", "num.partitions": "2",
			"listener.name.sasl_plaintext.plain.sasl.jaas.config": `M required username="b` + id + `" password="b" user_b1="b" user_b2="b" user_admin="admin" user_app="app";`,
		})
		return startGuarded(t, own)
	}
	first := start("1", values{})
	dialAs(t, first.addr, "admin").grant("allow b1 clusteraction cluster kafka-cluster", "allow b2 clusteraction cluster kafka-cluster",
		"allow app create topic t", "allow app write topic t", "allow app read topic t", "allow app read group g", "allow app write transactionalid x")
	start("2", values{"zookeeper.connect": first.settings["zookeeper.connect"]})

	ctx := testenv.Context(t)
	session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(first.addr), kgo.SASL(credentials("PLAIN", "app", "app")),
		kgo.TransactionalID("x"), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AllowAutoTopicCreation(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(testenv.Patience/1000))
	testenv.Must(t, err)
	defer session.Close()
	for range 2 { // The second commits the offsets of what the first wrote.
		testenv.Must(t, session.Begin())
		testenv.Must(t, session.ProduceSync(ctx, &kgo.Record{Topic: "t"}, &kgo.Record{Topic: "t", Partition: 1}).FirstErr())
		if committed, err := session.End(ctx, kgo.TryCommit); err != nil || !committed {
			t.Fatalf("the transaction was not committed: %v", err)
		}
		for read := 0; read < 2; {
			fetches := session.PollFetches(ctx)
			testenv.Must(t, fetches.Err())
			read += fetches.NumRecords()
		}
	}
}
