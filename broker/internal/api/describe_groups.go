package api

import "github.com/twmb/franz-go/pkg/kmsg"

// describeGroups serves DescribeGroups. v3 adds the authorized operations; v4 instance ids.
func (h *Handler) describeGroups(c *call, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	ctx, cancel := c.within(patience)
	defer cancel()
	resp := kmsg.NewPtrDescribeGroupsResponse()
	seen := onceEach[string]{}
	for _, id := range req.Groups {
		if !seen.isNew(id) {
			continue
		}
		group := kmsg.NewDescribeGroupsResponseGroup()
		if err := c.checkGroup(id); err != nil {
			group.ErrorCode, group.Group = h.code(err), id
			resp.Groups = append(resp.Groups, group)
			continue
		}
		description, err := h.Groups.Describe(ctx, id)
		group.ErrorCode, group.Group, group.State = h.code(err), id, string(description.State)
		group.ProtocolType, group.Protocol = description.ProtocolType, description.Protocol
		if req.IncludeAuthorizedOperations {
			group.AuthorizedOperations = c.authorizedOperations(aGroup, id)
		}
		for _, member := range description.Members {
			group.Members = append(group.Members, kmsg.DescribeGroupsResponseGroupMember{
				MemberID: member.MemberID, InstanceID: nullIfEmpty(member.InstanceID),
				ClientID: member.ClientID, ClientHost: member.ClientHost,
				ProtocolMetadata: member.Metadata, MemberAssignment: member.Assignment,
			})
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}
