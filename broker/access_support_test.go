package broker_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/test/testenv"
)

const aclAuthorizer = "kafka.security.authorizer.AclAuthorizer"

// guardedSettings suit Kafka and Gregor alike. Clients log in by PLAIN, with their names for passwords.
func guardedSettings(t testing.TB, users ...string) (settings values, addr string) {
	addr = testenv.FreeAddr(t)
	module := "org.apache.kafka.common.security.plain.PlainLoginModule required"
	for _, user := range append(users, "admin") {
		module += fmt.Sprintf(" user_%s=%[1]q", user)
	}
	return values{
		"listeners": "SASL_PLAINTEXT://" + addr + ",PLAINTEXT://" + testenv.FreeAddr(t), "sasl.enabled.mechanisms": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": module + ";",
		"authorizer.class.name":                               aclAuthorizer, "super.users": "User:admin;User:ANONYMOUS",
		"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
		"transaction.state.log.num.partitions": "1", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
	}, addr
}

// guarded is a broker with an authorizer.
type guarded struct {
	lone
	addr string
}

var lockedZooKeeper = values{"zookeeper.set.acl": "true", "zookeeper.digest": "gregor:secret"}

func startGuarded(t testing.TB, own values, users ...string) guarded {
	t.Helper()
	settings, addr := guardedSettings(t, users...)
	maps.Copy(settings, lockedZooKeeper)
	maps.Copy(settings, own)
	return guarded{startLone(t, settings), addr}
}

func dialAs(t testing.TB, addr, user string) *raw {
	t.Helper()
	r := dialRaw(t, addr)
	testenv.Must(t, r.logIn(credentials("PLAIN", user, user), 1))
	return r
}

// parseACL reads "allow alice read topic t", with t* for a prefix, and perhaps a host after it.
func parseACL(t testing.TB, text string) kmsg.CreateACLsRequestCreation {
	t.Helper()
	words := append(strings.Fields(text), acls.Wildcard)
	acl := kmsg.CreateACLsRequestCreation{Principal: "User:" + words[1], ResourceName: words[4], Host: words[5], ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral}
	testenv.Must(t, acl.PermissionType.UnmarshalText([]byte(words[0])))
	testenv.Must(t, acl.Operation.UnmarshalText([]byte(words[2])))
	testenv.Must(t, acl.ResourceType.UnmarshalText([]byte(words[3])))
	if prefix, is := strings.CutSuffix(words[4], "*"); is && prefix != "" {
		acl.ResourceName, acl.ResourcePatternType = prefix, kmsg.ACLResourcePatternTypePrefixed
	}
	return acl
}

func (r *raw) grant(texts ...string) {
	r.t.Helper()
	request := &kmsg.CreateACLsRequest{}
	for _, text := range texts {
		request.Creations = append(request.Creations, parseACL(r.t, text))
	}
	for _, result := range ask[*kmsg.CreateACLsResponse](r, request, 3).Results {
		testenv.Must(r.t, kerr.ErrorForCode(result.ErrorCode))
	}
}

func (r *raw) revoke(text string) {
	r.t.Helper()
	acl := parseACL(r.t, text)
	result := ask[*kmsg.DeleteACLsResponse](r, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: acl.ResourceType, ResourceName: &acl.ResourceName, ResourcePatternType: acl.ResourcePatternType,
		Principal: &acl.Principal, Host: &acl.Host, Operation: acl.Operation, PermissionType: acl.PermissionType,
	}}}, 3).Results[0]
	if result.ErrorCode != 0 || len(result.MatchingACLs) != 1 {
		r.t.Fatalf("revoking %q gave %+v", text, result)
	}
}

