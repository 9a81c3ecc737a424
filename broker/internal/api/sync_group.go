package api

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/coordinator"
)

// syncGroup serves SyncGroup. v3 adds static members; v5 names the protocol, to be checked.
func (h *Handler) syncGroup(c *call, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	if err := c.checkGroup(req.Group); err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: h.code(err)}
	}
	sync := coordinator.SyncRequest{
		Caller:       groupCaller(req.MemberID, req.InstanceID, req.Generation),
		ProtocolType: emptyIfNull(req.ProtocolType), Protocol: emptyIfNull(req.Protocol),
		Assignments: make(map[string][]byte, len(req.GroupAssignment)),
	}
	for _, assignment := range req.GroupAssignment {
		sync.Assignments[assignment.MemberID] = bytes.Clone(assignment.MemberAssignment)
	}
	result := h.Groups.Sync(c.ctx, req.Group, sync)

	resp := kmsg.NewPtrSyncGroupResponse()
	resp.ErrorCode, resp.MemberAssignment = h.code(result.Err), result.Assignment
	resp.ProtocolType, resp.Protocol = nullIfEmpty(result.ProtocolType), nullIfEmpty(result.Protocol)
	return resp
}
