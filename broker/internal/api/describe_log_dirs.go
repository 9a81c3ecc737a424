package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
)

// describeLogDirs lists every log when the request's topics are null. v4 adds the size of each disk.
func (h *Handler) describeLogDirs(c *call, req *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	if err := c.checkCluster(); err != nil {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: h.code(err)}
	}
	wanted := map[kafka.TopicPartition]bool{}
	for _, topic := range req.Topics {
		for _, partition := range topic.Partitions {
			wanted[kafka.TopicPartition{Topic: topic.Topic, Partition: partition}] = true
		}
	}
	logs := slices.SortedFunc(slices.Values(h.Logs.Logs()), func(a, b *commitlog.Log) int {
		return a.TopicPartition().Compare(b.TopicPartition())
	})
	response := kmsg.NewPtrDescribeLogDirsResponse()
	for _, dir := range h.Logs.Dirs() {
		described := kmsg.NewDescribeLogDirsResponseDir()
		if described.Dir = dir.Path; dir.Failure != nil {
			described.ErrorCode = kerr.KafkaStorageError.Code
		}
		var disk unix.Statfs_t
		if unix.Statfs(dir.Path, &disk) == nil { // Otherwise they stay -1, which is unknown.
			described.TotalBytes, described.UsableBytes = int64(disk.Blocks*uint64(disk.Bsize)), int64(disk.Bavail*uint64(disk.Bsize))
		}
		for _, log := range logs {
			if log.Dir() == dir.Path && (req.Topics == nil || wanted[log.TopicPartition()]) {
				described.Topics = addLog(described.Topics, log)
			}
		}
		response.Dirs = append(response.Dirs, described)
	}
	return response
}

func addLog(topics []kmsg.DescribeLogDirsResponseDirTopic, log *commitlog.Log) []kmsg.DescribeLogDirsResponseDirTopic {
	tp := log.TopicPartition()
	if len(topics) == 0 || topics[len(topics)-1].Topic != tp.Topic {
		topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: tp.Topic})
	}
	last := &topics[len(topics)-1]
	last.Partitions = append(last.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: tp.Partition, Size: log.Size()})
	return topics
}