// furnish makes topics that have a record and a transactional id of their name, and groups that have committed an offset of each in both stores.
func (r *raw) furnish(topics, groups []string) (ids map[string][16]byte) {
	r.t.Helper()
	ids = map[string][16]byte{}
	for _, topic := range topics {
		r.create(topic)
		r.awaitSuccess(produceRequest(topic, 0, -1, recordsFor(9, "x")), 9)
		ids[topic] = r.topicID(topic)
		r.newTransactor(topic, topic)
	}
	for _, group := range groups {
		r.awaitSuccess(&kmsg.FindCoordinatorRequest{CoordinatorKey: group}, 0)
		for _, topic := range topics {
			for _, version := range []int16{0, 8} {
				r.awaitSuccess(target{topic: topic, group: group}.request(kmsg.OffsetCommit, version), version)
			}
		}
	}
	return ids
}

func (r *raw) awaitSuccess(request kmsg.Request, version int16) {
	r.t.Helper()
	testenv.Eventually(r.t, kmsg.NameForKey(request.Key()), func() error {
		if codes := errorCodes(ask[kmsg.Response](r, request, version)); len(codes) > 0 {
			return kerr.ErrorForCode(codes[0])
		}
		return nil
	})
}

// eachField visits every exported field of a message, however deep.
func eachField(v reflect.Value, visit func(name string, field reflect.Value)) {
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			eachField(v.Index(i), visit)
		}
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				visit(field.Name, v.Field(i))
				eachField(v.Field(i), visit)
			}
		}
	}
}

// errorCodes lists a response's distinct errors.
func errorCodes(response kmsg.Response) (codes []int16) {
	eachField(reflect.ValueOf(response), func(name string, field reflect.Value) {
		if name == "ErrorCode" && field.Int() != 0 {
			codes = append(codes, int16(field.Int()))
		}
	})
	slices.Sort(codes)
	return slices.Compact(codes)
}

// strangeProducer has no transactional id.
const strangeProducer = 1 << 40

// target is what a request is to be about.
type target struct {
	topic, group, transactionalID string
	id                            [16]byte
}

// fill gives each list of a request one element, and has it name the target.
func (at target) fill(request kmsg.Request) {
	names := map[string]string{
		"Topic": at.topic, "TopicNames": at.topic, "Group": at.group, "Groups": at.group, "CoordinatorKey": at.group, "CoordinatorKeys": at.group,
		"TransactionalID": at.transactionalID, "TransactionalIDs": at.transactionalID,
	}
	eachField(reflect.ValueOf(request), func(name string, field reflect.Value) {
		if field.Kind() == reflect.Slice && field.Type().Elem().Kind() != reflect.Uint8 && !strings.Contains(name, "Filter") {
			field.Set(reflect.MakeSlice(field.Type(), 1, 1))
			if field = field.Index(0); field.Kind() == reflect.Struct {
				field.Addr().MethodByName("Default").Call(nil)
			}
		}
		switch text, named := names[name]; {
		case named && field.Kind() == reflect.String:
			field.SetString(text)
		case named && field.Kind() == reflect.Pointer:
			field.Set(reflect.ValueOf(&text))
		case name == "ValidateOnly" || strings.HasSuffix(name, "AuthorizedOperations"):
			field.SetBool(true)
		case strings.HasSuffix(name, "TimeoutMillis"):
			field.SetInt(30_000)
		case name == "ProducerID":
			field.SetInt(strangeProducer)
		}
	})
}

