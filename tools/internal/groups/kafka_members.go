package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// describeAt asks a coordinator for a group's state and members, in whichever way it knows.
func describeAt(ctx context.Context, conn *route.Conn, name string) (Group, error) {
	group := Group{
		Summary:     Summary{Name: name, Store: InKafka, State: Dead},
		Coordinator: &Coordinator{ID: conn.Broker.ID, Addr: conn.Broker.Addr},
		Members:     []Member{}, Offsets: Offsets{},
	}
	for _, describe := range []func(context.Context, *route.Conn) error{group.describeClassic, group.describeServerAssigned} {
		err := describe(ctx, conn)
		if err != nil && !errors.Is(err, kerr.UnsupportedVersion) && !errors.Is(err, kerr.GroupIDNotFound) {
			return Group{}, err
		}
		if group.State != Dead {
			break
		}
	}
	slices.SortFunc(group.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return group, nil
}

func (g *Group) describeClassic(ctx context.Context, conn *route.Conn) error {
	described, err := askAboutOne(ctx, conn, &kmsg.DescribeGroupsRequest{Groups: []string{g.Name}}, 5,
		func(r *kmsg.DescribeGroupsResponse) []kmsg.DescribeGroupsResponseGroup { return r.Groups })
	if err := cmp.Or(err, kerr.ErrorForCode(described.ErrorCode)); err != nil {
		return err
	}
	g.State, g.Strategy, g.HadMembers = described.State, described.Protocol, described.ProtocolType != ""
	for _, member := range described.Members {
		var partitions []kafka.TopicPartition
		if described.ProtocolType == offsetlog.ConsumerProtocol {
			if partitions, err = offsetlog.Assignment(member.MemberAssignment); err != nil {
				g.Unreadable = append(g.Unreadable, fmt.Errorf("member %q of group %q: %w", member.MemberID, g.Name, err))
			}
		}
		g.addMember(Member{ID: member.MemberID, ClientID: member.ClientID, Host: member.ClientHost}, member.InstanceID, partitions)
	}
	return nil
}

// describeServerAssigned reads a group of Kafka 4's own protocol, which DescribeGroups calls dead.
func (g *Group) describeServerAssigned(ctx context.Context, conn *route.Conn) error {
	described, err := askAboutOne(ctx, conn, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{g.Name}}, 0,
		func(r *kmsg.ConsumerGroupDescribeResponse) []kmsg.ConsumerGroupDescribeResponseGroup { return r.Groups })
	if err := cmp.Or(err, kerr.ErrorForCode(described.ErrorCode)); err != nil {
		return err
	}
	g.State, g.Strategy, g.HadMembers = described.State, described.AssignorName, true
	for _, member := range described.Members {
		var partitions []kafka.TopicPartition
		for _, topic := range member.Assignment.TopicPartitions {
			partitions = kafka.AppendPartitions(partitions, topic.Topic, topic.Partitions)
		}
		g.addMember(Member{ID: member.MemberID, ClientID: member.ClientID, Host: member.ClientHost}, member.InstanceID, partitions)
	}
	return nil
}

func (g *Group) addMember(member Member, instanceID *string, partitions []kafka.TopicPartition) {
	if instanceID != nil {
		member.InstanceID = *instanceID
	}
	member.Partitions = []Claim{}
	for _, tp := range slices.SortedFunc(slices.Values(partitions), kafka.TopicPartition.Compare) {
		member.Partitions = append(member.Partitions, Claim{TopicPartition: tp})
	}
	g.Members = append(g.Members, member)
}
