package api

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	apiVersionsMax = 4
	// lastPlainFetch is the newest Fetch without compact lengths.
	lastPlainFetch = 11
)

// apiVersions says what is served. A client newer than the broker gets its
// refusal in version 0, which any client can read, and with it the version to ask in.
func (h *Handler) apiVersions(c *call) error {
	response := kmsg.NewPtrApiVersionsResponse()
	if c.version > apiVersionsMax {
		response.ErrorCode = kerr.UnsupportedVersion.Code
		response.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: int16(kmsg.ApiVersions), MaxVersion: apiVersionsMax}}
	} else {
		response.Version = c.version
		response.ApiKeys = h.advertised[c.policy.InterBroker]
		if c.isLibrdkafka() {
			response.ApiKeys = withPlainFetch(response.ApiKeys)
		}
	}
	c.respond(response)
	return nil
}

// isLibrdkafka goes by the software's name and version, which come from v3 on. Wrappers put in their own.
func (c *call) isLibrdkafka() bool {
	d := c.decoder()
	name, version := d.text(), d.text()
	return bytes.HasPrefix(name, []byte("confluent-kafka")) || bytes.Contains(slices.Concat(name, version), []byte("rdkafka"))
}

// withPlainFetch keeps librdkafka from the versions in which, from 2.5 on, it takes the lengths inside
// messages of magic 0 and 1 for compact ones. It then stalls, or hands out null keys and values.
func withPlainFetch(keys []kmsg.ApiVersionsResponseApiKey) []kmsg.ApiVersionsResponseApiKey {
	keys = slices.Clone(keys)
	for i := range keys {
		if kmsg.Key(keys[i].ApiKey) == kmsg.Fetch {
			keys[i].MaxVersion = min(keys[i].MaxVersion, lastPlainFetch)
		}
	}
	return keys
}
