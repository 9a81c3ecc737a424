package api

import "github.com/twmb/franz-go/pkg/kmsg"

func (h *Handler) describeCluster(c *call, req *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	view := h.Metadata.View()
	response := kmsg.NewPtrDescribeClusterResponse()
	response.ClusterID, response.ControllerID = h.ClusterID, view.ControllerForClients()
	if req.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = clusterOperations
	}
	for _, b := range brokersOn(view, c.listener) {
		response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack})
	}
	return response
}
