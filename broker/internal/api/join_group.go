package api

import (
	"bytes"
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/coordinator"
)

// joinGroup serves JoinGroup. v1 adds the rebalance timeout; from v4 a new member is first sent
// back with an id; v5 adds static members; v9 lets a returning static leader skip assigning.
func (h *Handler) joinGroup(c *call, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	if err := c.checkGroup(req.Group); err != nil {
		return &kmsg.JoinGroupResponse{ErrorCode: h.code(err), Generation: coordinator.NoGeneration}
	}
	join := coordinator.JoinRequest{
		Identity: identity(req.MemberID, req.InstanceID), ClientID: c.clientID, ClientHost: c.clientHost,
		SessionTimeout:   millis(req.SessionTimeoutMillis),
		RebalanceTimeout: millis(req.RebalanceTimeoutMillis),
		ProtocolType:     req.ProtocolType,
		ConfirmsID:       c.version >= 4, CanSkipAssignment: c.version >= 9,
	}
	if c.version == 0 || join.RebalanceTimeout < 0 {
		join.RebalanceTimeout = join.SessionTimeout
	}
	for _, protocol := range req.Protocols {
		join.Protocols = append(join.Protocols, coordinator.Protocol{Name: protocol.Name, Metadata: bytes.Clone(protocol.Metadata)})
	}
	result := h.Groups.Join(c.ctx, req.Group, join)

	resp := kmsg.NewPtrJoinGroupResponse()
	resp.ErrorCode, resp.MemberID = h.code(result.Err), cmp.Or(result.MemberID, req.MemberID)
	if result.Err != nil {
		resp.Generation = coordinator.NoGeneration
		return resp
	}
	resp.Generation, resp.LeaderID, resp.SkipAssignment = result.Generation, result.Leader, result.SkipAssignment
	resp.ProtocolType, resp.Protocol = &result.ProtocolType, &result.Protocol
	for _, member := range result.Members {
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
			MemberID: member.MemberID, InstanceID: nullIfEmpty(member.InstanceID), ProtocolMetadata: member.Metadata,
		})
	}
	return resp
}
