package api

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// listGroups serves ListGroups, for this broker's groups only. v4 adds states, and a filter on them.
func (h *Handler) listGroups(c *call, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	wanted := map[string]bool{}
	for _, state := range req.StatesFilter {
		wanted[strings.ToLower(strings.TrimSpace(state))] = true
	}
	groups, err := h.Groups.List(c.ctx)

	resp := kmsg.NewPtrListGroupsResponse()
	resp.ErrorCode = h.code(err)
	for _, group := range groups {
		if len(wanted) == 0 || wanted[strings.ToLower(string(group.State))] {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
				Group: group.ID, ProtocolType: group.ProtocolType, GroupState: string(group.State),
			})
		}
	}
	return resp
}
