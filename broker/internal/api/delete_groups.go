package api

import "github.com/twmb/franz-go/pkg/kmsg"

// deleteGroups serves DeleteGroups. It leaves what a group has in ZooKeeper alone.
func (h *Handler) deleteGroups(c *call, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	ctx, cancel := c.within(patience)
	defer cancel()
	resp := kmsg.NewPtrDeleteGroupsResponse()
	seen := onceEach[string]{}
	for _, id := range req.Groups {
		if !seen.isNew(id) {
			continue
		}
		err := c.checkGroup(id)
		if err == nil {
			err = h.Groups.Delete(ctx, id)
		}
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: h.code(err)})
	}
	return resp
}
