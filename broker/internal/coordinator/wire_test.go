package coordinator_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// peer sends requests to one broker at exactly the version that a test asks for.
type peer struct {
	t    *testing.T
	conn *wire.Conn
}

func dial(t *testing.T, addr string) peer {
	conn, err := wire.Dialer{ClientID: "tester"}.Dial(testenv.Context(t), addr)
	testenv.Must(t, err)
	t.Cleanup(conn.Close)
	return peer{t, conn}
}

func send[Response kmsg.Response](p peer, version int16, request kmsg.Request) Response {
	p.t.Helper()
	request.SetVersion(version)
	response, err := p.conn.Request(testenv.Context(p.t), request)
	testenv.Must(p.t, err)
	return response.(Response)
}

func (p peer) want(what string, code int16, want error) {
	p.t.Helper()
	if got := kerr.ErrorForCode(code); got != want { //nolint:errorlint // Codes give the bare values.
		p.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (p peer) find(version int16, group string) kmsg.FindCoordinatorResponseCoordinator {
	p.t.Helper()
	r := send[*kmsg.FindCoordinatorResponse](p, version, &kmsg.FindCoordinatorRequest{CoordinatorKey: group, CoordinatorKeys: []string{group, group}})
	if version < 4 {
		return kmsg.FindCoordinatorResponseCoordinator{ErrorCode: r.ErrorCode, NodeID: r.NodeID, Host: r.Host, Port: r.Port}
	}
	return r.Coordinators[0]
}

// awaitCoordinator returns the broker that has loaded the group.
func (p peer) awaitCoordinator(group string) (coordinator peer, id int32) {
	p.t.Helper()
	testenv.Eventually(p.t, "a coordinator", func() error {
		found := p.find(0, group)
		if found.ErrorCode != 0 {
			return kerr.ErrorForCode(found.ErrorCode)
		}
		coordinator, id = dial(p.t, fmt.Sprintf("%s:%d", found.Host, found.Port)), found.NodeID
		return kerr.ErrorForCode(coordinator.fetch(1, group, 0).ErrorCode)
	})
	return coordinator, id
}

// commitRequest is from outside the group, for partition 0 of haha.
func commitRequest(group string, offset int64, metadata string) *kmsg.OffsetCommitRequest {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Topics = group, []kmsg.OffsetCommitRequestTopic{{
		Topic:      "haha",
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, Timestamp: -1, LeaderEpoch: 7, Metadata: &metadata}},
	}}
	return request
}

func (p peer) commit(version int16, request *kmsg.OffsetCommitRequest) int16 {
	p.t.Helper()
	return send[*kmsg.OffsetCommitResponse](p, version, request).Topics[0].Partitions[0].ErrorCode
}

func (p peer) fetch(version int16, group string, partition int32) kmsg.OffsetFetchResponseTopicPartition {
	p.t.Helper()
	r := send[*kmsg.OffsetFetchResponse](p, version, &kmsg.OffsetFetchRequest{
		Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "haha", Partitions: []int32{partition}}},
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "haha", Partitions: []int32{partition}}}}},
	})
	switch {
	case version >= 8 && r.Groups[0].ErrorCode == 0:
		return kmsg.OffsetFetchResponseTopicPartition(r.Groups[0].Topics[0].Partitions[0])
	case version >= 8:
		return kmsg.OffsetFetchResponseTopicPartition{ErrorCode: r.Groups[0].ErrorCode}
	case r.ErrorCode != 0:
		return kmsg.OffsetFetchResponseTopicPartition{ErrorCode: r.ErrorCode}
	}
	return r.Topics[0].Partitions[0]
}

func (p peer) wantOffset(version int16, group string, offset int64, metadata string, err error) {
	p.t.Helper()
	got := p.fetch(version, group, 0)
	if p.want(fmt.Sprintf("OffsetFetch v%d", version), got.ErrorCode, err); got.Offset != offset || *got.Metadata != metadata {
		p.t.Fatalf("OffsetFetch v%d gives %d, %q; want %d, %q", version, got.Offset, *got.Metadata, offset, metadata)
	}
}

