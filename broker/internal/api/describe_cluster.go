package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// describeCluster: v1 can ask for KRaft's controllers, which only those themselves list (KIP-919).
func (h *Handler) describeCluster(c *call, req *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	const brokers, controllers = 1, 2
	view := h.Metadata.View()
	response := kmsg.NewPtrDescribeClusterResponse()
	if c.version >= 1 && req.EndpointType != brokers {
		err := kerr.UnsupportedEndpointType
		if req.EndpointType == controllers {
			err = kerr.MismatchedEndpointType
		}
		response.ErrorCode, response.ErrorMessage = h.code(err), message(err)
		return response
	}
	response.ClusterID, response.ControllerID = h.ClusterID, view.ControllerForClients()
	if req.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = c.clusterOperations()
	}
	for _, b := range brokersOn(view, c.listener) {
		response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack})
	}
	return response
}