// request makes one of any kind about the target. If it is allowed, it changes nothing that another request would notice.
func (at target) request(key kmsg.Key, version int16) kmsg.Request {
	request := key.Request()
	at.fill(request)
	switch r := request.(type) {
	case *kmsg.ProduceRequest:
		return produceRequest(at.topic, 0, 1, recordsFor(version, "x"))
	case *kmsg.FetchRequest:
		r = fetchRequest(at.topic, 1, 0, 100)
		r.Topics[0].TopicID = at.id
		return r
	case *kmsg.ListOffsetsRequest:
		return listOffsetsRequest(at.topic, -2)
	case *kmsg.InitProducerIDRequest:
		r.ProducerID = -1
	case *kmsg.JoinGroupRequest:
		r.MemberID, r.SessionTimeoutMillis, r.ProtocolType, r.Protocols[0].Name = "stranger", 10_000, "consumer", "range"
	case *kmsg.SyncGroupRequest:
		r.MemberID, r.ProtocolType, r.Protocol = "stranger", new("consumer"), new("range")
	case *kmsg.LeaveGroupRequest:
		r.MemberID, r.Members[0].MemberID = "stranger", "stranger"
	case *kmsg.DeleteGroupsRequest:
		r.Groups[0] += "-missing"
	case *kmsg.OffsetDeleteRequest:
		r.Topics[0].Partitions[0].Partition = 7
	case *kmsg.CreateTopicsRequest:
		r.Topics[0] = kmsg.CreateTopicsRequestTopic{Topic: at.topic + "-new", NumPartitions: 1, ReplicationFactor: 1}
	case *kmsg.DeleteTopicsRequest:
		r.TopicNames, r.Topics = []string{at.topic + "-missing"}, []kmsg.DeleteTopicsRequestTopic{{Topic: new(at.topic + "-missing")}}
		if version < 6 {
			r.Topics = nil
		}
	case *kmsg.CreatePartitionsRequest:
		r.Topics[0].Count, r.Topics[0].Assignment = 2, nil
	case *kmsg.AlterPartitionAssignmentsRequest:
		r.Topics[0].Partitions[0].Replicas = nil
	default:
		at.fillAdministrative(request)
	}
	return request
}

func (at target) fillAdministrative(request kmsg.Request) {
	everything := acls.Everything
	switch r := request.(type) {
	case *kmsg.DescribeConfigsRequest:
		r.Resources = []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: at.topic}, {ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
		}
	case *kmsg.AlterConfigsRequest:
		r.Resources = []kmsg.AlterConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: at.topic}, {ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		r.Resources = []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: at.topic}, {ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
		}
	case *kmsg.DescribeACLsRequest:
		r.ResourceType, r.ResourcePatternType, r.Operation, r.PermissionType = everything.Type, everything.PatternType, everything.Operation, everything.Permission
	case *kmsg.CreateACLsRequest:
		r.Creations[0] = kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, ResourceName: "unused",
			Principal: "User:unused", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
	case *kmsg.DeleteACLsRequest:
		r.Filters = []kmsg.DeleteACLsRequestFilter{{
			ResourceType: everything.Type, ResourcePatternType: everything.PatternType, Principal: new("User:unused"),
			Operation: everything.Operation, PermissionType: everything.Permission,
		}}
	case *kmsg.DescribeClientQuotasRequest:
		r.Components = nil
	case *kmsg.AlterClientQuotasRequest:
		r.Entries[0].Entity[0].Type, r.Entries[0].Ops[0] = "user", kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Value: 1000}
	case *kmsg.DescribeUserSCRAMCredentialsRequest:
		r.Users[0].Name = "unused"
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		r.Deletions[0], r.Upsertions = kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: "unused", Mechanism: 1}, nil
	case *kmsg.AlterReplicaLogDirsRequest:
		r.Dirs[0].Dir = "/no/such/directory"
	case *kmsg.UpdateFeaturesRequest:
		r.FeatureUpdates[0].Feature, r.FeatureUpdates[0].MaxVersionLevel, r.FeatureUpdates[0].UpgradeType = "unknown", 1, 1
	case *kmsg.CreateDelegationTokenRequest:
		r.Renewers = nil
	}
}

var loginKeys = []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}

// eachRequest calls visit for every version of every request that a client which has logged in is offered.
func (r *raw) eachRequest(visit func(key kmsg.Key, version int16)) {
	for _, served := range ask[*kmsg.ApiVersionsResponse](r, kmsg.NewPtrApiVersionsRequest(), 0).ApiKeys {
		for version := served.MinVersion; version <= served.MaxVersion && !slices.Contains(loginKeys, kmsg.Key(served.ApiKey)); version++ {
			visit(kmsg.Key(served.ApiKey), version)
		}
	}
}
