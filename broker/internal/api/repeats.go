package api

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

// onceEach remembers what a request has named, so that naming something large many times
// cannot make a huge response.
type onceEach[T comparable] map[T]bool

func (seen onceEach[T]) isNew(item T) bool {
	repeated := seen[item]
	seen[item] = true
	return !repeated
}

// refuseRepeats returns an error for each item whose key another item has too, and nil for the rest.
func refuseRepeats[T any, K comparable](items []T, key func(T) K) []error {
	counts := make(map[K]int, len(items))
	for _, item := range items {
		counts[key(item)]++
	}
	errs := make([]error, len(items))
	for i, item := range items {
		if counts[key(item)] > 1 {
			errs[i] = errRepeated
		}
	}
	return errs
}

// refuseDenied is refuseRepeats that also refuses each item whose key does not pass the check.
func refuseDenied[T any, K comparable](items []T, key func(T) K, check func(K) error) []error {
	errs := refuseRepeats(items, key)
	for i, item := range items {
		if errs[i] == nil {
			errs[i] = check(key(item))
		}
	}
	return errs
}

var errRepeated = kafka.Refuse(kerr.InvalidRequest, "it is named more than once in the request")
