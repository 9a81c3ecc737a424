package znode

import (
	"errors"

	"github.com/gregor/gregor/internal/kafka"
)

// Hold keeps a cluster in the formats of an old Kafka, so that it can go back there.
type Hold struct {
	// Release is kafka.LatestRelease where nothing is held.
	Release kafka.Release
	// ClusterID is set for a cluster that began in era 0.8. Until its formats are raised, all that
	// Kafka 0.8 had no znode for is under /admin: the id here, and the notices under HoldPath.
	ClusterID string
}

// NoHold is that of a cluster without the znode, and of one whose formats have been raised.
var NoHold = Hold{Release: kafka.LatestRelease}

// Active reports whether anything is held.
func (h Hold) Active() bool { return h.Release.Before(kafka.LatestRelease) }

// AsKafka08 reports whether the cluster has only Kafka 0.8's znodes outside /admin.
func (h Hold) AsKafka08() bool { return h.ClusterID != "" }

// NoticeRoot is what goes before ISRChangesPath and LogDirEventsPath.
func (h Hold) NoticeRoot() string {
	if h.AsKafka08() {
		return HoldPath
	}
	return ""
}

type holdNode struct {
	Version   int    `json:"version"`
	Release   string `json:"release,omitempty"`
	ClusterID string `json:"cluster_id,omitempty"`
}

// Encode gives the data of HoldPath.
func (h Hold) Encode() []byte {
	node := holdNode{Version: 1, ClusterID: h.ClusterID}
	if h.Active() {
		node.Release = h.Release.String()
	}
	return Encode(node)
}

// DecodeHold undoes Encode.
func DecodeHold(data []byte) (Hold, error) {
	node, err := DecodeObject[holdNode](data)
	switch release, valid := kafka.ParseRelease(node.Release); {
	case err != nil:
		return NoHold, err
	case node.Version != 1 || node.Release != "" && !valid:
		return NoHold, errors.New("want version 1, and a release such as 0.8.2")
	case valid:
		return Hold{Release: release, ClusterID: node.ClusterID}, nil
	}
	return NoHold, nil
}
