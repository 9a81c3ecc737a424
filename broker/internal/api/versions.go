package api

import (
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The most bytes that a request may have. Decoding can take twenty times as many.
const (
	loginRequest    = 4 << 10
	ordinaryRequest = 1 << 20
	largeRequest    = 4 << 20
	// controlRequest holds the state of about 200,000 partitions.
	controlRequest = 16 << 20
	// anyRequest leaves only socket.request.max.bytes.
	anyRequest = math.MaxInt32
)

// route is how one kind of request is served.
type route struct {
	min, max int16
	needs    needs
	// size is ordinaryRequest if zero.
	size int32
	// pipelined requests are served while the connection's earlier ones wait for replication.
	pipelined bool
	// awaitsOthers marks requests that wait for each other, and so must not wait for each other's memory.
	awaitsOthers bool
	beforeLogin  bool
	serve        func(*Handler, *call) error
}

// routes is the one list of what the broker serves, of the rights that each request needs, and the
// answer to ApiVersions. Clients get every version from 0, since old ones send theirs without
// asking, and up to Kafka 3.9's, since tools tell the release by them.
var routes = map[kmsg.Key]route{
	kmsg.ApiVersions:      {max: apiVersionsMax, needs: needsNothing, size: loginRequest, beforeLogin: true, serve: (*Handler).apiVersions},
	kmsg.SASLHandshake:    {max: 1, needs: needsNothing, size: loginRequest, beforeLogin: true, serve: typed((*Handler).saslHandshake)},
	kmsg.SASLAuthenticate: {max: 2, needs: needsNothing, size: loginRequest, beforeLogin: true, serve: typed((*Handler).saslAuthenticate)},

	// Records. A right to the cluster stands in for the one to topics.
	kmsg.Produce:              {max: 11, needs: needs{topic: write, transactionalID: write}, size: anyRequest, pipelined: true, serve: (*Handler).produce},
	kmsg.Fetch:                {max: 17, needs: needs{topic: read}, size: largeRequest, serve: (*Handler).fetch},
	kmsg.ListOffsets:          {max: 9, needs: needs{topic: describe}, serve: typed((*Handler).listOffsets)},
	kmsg.OffsetForLeaderEpoch: {max: 4, needs: needs{topic: describe, cluster: clusterAction}, serve: typed((*Handler).offsetForLeaderEpoch)},
	kmsg.InitProducerID:       {max: 5, needs: needs{topic: write, cluster: idempotentWrite, transactionalID: write}, serve: typed((*Handler).initProducerID)},
	kmsg.DeleteRecords:        {max: 2, needs: needs{topic: remove}, serve: typed((*Handler).deleteRecords)},

	// Groups and offsets. A right to the cluster lists every group.
	kmsg.FindCoordinator: {max: 6, needs: needs{group: describe, transactionalID: describe}, serve: typed((*Handler).findCoordinator)},
	kmsg.OffsetCommit:    {max: 9, needs: needs{group: read, topic: read}, serve: typed((*Handler).offsetCommit)},
	kmsg.OffsetFetch:     {max: 9, needs: needs{group: describe, topic: describe}, serve: typed((*Handler).offsetFetch)},
	kmsg.OffsetDelete:    {max: 0, needs: needs{group: remove, topic: read}, serve: typed((*Handler).offsetDelete)},
	kmsg.JoinGroup:       {max: 9, needs: needs{group: read}, size: largeRequest, awaitsOthers: true, serve: typed((*Handler).joinGroup)},
	kmsg.SyncGroup:       {max: 5, needs: needs{group: read}, size: largeRequest, awaitsOthers: true, serve: typed((*Handler).syncGroup)},
	kmsg.Heartbeat:       {max: 4, needs: needs{group: read}, serve: typed((*Handler).heartbeat)},
	kmsg.LeaveGroup:      {max: 5, needs: needs{group: read}, serve: typed((*Handler).leaveGroup)},
	kmsg.DescribeGroups:  {max: 5, needs: needs{group: describe}, serve: typed((*Handler).describeGroups)},
	kmsg.ListGroups:      {max: 5, needs: needs{group: describe, cluster: describe}, serve: typed((*Handler).listGroups)},
	kmsg.DeleteGroups:    {max: 2, needs: needs{group: remove}, serve: typed((*Handler).deleteGroups)},

	// Transactions. Brokers need the right to the cluster, and producers the others.
	kmsg.AddPartitionsToTxn:   {max: 5, needs: needs{transactionalID: write, topic: write, cluster: clusterAction}, serve: typed((*Handler).addPartitionsToTxn)},
	kmsg.AddOffsetsToTxn:      {max: 4, needs: needs{transactionalID: write, group: read}, serve: typed((*Handler).addOffsetsToTxn)},
	kmsg.TxnOffsetCommit:      {max: 4, needs: needs{transactionalID: write, group: read, topic: read}, serve: typed((*Handler).txnOffsetCommit)},
	kmsg.EndTxn:               {max: 4, needs: needs{transactionalID: write}, serve: typed((*Handler).endTxn)},
	kmsg.WriteTxnMarkers:      {max: 1, needs: needs{cluster: clusterAction}, size: largeRequest, serve: typed((*Handler).writeTxnMarkers)},
	kmsg.DescribeProducers:    {max: 0, needs: needs{topic: read}, serve: typed((*Handler).describeProducers)},
	kmsg.DescribeTransactions: {max: 0, needs: needs{transactionalID: describe, topic: describe}, serve: typed((*Handler).describeTransactions)},
	kmsg.ListTransactions:     {max: 1, needs: needs{transactionalID: describe}, serve: typed((*Handler).listTransactions)},

	// Topics and settings.
	kmsg.CreateTopics:               {max: 7, needs: needs{topic: create, cluster: create}, serve: typed((*Handler).createTopics)},
	kmsg.DeleteTopics:               {max: 6, needs: needs{topic: remove}, serve: typed((*Handler).deleteTopics)},
	kmsg.CreatePartitions:           {max: 3, needs: needs{topic: alter}, serve: typed((*Handler).createPartitions)},
	kmsg.ElectLeaders:               {max: 2, needs: needs{cluster: alter}, serve: typed((*Handler).electLeaders)},
	kmsg.AlterPartitionAssignments:  {max: 0, needs: needs{cluster: alter}, serve: typed((*Handler).alterReassignments)},
	kmsg.ListPartitionReassignments: {max: 0, needs: needs{cluster: describe}, serve: typed((*Handler).listReassignments)},
	kmsg.DescribeConfigs:            {max: 4, needs: needs{topic: describeConfigs, cluster: describeConfigs}, serve: typed((*Handler).describeConfigs)},
	kmsg.AlterConfigs:               {max: 2, needs: needs{topic: alterConfigs, cluster: alterConfigs}, serve: typed((*Handler).alterConfigs)},
	kmsg.IncrementalAlterConfigs:    {max: 1, needs: needs{topic: alterConfigs, cluster: alterConfigs}, serve: typed((*Handler).incrementalAlterConfigs)},

	// Who may do what, and how much.
	kmsg.DescribeACLs:                 {max: 3, needs: needs{cluster: describe}, serve: typed((*Handler).describeACLs)},
	kmsg.CreateACLs:                   {max: 3, needs: needs{cluster: alter}, serve: typed((*Handler).createACLs)},
	kmsg.DeleteACLs:                   {max: 3, needs: needs{cluster: alter}, serve: typed((*Handler).deleteACLs)},
	kmsg.DescribeClientQuotas:         {max: 1, needs: needs{cluster: describeConfigs}, serve: typed((*Handler).describeClientQuotas)},
	kmsg.AlterClientQuotas:            {max: 1, needs: needs{cluster: alterConfigs}, serve: typed((*Handler).alterClientQuotas)},
	kmsg.DescribeUserSCRAMCredentials: {max: 0, needs: needs{cluster: describe}, serve: typed((*Handler).describeSCRAMCredentials)},
	kmsg.AlterUserSCRAMCredentials:    {max: 0, needs: needs{cluster: alter}, serve: typed((*Handler).alterSCRAMCredentials)},

	// Between the controller and the brokers.
	kmsg.ControlledShutdown: {min: 3, max: 3, needs: needsBroker, serve: typed((*Handler).controlledShutdown)},
	kmsg.LeaderAndISR:       {min: 5, max: 5, needs: needsBroker, size: controlRequest, serve: typed((*Handler).leaderAndISR)},
	kmsg.StopReplica:        {min: 3, max: 3, needs: needsBroker, size: controlRequest, serve: typed((*Handler).stopReplica)},
	kmsg.UpdateMetadata:     {min: 7, max: 8, needs: needsBroker, size: controlRequest, serve: typed((*Handler).updateMetadata)},

	// The cluster. Anyone is told where the brokers are.
	kmsg.Metadata:        {max: 12, needs: needs{topic: describe, cluster: describe}, serve: typed((*Handler).metadata)},
	kmsg.DescribeLogDirs: {max: 4, needs: needs{cluster: describe}, serve: typed((*Handler).describeLogDirs)},
	kmsg.DescribeCluster: {max: 1, needs: needs{cluster: describe}, serve: typed((*Handler).describeCluster)},

	// Features that Gregor lacks.
	kmsg.CreateDelegationToken:   {max: 3, needs: needsNothing, serve: typed((*Handler).createDelegationToken)},
	kmsg.RenewDelegationToken:    {max: 2, needs: needsNothing, serve: typed((*Handler).renewDelegationToken)},
	kmsg.ExpireDelegationToken:   {max: 2, needs: needsNothing, serve: typed((*Handler).expireDelegationToken)},
	kmsg.DescribeDelegationToken: {max: 3, needs: needsNothing, serve: typed((*Handler).describeDelegationToken)},
	kmsg.AlterReplicaLogDirs:     {max: 2, needs: needs{cluster: alter}, serve: typed((*Handler).alterReplicaLogDirs)},
	kmsg.UpdateFeatures:          {max: 1, needs: needs{cluster: alter}, serve: typed((*Handler).updateFeatures)},
	kmsg.ConsumerGroupHeartbeat:  {max: 0, needs: needsNothing, serve: typed((*Handler).consumerGroupHeartbeat)},
	kmsg.ConsumerGroupDescribe:   {max: 0, needs: needsNothing, serve: typed((*Handler).consumerGroupDescribe)},
}

func advertise(toBrokers bool) []kmsg.ApiVersionsResponseApiKey {
	var keys []kmsg.ApiVersionsResponseApiKey
	for _, key := range slices.Sorted(maps.Keys(routes)) {
		if route := routes[key]; toBrokers || !route.needs.broker {
			keys = append(keys, kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MinVersion: route.min, MaxVersion: route.max})
		}
	}
	return keys
}

func firstFlexible(key kmsg.Key) int16 {
	request := key.Request()
	for version := range request.MaxVersion() + 1 {
		if request.SetVersion(version); request.IsFlexible() {
			return version
		}
	}
	return math.MaxInt16
}
