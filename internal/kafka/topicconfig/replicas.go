package topicconfig

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
)

// Replicas picks some of a topic's replicas: "*" for all, or partition:broker pairs joined by
// commas. It stays text so that a Config can be compared and copied freely.
type Replicas string

// Contains reports whether the replica of a partition on a broker is picked.
func (r Replicas) Contains(partition, broker int32) bool {
	if r == "" || r == "*" {
		return r == "*"
	}
	return strings.Contains(","+string(r)+",", fmt.Sprintf(",%d:%d,", partition, broker))
}

func (r *Replicas) setting(name, doc string) settings.Setting {
	return settings.Setting{
		Name: name, Doc: doc, Accepts: "* or a list of partition:broker",
		Get: func() string { return string(*r) },
		Set: r.set,
	}
}

func (r *Replicas) set(value string) error {
	if value == "*" {
		*r = "*"
		return nil
	}
	pairs := settings.SplitList(value)
	for i, pair := range pairs {
		left, right, _ := strings.Cut(pair, ":")
		partition, partitionErr := strconv.ParseUint(left, 10, 31)
		broker, brokerErr := strconv.ParseUint(right, 10, 31)
		if partitionErr != nil || brokerErr != nil {
			return settings.ErrInvalid
		}
		pairs[i] = fmt.Sprintf("%d:%d", partition, broker)
	}
	*r = Replicas(strings.Join(pairs, ","))
	return nil
}
