package api

import "github.com/twmb/franz-go/pkg/kmsg"

// heartbeat serves Heartbeat. v3 adds static members.
func (h *Handler) heartbeat(c *call, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	if err := c.checkGroup(req.Group); err != nil {
		return &kmsg.HeartbeatResponse{ErrorCode: h.code(err)}
	}
	resp := kmsg.NewPtrHeartbeatResponse()
	resp.ErrorCode = h.code(h.Groups.Heartbeat(c.ctx, req.Group, groupCaller(req.MemberID, req.InstanceID, req.Generation)))
	return resp
}
