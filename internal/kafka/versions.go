package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// The highest version of each request that the releases before ApiVersions serve to clients.
// They serve every version from 0 up to it.
var (
	// Versions08 is Kafka 0.8.2.
	Versions08 = map[kmsg.Key]int16{
		kmsg.Produce: 0, kmsg.Fetch: 0, kmsg.ListOffsets: 0, kmsg.Metadata: 0,
		kmsg.OffsetCommit: 1, kmsg.OffsetFetch: 1, kmsg.FindCoordinator: 0,
	}
	// Versions09 is Kafka 0.9, which added quotas and groups that a coordinator runs.
	Versions09 = map[kmsg.Key]int16{
		kmsg.Produce: 1, kmsg.Fetch: 1, kmsg.ListOffsets: 0, kmsg.Metadata: 0,
		kmsg.OffsetCommit: 2, kmsg.OffsetFetch: 1, kmsg.FindCoordinator: 0,
		kmsg.JoinGroup: 0, kmsg.SyncGroup: 0, kmsg.Heartbeat: 0, kmsg.LeaveGroup: 0,
		kmsg.DescribeGroups: 0, kmsg.ListGroups: 0,
	}
)