// TestOnTheWire runs its parts on one cluster, each with a group of its own.
func TestOnTheWire(t *testing.T) {
	cluster := testcluster.Start(t, 2, map[string]string{"offsets.topic.num.partitions": "2", "offsets.retention.check.interval.ms": "20"})
	cluster.CreateTopic("haha", 2, 2, nil)
	first := dial(t, cluster.Addr(1))
	first.want("the first lookup", first.find(0, "g").ErrorCode, kerr.CoordinatorNotAvailable)
	unknown := send[*kmsg.FindCoordinatorResponse](first, 1, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g", CoordinatorType: 2})
	first.want("a lookup of an unknown kind", unknown.ErrorCode, kerr.InvalidRequest)

	for name, test := range map[string]func(cluster *testcluster.Cluster, coordinator, other peer, group string){
		"stores": checkTheTwoStores, "offsets": checkEveryOffsetVersion, "expiry": checkExpiry,
		"znodes": checkOddZnodes, "membership": checkEveryMembershipVersion,
	} {
		t.Run(name, func(t *testing.T) {
			coordinator, id := dial(t, cluster.Addr(1)).awaitCoordinator(name)
			test(cluster, coordinator, dial(t, cluster.Addr(3-id)), name)
		})
	}
}

// checkTheTwoStores has what Kafka 0.8.2.2 was seen to do.
func checkTheTwoStores(cluster *testcluster.Cluster, coordinator, other peer, group string) {
	other.wantOffset(0, group, -1, "", kerr.UnknownTopicOrPartition)
	coordinator.wantOffset(1, group, -1, "", nil)
	other.wantOffset(1, group, -1, "", kerr.NotCoordinator)
	other.want("v1 away from the coordinator", other.commit(1, commitRequest(group, 1, "")), kerr.NotCoordinator)

	other.want("v0", other.commit(0, commitRequest(group, 40, "dropped")), nil)
	coordinator.wantOffset(1, group, -1, "", nil)
	coordinator.want("v1", coordinator.commit(1, commitRequest(group, 50, "kept")), nil)
	for version := range int16(2) {
		coordinator.want("long metadata", coordinator.commit(version, commitRequest(group, 9, strings.Repeat("x", 4097))), kerr.OffsetMetadataTooLarge)
	}
	coordinator.wantOffset(0, group, 40, "", nil)
	coordinator.wantOffset(1, group, 50, "kept", nil)
	if data, _, err := cluster.ZK.Get(testenv.Context(other.t), "/consumers/"+group+"/offsets/haha/0"); string(data) != "40" {
		other.t.Fatalf("the znode holds %q, %v", data, err)
	}
}

func checkOddZnodes(cluster *testcluster.Cluster, _, p peer, group string) {
	for content, want := range map[string]error{"abc": kerr.UnknownServerError, "-1": kerr.UnknownTopicOrPartition} {
		testenv.Must(p.t, cluster.ZK.Put(testenv.Context(p.t), "/consumers/"+group+"/offsets/haha/0", []byte(content)))
		p.wantOffset(0, group, -1, "", want)
	}
	p.want("a name that leaves its path", p.commit(0, commitRequest("../brokers", 1, "")), kerr.InvalidGroupID)
}

func checkEveryOffsetVersion(_ *testcluster.Cluster, p, other peer, group string) {
	for version := range int16(5) {
		if found, want := other.find(version, group), p.find(0, group); found.ErrorCode != 0 || found.Port != want.Port || found.NodeID != want.NodeID {
			p.t.Fatalf("FindCoordinator v%d gives %+v, want %+v", version, found, want)
		}
	}
	for written := int16(1); written <= 8; written++ {
		request := commitRequest(group, int64(written), "m")
		request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: "absent", Partitions: request.Topics[0].Partitions})
		response := send[*kmsg.OffsetCommitResponse](p, written, request)
		p.want("an existing topic", response.Topics[0].Partitions[0].ErrorCode, nil)
		p.want("a missing topic", response.Topics[1].Partitions[0].ErrorCode, kerr.UnknownTopicOrPartition)
		for read := int16(1); read <= 8; read++ {
			p.wantOffset(read, group, int64(written), "m", nil)
			if epoch := p.fetch(read, group, 0).LeaderEpoch; (epoch == 7) != (written >= 6 && read >= 5) {
				p.t.Fatalf("written at v%d and read at v%d, the leader epoch is %d", written, read, epoch)
			}
			other.want("away from the coordinator", other.fetch(read, group, 0).ErrorCode, kerr.NotCoordinator)
		}
	}
	all := send[*kmsg.OffsetFetchResponse](p, 2, &kmsg.OffsetFetchRequest{Group: group})
	none := send[*kmsg.OffsetFetchResponse](p, 2, &kmsg.OffsetFetchRequest{Group: group, Topics: []kmsg.OffsetFetchRequestTopic{}})
	if len(all.Topics) != 1 || len(none.Topics) != 0 {
		p.t.Fatalf("null topics give %+v, and no topics %+v", all.Topics, none.Topics)
	}
	deleted := send[*kmsg.OffsetDeleteResponse](p, 0, &kmsg.OffsetDeleteRequest{
		Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "haha", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}, {Partition: 9}}}},
	})
	p.want("OffsetDelete", deleted.Topics[0].Partitions[0].ErrorCode, nil)
	p.want("OffsetDelete of a missing partition", deleted.Topics[0].Partitions[1].ErrorCode, kerr.UnknownTopicOrPartition)
	p.wantOffset(8, group, -1, "", nil)
}

