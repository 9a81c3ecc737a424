package role_test

import (
	"slices"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

var simPartition = kafka.TopicPartition{Topic: "t"}

// zooKeeperModel holds the znodes that matter to one partition.
type zooKeeperModel struct {
	zxid int64
	// sessions holds each registered broker's epoch, which also names its session.
	sessions        [simBrokers + 1]int64
	controller      int32 // 0: none
	controllerEpoch int32

	topic       zkmeta.Topic
	savedID     kafka.ID
	state       zkmeta.PartitionState
	isrNotice   bool
	diskNotices []int32

	deleteRequested bool
	deletedTopics   []roles.DeletedTopic
	witnesses       [simBrokers + 1]znode.Witness
	disksSince      [simBrokers + 1]int64
}

func (z *zooKeeperModel) createTopic(id byte) {
	z.zxid++
	z.topic = zkmeta.Topic{Name: simPartition.Topic, ID: kafka.ID{id}, Replicas: [][]int32{{1, 2, 3}}, Czxid: z.zxid}
	z.state = zkmeta.PartitionState{Leader: zkmeta.NoLeader, Version: roles.NotWritten}
	z.savedID, z.deleteRequested = kafka.ID{}, false
}

func (z *zooKeeperModel) register(id int32) (epoch int64) {
	z.zxid++
	z.sessions[id] = z.zxid
	return z.zxid
}

func (z *zooKeeperModel) expire(id int32) {
	z.sessions[id] = 0
	if z.controller == id {
		z.controller = 0
	}
}

func (z *zooKeeperModel) brokers() (live []zkmeta.Broker) {
	for id, epoch := range z.sessions {
		if epoch != 0 {
			live = append(live, zkmeta.Broker{ID: int32(id), Epoch: epoch})
		}
	}
	return live
}

func (z *zooKeeperModel) writeState(state zkmeta.PartitionState) roles.StateResult {
	if state.Version != z.state.Version {
		return roles.StateResult{Exists: true, State: z.state}
	}
	z.zxid++
	state.Version, state.ISR = state.Version+1, slices.Clone(state.ISR)
	z.state = state
	z.state.Zxid, state.Zxid = z.zxid, 0 // Only a read tells it.
	return roles.StateResult{Written: true, Exists: true, State: state}
}
