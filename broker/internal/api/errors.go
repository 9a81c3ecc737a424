package api

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

// code turns an error into what the protocol calls it. One that it has no word for is logged.
func (h *Handler) code(err error) int16 {
	if err == nil {
		return 0
	}
	known, found := errors.AsType[*kerr.Error](err)
	switch {
	case found:
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		known = kerr.RequestTimedOut
	default:
		h.Log.WithError(err).Error("a request failed")
		known = kerr.UnknownServerError
	}
	h.counters.countError(known)
	return known.Code
}

// partitionCode is code for a request that must go to a partition's leader.
func (h *Handler) partitionCode(tp kafka.TopicPartition, err error) int16 {
	if errors.Is(err, kerr.UnknownTopicOrPartition) && h.Config.Era.redirects() {
		if _, exists := h.Metadata.View().Partition(tp); exists {
			err = kerr.NotLeaderForPartition
		}
	}
	return h.code(err)
}

// message is an error's text for a response, cut short since it may echo what the client sent.
func message(err error) *string {
	const longest = 1000
	if err == nil {
		return nil
	}
	text := err.Error()
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return &text
}
