package route

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

// ErrClosed is returned once the Cluster is closed.
var ErrClosed = errors.New("the client is closed")

// ErrLeftOut is the outcome of a partition that a request named and its response did not.
var ErrLeftOut = errors.New("the broker left the partition out of its answer")

// errorOf turns a response's error code into nil or its kerr value.
func errorOf(code sarama.KError) error { return kerr.ErrorForCode(int16(code)) }

// PartitionErrors gives the reason for each partition that an operation left undone.
type PartitionErrors map[kafka.TopicPartition]error

func (e PartitionErrors) Error() string {
	if len(e) == 0 {
		return "no partition failed"
	}
	first := kafka.Sorted(e)[0]
	if len(e) == 1 {
		return fmt.Sprintf("%s: %v", first, e[first])
	}
	return fmt.Sprintf("%s (and %d more): %v", first, len(e)-1, e[first])
}

// Unwrap lets errors.Is find any of the reasons.
func (e PartitionErrors) Unwrap() []error { return slices.Collect(maps.Values(e)) }

func (e PartitionErrors) setAll(partitions []kafka.TopicPartition, err error) {
	for _, tp := range partitions {
		e[tp] = err
	}
}

// OrNil is nil if no partition failed.
func (e PartitionErrors) OrNil() error {
	if len(e) == 0 {
		return nil
	}
	return e
}

// missingError is a topic or partition that the routes do not have.
type missingError string

func noSuchTopic(name string) error { return missingError("topic " + name + " does not exist") }

func (e missingError) Error() string { return string(e) }
func (missingError) Unwrap() error   { return kerr.UnknownTopicOrPartition }

// sourceError is a failure to read ZooKeeper.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }
