//go:build interop && full

package broker_test

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

// betweenKafkasBrokers are the requests that Kafka's brokers send each other. Gregor's do not share a cluster with them.
var betweenKafkasBrokers = []kmsg.Key{
	kmsg.LeaderAndISR, kmsg.StopReplica, kmsg.UpdateMetadata, kmsg.ControlledShutdown, kmsg.AlterPartition, kmsg.Envelope, kmsg.AllocateProducerIDs,
}

// comparedACLs has a user for each operation on each type of resource, and some for prefixes, wildcards, hosts and denials.
func comparedACLs() (users, texts []string) {
	texts = []string{
		"allow mixed all topic *", "deny mixed write topic a*", "deny mixed describe topic b", "allow mixed all group *", "deny mixed read group h",
		"allow remote all topic * 10.1.2.3", "allow remote read group g 127.0.0.1", "allow remote read topic a 127.0.0.1", "deny remote all topic b 10.1.2.3",
		"allow shadowed write topic ab*", "allow shadowed write topic a", "deny shadowed write topic a*",
		"allow * describe topic public", "allow consumer read topic a", "allow consumer all group g*",
		"allow creator describe topic *", "allow creator create topic a*", "allow hider delete topic b", "deny hider describe topic b",
		"allow mixed all transactionalid *", "deny mixed write transactionalid b", "allow consumer write transactionalid a", "allow shadowed write transactionalid *",
	}
	users = []string{"nobody", "mixed", "remote", "shadowed", "consumer", "creator", "hider"}
	for resource, operations := range map[string]string{
		"topic a*":              "read write create delete alter describe describeconfigs alterconfigs all",
		"transactionalid a*":    "write describe all",
		"group g*":              "read delete describe",
		"cluster kafka-cluster": "create alter describe clusteraction describeconfigs alterconfigs idempotentwrite",
	} {
		for operation := range strings.FieldsSeq(operations) {
			user := strings.Fields(resource)[0] + operation
			users, texts = append(users, user), append(texts, fmt.Sprint("allow ", user, " ", operation, " ", resource))
		}
	}
	return users, texts
}

// outline is what a response says of access: its errors, what it lists, and the operations that it authorizes.
func outline(response kmsg.Response) string {
	var facts []string
	eachField(reflect.ValueOf(response), func(name string, field reflect.Value) {
		field = reflect.Indirect(field)
		switch {
		case strings.HasSuffix(name, "ErrorCode") && field.Int() != 0, strings.HasSuffix(name, "AuthorizedOperations"):
			facts = append(facts, fmt.Sprint(name, "=", field.Int()))
		case slices.Contains([]string{"Topic", "Group", "TransactionalID", "Principal"}, name) && field.Kind() == reflect.String:
			facts = append(facts, field.String())
		}
	})
	slices.Sort(facts)
	return strings.Join(facts, " ")
}

// answers has what one cluster said to each request of each user.
type answers map[string]string

func (all answers) ask(r *raw, what string, request kmsg.Request, version int16) {
	r.send(request, version)
	frame, err := r.frame()
	if err != nil {
		r.t.Fatalf("%s, %s v%d: %v", what, kmsg.NameForKey(request.Key()), version, err)
	}
	r.read++
	response, body := request.ResponseKind(), frame[4:]
	if response.IsFlexible() {
		body = body[1:]
	}
	testenv.Must(r.t, response.ReadFrom(body))
	all[fmt.Sprintf("%s v%d, %s", kmsg.NameForKey(request.Key()), version, what)] = outline(response)
}

