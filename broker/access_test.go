package broker_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// A request that is added to the broker's table is tried here too, and fails unless its handler checks.
func TestAUserWithoutRightsIsRefusedEveryRequestInEveryVersion(t *testing.T) {
	b := startGuarded(t, nil, "nobody")
	admin, nobody := dialAs(t, b.addr, "admin"), dialAs(t, b.addr, "nobody")
	at := target{topic: "hidden-topic", group: "hidden-group", transactionalID: "hidden-topic"}
	at.id = admin.furnish([]string{at.topic}, []string{at.group})[at.topic]
	refusals := []error{
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed, kerr.DelegationTokenAuthDisabled, kerr.UnsupportedVersion,
	}
	namingNothing := []kmsg.Key{kmsg.ListGroups, kmsg.ListTransactions, kmsg.DescribeCluster}
	nobody.eachRequest(func(key kmsg.Key, version int16) {
		response := ask[kmsg.Response](nobody, at.request(key, version), version)
		codes := errorCodes(response)
		switch {
		case slices.Contains(namingNothing, key), key == kmsg.DescribeLogDirs && version < 3: // The last has no field for an error.
			if strings.Contains(string(response.AppendTo(nil)), "hidden") {
				t.Errorf("%s v%d tells %+v", key.Name(), version, response)
			}
		case len(codes) == 0 || slices.ContainsFunc(codes, func(code int16) bool { return !slices.Contains(refusals, kerr.ErrorForCode(code)) }):
			t.Errorf("%s v%d has the errors %v", key.Name(), version, codes)
		}
	})
	for _, byID := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 0}, &kmsg.MetadataRequest{Version: 12},
		&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: at.id}}},
		&kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: at.id}}},
	} {
		if response := ask[kmsg.Response](nobody, byID, byID.GetVersion()); strings.Contains(string(response.AppendTo(nil)), "hidden") {
			t.Errorf("%+v tells %+v", byID, response)
		}
	}
	testenv.WantEqual(t, "the log's end", admin.listOffsets(at.topic, -1, 7).Offset, 1)
	b.awaitLog(t, `User:nobody\" at 127.0.0.1 is denied WRITE on topic`)
}

func TestAFetchSessionLosesATopicWithItsClientAndIsNobodyElses(t *testing.T) {
	b := startGuarded(t, nil, "alice", "bob")
	admin, alice, bob := dialAs(t, b.addr, "admin"), dialAs(t, b.addr, "alice"), dialAs(t, b.addr, "bob")
	admin.furnish([]string{"t"}, nil)
	admin.grant("allow bob read topic t")
	for _, version := range []int16{12, 17} {
		admin.grant("allow alice read topic t")
		opening := fetchRequest("t", 1, 0, 1000)
		opening.SessionEpoch = 0
		session := ask[*kmsg.FetchResponse](alice, opening, version).SessionID
		next := func(r *raw, epoch int32) *kmsg.FetchResponse {
			request := fetchRequest("t", 0, 0, 0)
			request.Topics, request.SessionID, request.SessionEpoch = nil, session, epoch
			return ask[*kmsg.FetchResponse](r, request, version)
		}
		expectCode(t, "another's session", next(bob, 1).ErrorCode, kerr.FetchSessionIDNotFound)
		testenv.WantEqual(t, "the records", contentsOf(t, next(alice, 1).Topics[0].Partitions[0].RecordBatches), []string{"x"})
		admin.revoke("allow alice read topic t")
		after := next(alice, 2).Topics[0].Partitions[0]
		expectCode(t, "after the revocation", after.ErrorCode, kerr.TopicAuthorizationFailed)
		testenv.WantEqual(t, "the bytes of records", len(after.RecordBatches), 0)
	}
}

