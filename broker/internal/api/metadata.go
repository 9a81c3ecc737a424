package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/metadata"
)

// brokersOn lists the live brokers that have the listener, at its addresses.
func brokersOn(view *metadata.View, listener string) []kmsg.MetadataResponseBroker {
	var brokers []kmsg.MetadataResponseBroker
	for _, b := range view.Brokers() {
		if at, found := b.Endpoints[listener]; found {
			described := kmsg.MetadataResponseBroker{NodeID: b.ID, Host: at.Host, Port: at.Port}
			if b.Rack != "" {
				described.Rack = &b.Rack
			}
			brokers = append(brokers, described)
		}
	}
	return brokers
}