// askListings names nothing, or names a topic by its id alone.
func (all answers) askListings(r *raw, user string, ids map[string][16]byte) {
	for _, version := range []int16{0, 1, 8, 12} {
		all.ask(r, user+", all", &kmsg.MetadataRequest{IncludeTopicAuthorizedOperations: true}, version)
	}
	for _, version := range []int16{2, 8} {
		all.ask(r, user+", all", &kmsg.OffsetFetchRequest{Group: "g", Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", MemberEpoch: -1}}}, version)
	}
	all.ask(r, user+", by id", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: ids["b"]}}}, 12)
	missing := metadataRequest("a-absent", "b-absent")
	missing.AllowAutoTopicCreation = false
	all.ask(r, user+", missing", missing, 7)
	all.ask(r, user+", to create", metadataRequest("a-by-"+user, "b-by-"+user), 4)
	if user != "mixed" { // It alone may delete the topic.
		all.ask(r, user+", by id", &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: ids["public"]}}}, 6)
		all.ask(r, user+", by a hidden id", &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: ids["b"]}}}, 6)
	}
}

// askAsProducer covers the requests that need other rights with a transactional id than without.
func (all answers) askAsProducer(r *raw, user string) {
	all.ask(r, user+", idempotent", kmsg.NewPtrInitProducerIDRequest(), 4)
	for _, id := range []string{"a", "b"} {
		for _, version := range []int16{1, 4} {
			all.ask(r, user+", of id "+id, &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: id, CoordinatorKeys: []string{id}}, version)
		}
		for _, topic := range []string{"a", "b"} {
			all.ask(r, user+", of id "+id+" to "+topic, transactor{id: id, topic: topic, producer: strangeProducer + 1}.write(0), 9)
		}
	}
}

func askEverything(t *testing.T, addr string, offered *raw) answers {
	users, texts := comparedACLs()
	slices.Sort(users)
	admin, all := dialAs(t, addr, "admin"), answers{}
	ids := admin.furnish([]string{"a", "b", "public"}, []string{"g", "h"})
	admin.grant(texts...)
	admin.awaitSuccess(kmsg.NewPtrInitProducerIDRequest(), 0) // Kafka fetches its first ids in the background.
	for _, user := range users {
		r := dialAs(t, addr, user)
		offered.eachRequest(func(key kmsg.Key, version int16) {
			for _, at := range []target{{"a", "g", "a", ids["a"]}, {"b", "h", "b", ids["b"]}, {"b", "g", "a", ids["b"]}} {
				all.ask(r, user+", "+at.topic+at.group, at.request(key, version), version)
			}
		})
		all.askListings(r, user, ids)
		all.askAsProducer(r, user)
		// A topic that the user was allowed to create is there before the next one lists them.
		for _, name := range []string{"a-by-" + user, "b-by-" + user} {
			if strings.Contains(all["Metadata v4, "+user+", to create"], "ErrorCode=5") {
				admin.create(name)
			}
		}
	}
	return all
}

// differsOnPurpose lists the answers that need not be Kafka's. None lets through a user whom Kafka refuses.
func differsOnPurpose(what, kafkas, ours string) bool {
	refusal := func(err *kerr.Error) bool { return strings.Contains(ours, fmt.Sprint("ErrorCode=", err.Code)) }
	switch request, _, _ := strings.Cut(what, " "); request {
	case "OffsetFetch": // Kafka 3.9 drops the error from v1, so that a consumer takes a refusal for having no offsets.
		return strings.HasPrefix(what, "OffsetFetch v1,") && kafkas == "" && refusal(kerr.GroupAuthorizationFailed)
	case "ListPartitionReassignments": // Kafka's refusal repeats the topics.
		return strings.HasPrefix(kafkas, ours+" ") && refusal(kerr.ClusterAuthorizationFailed)
	}
	return false
}

func startGuardedKafka(t *testing.T, zooKeeper string, users ...string) (kafka *peers.Kafka, addr string) {
	settings, addr := guardedSettings(t, users...)
	settings["zookeeper.connect"] = zooKeeper
	plain := testenv.FreeAddr(t)
	settings["listeners"] = "SASL_PLAINTEXT://" + addr + ",PLAINTEXT://" + plain
	kafka = peers.NewKafka(t, peers.Kafka39, settings)
	kafka.Addr = plain
	kafka.Start()
	return kafka, addr
}

