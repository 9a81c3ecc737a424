package api

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// listGroups serves ListGroups, for this broker's groups only. v4 adds states and v5 types, and a filter on each.
func (h *Handler) listGroups(c *call, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	const classic = "classic"
	wantsState, wantsType, seesAll := filterOf(req.StatesFilter), filterOf(req.TypesFilter), c.mayCluster()
	groups, err := h.Groups.List(c.ctx)

	resp := kmsg.NewPtrListGroupsResponse()
	resp.ErrorCode = h.code(err)
	for _, group := range groups {
		if wantsState(string(group.State)) && wantsType(classic) && (seesAll || c.mayGroup(group.ID)) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
				Group: group.ID, ProtocolType: group.ProtocolType, GroupState: string(group.State), GroupType: classic,
			})
		}
	}
	return resp
}

// filterOf passes the given words in any case, or everything if there are none.
func filterOf(words []string) func(string) bool {
	wanted := map[string]bool{}
	for _, word := range words {
		wanted[strings.ToLower(strings.TrimSpace(word))] = true
	}
	return func(word string) bool { return len(wanted) == 0 || wanted[strings.ToLower(word)] }
}