func checkExpiry(_ *testcluster.Cluster, p, _ peer, group string) {
	forEver, yearOld, brief := commitRequest(group, 1, ""), commitRequest(group, 2, ""), commitRequest(group, 3, "")
	forEver.RetentionTimeMillis, forEver.Topics[0].Partitions[0].Partition = 1<<63-1, 1
	yearOld.Topics[0].Partitions[0].Timestamp = time.Now().AddDate(-1, 0, 0).UnixMilli()
	brief.RetentionTimeMillis = 1
	p.want("a commit", p.commit(2, forEver), nil)
	for version, request := range map[int16]*kmsg.OffsetCommitRequest{1: yearOld, 2: brief} {
		p.want("a commit", p.commit(version, request), nil)
		testenv.Eventually(p.t, "expiry", func() error {
			if offset := p.fetch(1, group, 0).Offset; offset != -1 {
				return fmt.Errorf("the offset is still %d", offset)
			}
			return nil
		})
	}
	if offset := p.fetch(1, group, 1).Offset; offset != 1 {
		p.t.Fatalf("the offset to be kept for ever is %d", offset)
	}
}

// checkEveryMembershipVersion takes a group through its life once for each version of JoinGroup,
// with the other requests at that version or their highest.
func checkEveryMembershipVersion(_ *testcluster.Cluster, p, other peer, group string) {
	for v := range int16(10) {
		step := func(request string) string { return fmt.Sprintf("%s, with JoinGroup v%d", request, v) }
		join := &kmsg.JoinGroupRequest{
			Group: group, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000, ProtocolType: "consumer",
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: []byte("wish")}},
		}
		p.want(step("joining elsewhere"), send[*kmsg.JoinGroupResponse](other, v, join).ErrorCode, kerr.NotCoordinator)
		joined := send[*kmsg.JoinGroupResponse](p, v, join)
		if join.MemberID = joined.MemberID; v >= 4 {
			p.want(step("joining with no id"), joined.ErrorCode, kerr.MemberIDRequired)
			joined = send[*kmsg.JoinGroupResponse](p, v, join)
		}
		id := joined.MemberID
		if p.want(step("joining"), joined.ErrorCode, nil); joined.LeaderID != id || *joined.Protocol != "range" || string(joined.Members[0].ProtocolMetadata) != "wish" {
			p.t.Fatalf("%s: %+v", step("joining"), joined)
		}
		synced := send[*kmsg.SyncGroupResponse](p, min(v, 5), &kmsg.SyncGroupRequest{
			Group: group, MemberID: id, Generation: joined.Generation,
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: id, MemberAssignment: []byte("share")}},
		})
		if p.want(step("SyncGroup"), synced.ErrorCode, nil); string(synced.MemberAssignment) != "share" {
			p.t.Fatalf("%s: %+v", step("SyncGroup"), synced)
		}
		beat := &kmsg.HeartbeatRequest{Group: group, MemberID: id, Generation: joined.Generation}
		p.want(step("Heartbeat"), send[*kmsg.HeartbeatResponse](p, min(v, 4), beat).ErrorCode, nil)
		p.want(step("an outsider's commit"), p.commit(max(1, min(v, 8)), commitRequest(group, 1, "")), kerr.UnknownMemberID)

		described := send[*kmsg.DescribeGroupsResponse](p, min(v, 5), &kmsg.DescribeGroupsRequest{Groups: []string{group}}).Groups[0]
		if m := described.Members[0]; described.State != "Stable" || m.ClientID != "tester" || m.ClientHost != "/127.0.0.1" ||
			string(m.ProtocolMetadata) != "wish" || string(m.MemberAssignment) != "share" {
			p.t.Fatalf("%s: %+v", step("DescribeGroups"), described)
		}
		listed := send[*kmsg.ListGroupsResponse](p, min(v, 4), &kmsg.ListGroupsRequest{StatesFilter: []string{"stable"}})
		if !strings.Contains(fmt.Sprint(listed.Groups), group+" consumer") || v >= 4 && len(listed.Groups) != 1 {
			p.t.Fatalf("%s: %+v", step("ListGroups"), listed)
		}

		remove := &kmsg.DeleteGroupsRequest{Groups: []string{group}}
		p.want(step("deleting a live group"), send[*kmsg.DeleteGroupsResponse](p, min(v, 2), remove).Groups[0].ErrorCode, kerr.NonEmptyGroup)
		for _, want := range []error{nil, kerr.UnknownMemberID} {
			left := send[*kmsg.LeaveGroupResponse](p, min(v, 5), &kmsg.LeaveGroupRequest{Group: group, MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}}})
			if v >= 3 {
				left.ErrorCode = left.Members[0].ErrorCode
			}
			p.want(step("LeaveGroup"), left.ErrorCode, want)
		}
		// With no offsets, the group may have expired already.
		if code := send[*kmsg.DeleteGroupsResponse](p, min(v, 2), remove).Groups[0].ErrorCode; code != kerr.GroupIDNotFound.Code {
			p.want(step("DeleteGroups"), code, nil)
		}
	}
}
