package trace

import (
	"cmp"
	"slices"
)

// Purpose is one sentence on what the request is for.
func (e Exchange) Purpose() string {
	return cmp.Or(purposes[e.Name], "A rarer request: see the guide to Kafka's or ZooKeeper's protocol.")
}

// reads are the exchanges that leave a cluster as it was.
var reads = []string{
	Dial, WatchEvent, "ApiVersions", "Metadata", "Fetch", "ListOffsets", "OffsetFetch", "FindCoordinator", "DescribeGroups", "ListGroups",
	"DescribeConfigs", "DescribeLogDirs", "DescribeCluster", "ListPartitionReassignments",
	"connect", "closeSession", "exists", "getData", "getChildren", "getACL", "sync", "setWatches", "fourLetterWord",
}

func (e Exchange) changesSomething() bool { return !slices.Contains(reads, e.Name) }

var purposes = map[string]string{
	Dial:       "Opens a TCP connection, which then carries many requests in order.",
	WatchEvent: "ZooKeeper tells a client that a znode it watches has changed; the watch is then spent, and the client must read again to learn what is there.",
	Undecoded:  "The rest of this connection passes without being decoded.",

	"Produce":                     "Appends records to partitions at their leader, which answers once as many replicas have them as acks asks for.",
	"Fetch":                       "Reads records from an offset on, and waits a while if there are none; followers copy their leader with it, and so tell it how far they are.",
	"ListOffsets":                 "Asks a leader for a partition's first offset, its last, or the one at a time.",
	"Metadata":                    "Asks any broker which brokers there are and who leads each partition, and may create a topic that is missing.",
	"LeaderAndIsr":                "The controller tells a replica whether to lead or to follow, and who is in sync.",
	"StopReplica":                 "The controller tells a broker to stop following partitions, and perhaps to delete them.",
	"UpdateMetadata":              "The controller tells a broker who leads what, so that it can answer Metadata requests.",
	"ControlledShutdown":          "A broker that is about to stop asks the controller to move its leaderships away first.",
	"OffsetCommit":                "Stores the offset at which a group is to go on: version 0 in ZooKeeper, and later ones in __consumer_offsets.",
	"OffsetFetch":                 "Reads a group's committed offsets, as a consumer does when it is given partitions.",
	"FindCoordinator":             "Asks which broker coordinates a group: the leader of the group's partition of __consumer_offsets.",
	"JoinGroup":                   "Asks to be in a group's next generation; the coordinator answers when all members have asked, and makes one the leader.",
	"Heartbeat":                   "Keeps a member in its group, and is how it learns that a rebalance has begun.",
	"LeaveGroup":                  "Leaves a group at once, so that the others need not wait for a session to time out.",
	"SyncGroup":                   "The group's leader hands in the assignment, and each member gets its own share back.",
	"DescribeGroups":              "Asks a coordinator for a group's state, members and assignment.",
	"ListGroups":                  "Asks a broker which groups it coordinates.",
	"SaslHandshake":               "Chooses the mechanism for logging in.",
	"SaslAuthenticate":            "One step of logging in.",
	"ApiVersions":                 "Asks which requests and versions a broker serves; Kafka 0.8 hangs up instead.",
	"CreateTopics":                "Creates topics, by way of their znodes.",
	"DeleteTopics":                "Asks for topics to be deleted.",
	"DeleteRecords":               "Moves the start of a log forward.",
	"InitProducerId":              "Gets the producer id with which brokers recognise a batch that is sent twice.",
	"OffsetForLeaderEpoch":        "Asks where a leader epoch ended, which shows whether the asker's log has parted from the leader's.",
	"DescribeConfigs":             "Reads the settings of topics or brokers.",
	"AlterConfigs":                "Replaces the settings of topics or brokers.",
	"IncrementalAlterConfigs":     "Changes some settings of topics or brokers, and leaves the rest.",
	"DescribeLogDirs":             "Asks a broker which logs it has on which disk, and how large they are.",
	"CreatePartitions":            "Adds partitions to topics.",
	"DeleteGroups":                "Deletes groups that have no members, with their offsets.",
	"ElectLeaders":                "Asks the controller to give partitions to their preferred replica, or to one that is out of sync.",
	"AlterPartitionReassignments": "Starts or cancels a move of replicas between brokers.",
	"ListPartitionReassignments":  "Asks which moves of replicas are under way.",
	"OffsetDelete":                "Deletes some of a group's committed offsets.",
	"DescribeCluster":             "Asks for the cluster's id, its brokers and its controller.",

	"connect":        "Opens a ZooKeeper session or resumes one; its ephemeral znodes and watches last as long as it does.",
	"closeSession":   "Ends the session, which deletes its ephemeral znodes at once.",
	"ping":           "Keeps an idle session alive.",
	"create":         "Makes a znode, and fails if it exists: that is how one of many wins the controller's place or a partition.",
	"delete":         "Removes a znode, as a consumer does to release a partition.",
	"exists":         "Asks whether a znode is there, and can watch for its coming or going.",
	"getData":        "Reads a znode, and can watch for its next change.",
	"setData":        "Writes a znode; given a version, only if nobody has written it since.",
	"getChildren":    "Lists the znodes under one, such as the live brokers or a group's members, and can watch for the list's next change.",
	"multi":          "Does several writes and checks of versions, all or none.",
	"sync":           "Has this server catch up with ZooKeeper's leader, so that the next read is not stale.",
	"getACL":         "Reads who may do what to a znode.",
	"setACL":         "Changes who may do what to a znode.",
	"auth":           "Logs the session in.",
	"sasl":           "One step of logging the session in.",
	"setWatches":     "Sets a session's watches again after it has reconnected.",
	"fourLetterWord": "Asks a ZooKeeper server about itself, in plain text.",

	"getEphemerals":        "Lists the session's ephemeral znodes.",
	"createContainer":      "Makes a znode that ZooKeeper removes once its last child has gone.",
	"createTTL":            "Makes a znode that ZooKeeper removes once it has gone unchanged and childless for a given time.",
	"multiRead":            "Reads several znodes in one request.",
	"addWatch":             "Sets a watch that stays after it has fired.",
	"checkWatches":         "Asks whether the session has a watch on a znode.",
	"removeWatches":        "Takes the session's watches off a znode.",
	"whoAmI":               "Asks as whom the session is logged in.",
	"getAllChildrenNumber": "Counts all the znodes under one.",
}
