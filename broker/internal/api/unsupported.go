package api

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
)

// These requests are for features that Gregor lacks. Each gets what Kafka 3.9 answers with the feature off.

// errNoTokens is the answer of a Kafka without delegation.token.secret.key.
func (c *call) errNoTokens() error {
	if c.principal == "" {
		return kerr.DelegationTokenRequestNotAllowed
	}
	return kerr.DelegationTokenAuthDisabled
}

func (h *Handler) createDelegationToken(c *call, _ *kmsg.CreateDelegationTokenRequest) *kmsg.CreateDelegationTokenResponse {
	return &kmsg.CreateDelegationTokenResponse{
		ErrorCode: h.code(c.errNoTokens()), IssueTimestamp: -1, ExpiryTimestamp: -1, MaxTimestamp: -1,
		PrincipalType: "User", PrincipalName: c.user(), TokenRequesterPrincipalType: "User", TokenRequesterPrincipalName: c.user(),
	}
}

func (h *Handler) renewDelegationToken(c *call, _ *kmsg.RenewDelegationTokenRequest) *kmsg.RenewDelegationTokenResponse {
	return &kmsg.RenewDelegationTokenResponse{ErrorCode: h.code(c.errNoTokens()), ExpiryTimestamp: -1}
}

func (h *Handler) expireDelegationToken(c *call, _ *kmsg.ExpireDelegationTokenRequest) *kmsg.ExpireDelegationTokenResponse {
	return &kmsg.ExpireDelegationTokenResponse{ErrorCode: h.code(c.errNoTokens()), ExpiryTimestamp: -1}
}

func (h *Handler) describeDelegationToken(c *call, _ *kmsg.DescribeDelegationTokenRequest) *kmsg.DescribeDelegationTokenResponse {
	return &kmsg.DescribeDelegationTokenResponse{ErrorCode: h.code(c.errNoTokens())}
}

var errClassicGroupsOnly = kafka.Refuse(kerr.UnsupportedVersion, "this broker has only classic groups; set group.protocol=classic")

func (h *Handler) consumerGroupHeartbeat(*call, *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: h.code(errClassicGroupsOnly), ErrorMessage: message(errClassicGroupsOnly)}
}

// consumerGroupDescribe has the error on which admin clients turn to DescribeGroups.
func (h *Handler) consumerGroupDescribe(_ *call, req *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	resp := kmsg.NewPtrConsumerGroupDescribeResponse()
	for _, id := range req.Groups {
		group := kmsg.NewConsumerGroupDescribeResponseGroup()
		group.Group, group.ErrorCode = id, h.code(errClassicGroupsOnly)
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

// updateFeatures finds no feature to update, as on any cluster with ZooKeeper.
func (h *Handler) updateFeatures(c *call, req *kmsg.UpdateFeaturesRequest) *kmsg.UpdateFeaturesResponse {
	resp := kmsg.NewPtrUpdateFeaturesResponse()
	if err := c.checkCluster(); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.code(err), message(err)
		return resp
	}
	err := kafka.Refuse(kerr.InvalidRequest, "this cluster has no feature levels")
	text := message(err)
	for _, update := range req.FeatureUpdates {
		resp.Results = append(resp.Results, kmsg.UpdateFeaturesResponseResult{Feature: update.Feature, ErrorCode: h.code(err), ErrorMessage: text})
	}
	return resp
}

// alterReplicaLogDirs succeeds only for a replica that is where it should be.
func (h *Handler) alterReplicaLogDirs(c *call, req *kmsg.AlterReplicaLogDirsRequest) *kmsg.AlterReplicaLogDirsResponse {
	resp, denial := kmsg.NewPtrAlterReplicaLogDirsResponse(), c.checkCluster()
	for _, dir := range req.Dirs {
		var unknown error
		path := filepath.Clean(dir.Dir)
		if !slices.ContainsFunc(h.Logs.Dirs(), func(own commitlog.DirStatus) bool { return own.Path == path }) {
			unknown = kerr.LogDirNotFound
		}
		for _, topic := range dir.Topics {
			answer := kmsg.AlterReplicaLogDirsResponseTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				err := cmp.Or(denial, unknown)
				if log, found := h.Logs.Log(kafka.TopicPartition{Topic: topic.Topic, Partition: partition}); err == nil && (!found || log.Dir() != path) {
					err = kerr.UnsupportedVersion
				}
				answer.Partitions = append(answer.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: partition, ErrorCode: h.code(err)})
			}
			resp.Topics = append(resp.Topics, answer)
		}
	}
	return resp
}
