package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// groupVersions has, for each request, the first version with static members and the newest that
// we send. These go through kmsg, since sarama lacks the JoinGroup versions that Kafka 4.0 needs
// without an instance id, and the one that tells a static leader that it still leads.
var groupVersions = map[kmsg.Key]struct{ static, newest int16 }{
	kmsg.JoinGroup: {5, 9}, kmsg.SyncGroup: {3, 3}, kmsg.Heartbeat: {3, 3}, kmsg.LeaveGroup: {0, 2},
}

// ask makes one try. The response is returned even if its code is an error.
func ask[Response kmsg.Response](ctx context.Context, m *groupMember, request kmsg.Request, code func(Response) int16) (response Response, err error) {
	key := kmsg.Key(request.Key())
	err = m.cluster.OnCoordinator(ctx, m.config.Group, func(conn *route.Conn) error {
		var least int16
		if m.self.InstanceID != "" {
			least = groupVersions[key].static
		}
		version, err := conn.Version(key, least, groupVersions[key].newest)
		if err != nil {
			return err
		}
		request.SetVersion(version)
		answer, err := conn.Request(ctx, request)
		if err != nil {
			return err
		}
		response = answer.(Response)
		return kerr.ErrorForCode(code(response))
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", key.Name(), err)
	}
	return response, err
}

func (m *groupMember) instanceID() *string {
	if m.self.InstanceID == "" {
		return nil
	}
	return new(m.self.InstanceID)
}

// joinAndSync returns the member's share. Only the leader gets partition counts, to watch.
func (m *groupMember) joinAndSync(ctx context.Context, topics []string) (share []TopicPartition, counts map[string]int32, err error) {
	joined, err := m.join(ctx, topics)
	if err != nil {
		return nil, nil, err
	}
	request := kmsg.NewPtrSyncGroupRequest()
	request.Group, request.Generation, request.MemberID, request.InstanceID = m.config.Group, m.self.Generation, m.self.ID, m.instanceID()
	if joined.LeaderID == m.self.ID {
		if request.GroupAssignment, counts, err = m.lead(ctx, joined.Members); err != nil {
			return nil, nil, err
		}
	}
	if joined.SkipAssignment {
		request.GroupAssignment = nil
	}
	synced, err := ask(ctx, m, request, func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
	if err != nil {
		return nil, nil, err
	}
	share, err = offsetlog.Assignment(synced.MemberAssignment)
	return slices.Compact(share), counts, err
}

func (m *groupMember) join(ctx context.Context, topics []string) (*kmsg.JoinGroupResponse, error) {
	wish := assign.Member{Topics: topics, Owned: m.owned, Generation: m.self.Generation}
	if m.config.Strategy == Sticky {
		wish.Owned, wish.Generation = m.previous, m.previousGeneration
	}
	request := kmsg.NewPtrJoinGroupRequest()
	request.Group, request.MemberID, request.InstanceID = m.config.Group, m.self.ID, m.instanceID()
	request.SessionTimeoutMillis = int32(m.config.SessionTimeout.Milliseconds())
	request.RebalanceTimeoutMillis = int32(m.config.MaxPollInterval.Milliseconds())
	request.ProtocolType = offsetlog.ConsumerProtocol
	request.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: string(m.config.Strategy), Metadata: encodeSubscription(m.config.Strategy, wish)}}

	joined, err := ask(ctx, m, request, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
	switch {
	case err == nil:
		m.self.ID, m.self.Generation = joined.MemberID, joined.Generation
		m.assignment.identify(identity{name: m.self.ID, member: m.self})
	case errors.Is(err, kerr.MemberIDRequired) && joined != nil:
		m.self.ID = joined.MemberID
	}
	return joined, err
}

func (m *groupMember) heartbeat(ctx context.Context) error {
	// A frozen coordinator must be given up while there is time to find the next.
	ctx, cancel := context.WithTimeout(ctx, m.config.SessionTimeout/2)
	defer cancel()
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.Generation, request.MemberID, request.InstanceID = m.config.Group, m.self.Generation, m.self.ID, m.instanceID()
	_, err := ask(ctx, m, request, func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode })
	return err
}

// leave lets the group rebalance without waiting out the session. A static member stays, so
// that it can come back to its partitions.
func (m *groupMember) leave(ctx context.Context) error {
	if m.self.ID == "" || m.self.InstanceID != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(m.config.SessionTimeout, m.config.connection.RequestTimeout))
	defer cancel()
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID, m.self.ID = m.config.Group, m.self.ID, ""
	err := m.cluster.Retry(ctx, func() error {
		_, err := ask(ctx, m, request, func(r *kmsg.LeaveGroupResponse) int16 { return r.ErrorCode })
		return err
	})
	return errs.Unless(err, kerr.UnknownMemberID)
}