func TestFullAccessAsKafka39(t *testing.T) {
	users, texts := comparedACLs()
	zooKeeper := peers.StartZooKeeper(t).Addr + "/kafka"
	kafka, kafkaAddr := startGuardedKafka(t, zooKeeper, users...)
	gregor := startGuarded(t, nil, users...)
	offered := dialAs(t, gregor.addr, "admin")

	t.Run("the same versions", func(t *testing.T) {
		tables, guesses := [2][]kmsg.ApiVersionsResponseApiKey{}, [2]string{}
		for i, addr := range []string{gregor.addr, kafkaAddr} {
			response := ask[*kmsg.ApiVersionsResponse](dialRaw(t, addr), kmsg.NewPtrApiVersionsRequest(), 0)
			guesses[i] = kversion.FromApiVersionsResponse(response).VersionGuess()
			tables[i] = slices.DeleteFunc(response.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
				return slices.Contains(betweenKafkasBrokers, kmsg.Key(k.ApiKey))
			})
		}
		testenv.WantEqual(t, "the guessed release", guesses[0], guesses[1])
		testenv.WantEqual(t, "the versions", fmt.Sprint(tables[0]), fmt.Sprint(tables[1]))
	})
	t.Run("the same errors and listings", func(t *testing.T) {
		kafkas, ours := askEverything(t, kafkaAddr, offered), askEverything(t, gregor.addr, offered)
		differences := map[string]int{}
		for _, what := range slices.Sorted(maps.Keys(kafkas)) {
			if request, _, _ := strings.Cut(what, " "); ours[what] != kafkas[what] && !differsOnPurpose(what, kafkas[what], ours[what]) {
				if differences[request]++; differences[request] <= 3 {
					t.Errorf("%s:\nKafka  %s\nGregor %s", what, kafkas[what], ours[what])
				}
			}
		}
		t.Logf("compared %d answers; the differences: %v", len(kafkas), differences)
	})
	t.Run("Kafka's transactions", func(t *testing.T) {
		expectTransactionsAsKafka39(t, func(t *testing.T) *raw { return dialAs(t, kafkaAddr, "admin") })
	})
	t.Run("no client passes for a broker", func(t *testing.T) {
		for _, key := range betweenKafkasBrokers {
			theirs, ours := dialAs(t, kafkaAddr, "mixed"), dialAs(t, gregor.addr, "mixed")
			version, older := map[kmsg.Key]int16{kmsg.LeaderAndISR: 5, kmsg.StopReplica: 3}[key]
			if !older {
				version = slices.Max(theirs.versionsOf(key))
			}
			theirs.send(key.Request(), version)
			if frame, err := theirs.frame(); err == nil { // It hangs up on some, too.
				response := key.Response()
				response.SetVersion(version)
				testenv.Must(t, response.ReadFrom(frame[5:]))
				testenv.WantEqual(t, "Kafka's answer to "+key.Name(), errorCodes(response), []int16{kerr.ClusterAuthorizationFailed.Code})
			}
			ours.send(key.Request(), version)
			ours.expectHangUp()
		}
	})
	t.Run("each reads the other's znodes", func(t *testing.T) { expectSharedZnodes(t, kafka, kafkaAddr, zooKeeper, texts) })
}

