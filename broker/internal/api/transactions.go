package api

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/acls"
)

// There are no transactions. Their requests are advertised, since tools tell a release by them, and refused.

// errNoTransactions has the one code about transactions that every client gives up on at once.
var errNoTransactions = fmt.Errorf("this broker does not support transactions; unset transactional.id: %w", kerr.TransactionalIDAuthorizationFailed)

// addPartitionsToTxn comes from producers up to v3, and from brokers after that.
func (h *Handler) addPartitionsToTxn(c *call, req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	if c.version >= 4 {
		resp.ErrorCode = h.code(cmp.Or(c.checkCluster(), errNoTransactions))
	}
	for _, topic := range req.Topics {
		answer := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: partition, ErrorCode: h.code(errNoTransactions)})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func (h *Handler) addOffsetsToTxn(*call, *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: h.code(errNoTransactions)}
}

func (h *Handler) endTxn(*call, *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	return &kmsg.EndTxnResponse{ErrorCode: h.code(errNoTransactions)}
}

func (h *Handler) txnOffsetCommit(_ *call, req *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	for _, topic := range req.Topics {
		answer := kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: h.code(errNoTransactions)})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func (h *Handler) writeTxnMarkers(c *call, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	refusal := errNoTransactions
	if !c.may(alter, theCluster, acls.ClusterName) { // An admin who aborts a transaction needs no more.
		refusal = cmp.Or(c.checkCluster(), refusal)
	}
	resp, code := kmsg.NewPtrWriteTxnMarkersResponse(), h.code(refusal)
	for _, asked := range req.Markers {
		marker := kmsg.WriteTxnMarkersResponseMarker{ProducerID: asked.ProducerID}
		for _, topic := range asked.Topics {
			answer := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: partition, ErrorCode: code})
			}
			marker.Topics = append(marker.Topics, answer)
		}
		resp.Markers = append(resp.Markers, marker)
	}
	return resp
}

func (h *Handler) describeTransactions(_ *call, req *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	resp := kmsg.NewPtrDescribeTransactionsResponse()
	for _, id := range req.TransactionalIDs {
		resp.TransactionStates = append(resp.TransactionStates,
			kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: h.code(errNoTransactions)})
	}
	return resp
}

// listTransactions lists none, which is all that there are.
func (h *Handler) listTransactions(*call, *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	return kmsg.NewPtrListTransactionsResponse()
}
