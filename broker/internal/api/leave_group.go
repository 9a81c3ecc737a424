package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/coordinator"
)

// leaveGroup serves LeaveGroup. Up to v2 it names one member; from v3 many, static ones too.
func (h *Handler) leaveGroup(c *call, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	if err := c.checkGroup(req.Group); err != nil {
		return &kmsg.LeaveGroupResponse{ErrorCode: h.code(err)}
	}
	if c.version < 3 {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	leavers := make([]coordinator.Identity, len(req.Members))
	for i, member := range req.Members {
		leavers[i] = identity(member.MemberID, member.InstanceID)
	}
	outcomes, err := h.Groups.Leave(c.ctx, req.Group, leavers)

	resp := kmsg.NewPtrLeaveGroupResponse()
	resp.ErrorCode = h.code(err)
	for i, outcome := range outcomes {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: req.Members[i].MemberID, InstanceID: req.Members[i].InstanceID, ErrorCode: h.code(outcome),
		})
	}
	if c.version < 3 && err == nil {
		resp.ErrorCode = resp.Members[0].ErrorCode
	}
	return resp
}