func TestUnderACLsReachingTheBrokersListenerIsNotEnough(t *testing.T) {
	settings := loneSettings(t, lockedZooKeeper)
	settings["authorizer.class.name"] = aclAuthorizer
	config, err := broker.NewConfig(settings)
	testenv.Must(t, err)
	b, err := broker.Start(testenv.Context(t), config, testenv.Logger(t))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = lone{Broker: b}.abort() })

	r := dialRaw(t, b.Addr())
	r.send(&kmsg.UpdateMetadataRequest{ControllerEpoch: 99, BrokerEpoch: 1 << 40}, 8)
	r.expectHangUp()
	for _, version := range []int16{0, 12, 17} {
		for _, replicaID := range []int32{2, -2} {
			request := fetchRequest("t", 1, 0, 1000)
			request.ReplicaID, request.ReplicaState.ID, request.Topics[0].TopicID = replicaID, replicaID, [16]byte{1}
			if version < 13 || replicaID >= 0 {
				expectCode(t, fmt.Sprint("replica ", replicaID), dialRaw(t, b.Addr()).fetch(request, version).ErrorCode, kerr.TopicAuthorizationFailed)
			}
		}
	}
}

func (r *raw) awaitRight(topic string, want error) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprint(topic, " to give ", want), func() error {
		if got := kerr.ErrorForCode(ask[*kmsg.MetadataResponse](r, metadataRequest(topic), 7).Topics[0].ErrorCode); !errors.Is(got, want) {
			return fmt.Errorf("it gives %w", got)
		}
		return nil
	})
}

func TestACLsReachEveryBrokerAndAMalformedOneDenies(t *testing.T) {
	// The brokers are let in by their own login, with no super.users for it.
	own := values{
		"default.replication.factor": "2", "min.insync.replicas": "2", "allow.everyone.if.no.acl.found": "true", "super.users": "User:admin", "inter.broker.listener.name": "SASL_PLAINTEXT",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `M required username="b" password="b" user_admin="admin" user_alice="alice";`,
	}
	first := startGuarded(t, own)
	admin := dialAs(t, first.addr, "admin")
	admin.grant("allow admin all cluster kafka-cluster", "deny alice all topic secret*")
	own["broker.id"], own["zookeeper.connect"] = "2", first.settings["zookeeper.connect"]
	second := startGuarded(t, own)
	alice := dialAs(t, second.addr, "alice")
	expectCode(t, "an ACL from before the start", alice.listOffsets("secret-1", -1, 7).ErrorCode, kerr.TopicAuthorizationFailed)

	leader := ask[*kmsg.MetadataResponse](admin.create("t"), metadataRequest("t"), 1).Topics[0].Partitions[0].Leader
	dialAs(t, []string{first.addr, second.addr}[leader-1], "admin").awaitSuccess(produceRequest("t", 0, -1, recordsFor(9, "replicated")), 9)
	alice.awaitRight("t", nil)
	admin.grant("allow bob read topic t")
	alice.awaitRight("t", kerr.TopicAuthorizationFailed)
	admin.grant("allow alice read topic t")
	alice.awaitRight("t", nil)

	conn := dialZooKeeper(t, first.lone, lockedZooKeeper["zookeeper.digest"])
	zktest.Put(t, conn, "/kafka-acl/Topic/*", `{"version":1,"acls":[{"principal":"User:alice","permissionType":"Deny","operation":"Raed","host":"*"}]}`)
	alice.awaitRight("t", kerr.TopicAuthorizationFailed)
	first.awaitLog(t, "malformed znode /kafka-acl/Topic/*")
	testenv.Must(t, conn.DeleteTree(t.Context(), "/kafka-acl/Topic/*"))
	alice.awaitRight("t", nil)

	stranger := dialZooKeeper(t, first.lone, "")
	for _, path := range []string{"/kafka-acl/Topic/t", "/kafka-acl/Group/g", "/kafka-acl-extended/prefixed/Topic/s", "/config/users/admin"} {
		testenv.WantErrorIs(t, stranger.Put(t.Context(), path, nil), zkmeta.ErrNoAuth)
	}
}

func TestACLsThatCouldBeGotAroundStopTheStart(t *testing.T) {
	for want, own := range map[string]values{
		"needs zookeeper.set.acl":     {"zookeeper.set.acl": "false"},
		"to be an SSL listener":       {"zookeeper.connect": "", "process.roles": "broker,controller", "node.id": "1", "controller.quorum.voters": "1@127.0.0.1:1"},
		"has no ACLs":                 {"gregor.era": "0.8"},
		"ssl.principal.mapping.rules": {"listener.name.ssl.ssl.principal.mapping.rules": "RULE:^CN=(.*?),.*$/$1/"},
		"cannot be loaded":            {"authorizer.class.name": "com.example.Authorizer"},
	} {
		settings := values{"authorizer.class.name": aclAuthorizer, "zookeeper.connect": "zk", "log.dirs": "logs"}
		maps.Copy(settings, lockedZooKeeper)
		maps.Copy(settings, own)
		_, err := broker.NewConfig(settings)
		expectRefusal(t, err, want)
	}
}

