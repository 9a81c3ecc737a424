package znode

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

type controllerNode struct {
	Version   int    `json:"version"`
	Broker    *int32 `json:"brokerid"`
	Timestamp string `json:"timestamp"`
}

// EncodeController gives the data of /controller.
func EncodeController(brokerID int32) []byte {
	return Encode(controllerNode{1, &brokerID, Timestamp()})
}

// DecodeController gives the broker that /controller names.
func DecodeController(data []byte) (int32, error) {
	if id, bare := ParseIndex(string(data)); bare { // as before Kafka 0.8.1
		return id, nil
	}
	node, err := DecodeObject[controllerNode](data)
	if err != nil {
		return 0, err
	}
	if node.Broker == nil || *node.Broker < 0 {
		return 0, errors.New("it has no brokerid")
	}
	return *node.Broker, nil
}

// DecodeControllerEpoch reads /controller_epoch. It refuses an epoch that none could follow.
func DecodeControllerEpoch(data []byte) (int32, error) {
	epoch, err := strconv.ParseInt(strings.TrimSpace(string(data)), 10, 32)
	if err != nil || epoch < 0 || epoch == math.MaxInt32 {
		return 0, errors.New("want the number of elections so far")
	}
	return int32(epoch), nil
}

// EncodeClusterID gives the data of /cluster/id.
func EncodeClusterID(id string) []byte { return Encode(map[string]string{"version": "1", "id": id}) }
