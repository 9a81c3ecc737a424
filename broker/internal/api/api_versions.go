package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const apiVersionsMax = 4

// apiVersions needs nothing from the request's body. A client newer than the broker gets its
// refusal in version 0, which any client can read, and with it the version to ask in.
func (h *Handler) apiVersions(c *call) error {
	response := kmsg.NewPtrApiVersionsResponse()
	if c.version > apiVersionsMax {
		response.ErrorCode = kerr.UnsupportedVersion.Code
		response.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: int16(kmsg.ApiVersions), MaxVersion: apiVersionsMax}}
	} else {
		response.Version = c.version
		response.ApiKeys = h.advertised[c.policy.InterBroker]
	}
	c.respond(response)
	return nil
}