func TestUnderACLsAClientsCertificateDoesNotOpenTheQuorumsPort(t *testing.T) {
	authority, port, open := testcert.NewAuthority(t), testenv.FreeAddr(t), testenv.FreeAddr(t)
	node := startNode(t, lockedZooKeeper, values{
		"process.roles": "broker,controller", "node.id": "1", "controller.quorum.voters": "1@" + port, "keeper.listen": open,
		"controller.listener.names": "CONTROLLER", "listener.security.protocol.map": "CONTROLLER:SSL",
		"ssl.keystore.location": keystoreOf(t, authority.Issue(t, "node1", "127.0.0.1")), "ssl.truststore.location": truststoreOf(t, authority),
		"authorizer.class.name": aclAuthorizer, "super.users": "User:ANONYMOUS;User:CN=node2",
	})
	showing := func(name string) *tls.Config {
		return &tls.Config{RootCAs: authority.Pool(), ServerName: "127.0.0.1", Certificates: []tls.Certificate{authority.Issue(t, name).TLS()}}
	}
	zktest.Dial(t, zkmeta.Config{Connect: port, TLS: showing("node2")})
	if frame, err := dialRaw(t, port).overTLS(showing("alice")).frame(); err == nil {
		t.Errorf("a client was sent %x", frame)
	}
	node.awaitLog(t, `User:CN=alice\" is not in super.users`)

	stranger := zktest.Dial(t, zkmeta.Config{Connect: open})
	testenv.WantErrorIs(t, stranger.DeleteTree(t.Context(), "/controller"), zkmeta.ErrNoAuth)
	testenv.WantErrorIs(t, stranger.Put(t.Context(), "/kafka-acl/Topic/t", nil), zkmeta.ErrNoAuth)
}

func TestWithoutAnAuthorizerNoClientSetsABrokersPassword(t *testing.T) {
	b := startSecured(t, testcert.NewAuthority(t), nil)
	for _, user := range [][2]string{{"alice", alicePassword}, {"broker", brokerPassword}} {
		r := b.dial(t, "SASL_SSL", nil)
		testenv.Must(t, r.logIn(credentials("PLAIN", user[0], user[1]), 2))
		want := map[string]error{"alice": kerr.ClusterAuthorizationFailed, "broker": kerr.ResourceNotFound}[user[0]]
		testenv.WantErrorIs(t, kerr.ErrorForCode(errorCodes(ask[kmsg.Response](r, target{}.request(kmsg.AlterUserSCRAMCredentials, 0), 0))[0]), want)
		testenv.WantEqual(t, "CreateAcls", errorCodes(ask[kmsg.Response](r, target{}.request(kmsg.CreateACLs, 3), 3)), []int16{kerr.SecurityDisabled.Code})
	}
}

func TestAHeldClusterIsGivenNothingThatItsReleaseCannotRead(t *testing.T) {
	connect := zktest.Connect(t)
	zktest.Put(t, zktest.Dial(t, zkmeta.Config{Connect: connect}), "/admin/gregor_formats", `{"version":1,"release":"0.9.0"}`)
	admin := dialAs(t, startGuarded(t, values{"zookeeper.connect": connect}).addr, "admin")
	admin.grant("allow alice read topic t")
	quota := target{}.request(kmsg.AlterClientQuotas, 1).(*kmsg.AlterClientQuotasRequest)
	quota.ValidateOnly = false
	requests := []kmsg.Request{quota, target{}.request(kmsg.AlterUserSCRAMCredentials, 0)}
	for _, text := range []string{"deny alice read topic t*", "allow alice describeconfigs topic t", "allow alice write transactionalid x"} {
		requests = append(requests, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{parseACL(t, text)}})
	}
	for _, request := range requests {
		testenv.WantPhrases(t, string(ask[kmsg.Response](admin, request, min(1, request.MaxVersion())).AppendTo(nil)), "keeps the formats of Kafka 0.9")
	}
}
