package format

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
)

// Meta is the contents of meta.properties: whose log directory this is.
type Meta struct {
	BrokerID  int32
	ClusterID string // empty before Kafka 2.4
}

// Encode gives version 0, that of a broker with ZooKeeper.
func (m Meta) Encode() []byte {
	return fmt.Appendf(nil, "version=0\nbroker.id=%d\ncluster.id=%s\n", m.BrokerID, m.ClusterID)
}

// DecodeMeta undoes Meta.Encode.
func DecodeMeta(data []byte) (Meta, error) {
	values, err := settings.Parse(string(data))
	if err != nil {
		return Meta{}, err
	}
	if version := values["version"]; version != "0" {
		return Meta{}, fmt.Errorf("version is %q, not 0; a directory of Kafka in KRaft mode cannot be opened", version)
	}
	id, err := strconv.ParseUint(strings.TrimSpace(values["broker.id"]), 10, 31)
	if err != nil {
		return Meta{}, fmt.Errorf("broker.id is %q, not a broker's id", values["broker.id"])
	}
	return Meta{BrokerID: int32(id), ClusterID: strings.TrimSpace(values["cluster.id"])}, nil
}

// EncodeTopicID returns the contents of a partition.metadata file.
func EncodeTopicID(id kafka.ID) []byte { return fmt.Appendf(nil, "version: 0\ntopic_id: %s", id) }

// DecodeTopicID undoes EncodeTopicID.
func DecodeTopicID(data []byte) (kafka.ID, error) {
	words := strings.Fields(string(data))
	if len(words) != 4 || strings.Join(words[:3], " ") != "version: 0 topic_id:" {
		return kafka.ID{}, errors.New(`want the lines "version: 0" and "topic_id: ID"`)
	}
	return kafka.ParseID(words[3])
}

// SetAsideNote says why records were set aside.
type SetAsideNote struct {
	Version   int       `json:"version"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Time      time.Time `json:"time"`
	Reason    string    `json:"reason"`
}