func TestFullAccessByKafkasOwnTools(t *testing.T) {
	plain := testenv.FreeAddr(t)
	settings, addr := guardedSettings(t)
	settings["listeners"], settings["sasl.enabled.mechanisms"] = "SASL_PLAINTEXT://"+addr+",PLAINTEXT://"+plain, "SCRAM-SHA-256"
	maps.Copy(settings, lockedZooKeeper)
	startLone(t, settings)
	dialRaw(t, plain).create("t")
	tool := func(class, line string) string {
		return peers.Output(t, peers.Kafka39.Java(t, "kafka.admin."+class, append(strings.Fields(line), "--bootstrap-server", plain)...))
	}
	tool("AclCommand", "--add --allow-principal User:bob --producer --topic t")
	testenv.WantPhrases(t, tool("AclCommand", "--list"), "(principal=User:bob, host=*, operation=WRITE, permissionType=ALLOW)")
	tool("ConfigCommand", "--alter --user bob --add-config SCRAM-SHA-256=[password=pencil]")
	tool("ConfigCommand", "--alter --user bob --add-config producer_byte_rate=1000")
	testenv.WantPhrases(t, tool("ConfigCommand", "--describe --entity-type users"), "producer_byte_rate=1000", "SCRAM-SHA-256=iterations=4096")
	testenv.Eventually(t, "bob to write, and be throttled", func() error {
		r := dialRaw(t, addr)
		defer r.Close()
		if err := r.logIn(credentials("SCRAM-SHA-256", "bob", "pencil"), 2); err != nil {
			return err
		}
		return r.overrunQuota("t")
	})
}

func (r *raw) overrunQuota(topic string) error {
	response := ask[*kmsg.ProduceResponse](r, produceRequest(topic, 0, 1, recordsFor(9, strings.Repeat("x", 20_000))), 9)
	if response.ThrottleMillis == 0 {
		return errors.New("it was not throttled")
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// expectSharedZnodes has Gregor's code read what Kafka stored, and Kafka act on what Gregor's code stores.
func expectSharedZnodes(t *testing.T, kafka *peers.Kafka, addr, zooKeeper string, texts []string) {
	gregor := func(line string) string {
		return peers.Output(t, peers.Command(t, testenv.Binary(t), strings.Fields(line)...))
	}
	viaZooKeeper, viaKafka := " --zookeeper "+zooKeeper, " --bootstrap-server "+kafka.Addr
	same := func(line string, phrases ...string) {
		t.Helper()
		testenv.Eventually(t, line, func() error {
			if stored, served := gregor(line+viaZooKeeper), gregor(line+viaKafka); stored != served {
				return fmt.Errorf("the znodes say\n%s\nand Kafka says\n%s", stored, served)
			}
			return nil
		})
		testenv.WantPhrases(t, gregor(line+viaKafka), phrases...)
	}
	testenv.WantEqual(t, "the ACLs that Kafka stored", strings.Count(gregor("acls --list"+viaZooKeeper), "(principal="), len(texts))
	gregor("acls --add --allow-principal User:nobody --producer --idempotent --topic a --transactional-id x" + viaZooKeeper)
	gregor("acls --add --deny-principal User:nobody --operation AlterConfigs --topic z --resource-pattern-type prefixed" + viaZooKeeper)
	gregor("acls --remove --force --topic public" + viaZooKeeper)
	same("acls --list", "name=z, patternType=PREFIXED", "User:nobody, host=*, operation=IDEMPOTENT_WRITE")
	dialAs(t, addr, "nobody").awaitSuccess(produceRequest("a", 0, 1, recordsFor(9, "allowed")), 9)

	gregor("configs --alter --user CN=a*b,O=~c --client-defaults --add-config producer_byte_rate=1000" + viaKafka)
	gregor("configs --alter --user bob --add-config SCRAM-SHA-256=[password=x]" + viaKafka)
	gregor("configs --alter --user carol --add-config SCRAM-SHA-512=[password=x],consumer_byte_rate=7" + viaZooKeeper)
	gregor("configs --alter --user nobody --client test --add-config " + clients.ProducerByteRate + "=1000" + viaZooKeeper)
	same("configs --describe --entity-type users", "user 'CN=a*b,O=~c', client '<default>' are producer_byte_rate=1000", "SCRAM-SHA-512=iterations=4096,consumer_byte_rate=7")
	testenv.Eventually(t, "Kafka to enforce the quota", func() error {
		r := dialAs(t, addr, "nobody")
		defer r.Close()
		return r.overrunQuota("a")
	})
}
