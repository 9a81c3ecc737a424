package consumer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// Subscription says which topics a member reads. Set one of Topics, Whitelist and Blacklist.
// A topic need not exist yet, and subscribing never creates one.
type Subscription struct {
	Topics []string
	// Whitelist takes the topics whose whole name matches a regular expression, and Blacklist
	// takes the others. As in Kafka 0.8, a comma means "or", and spaces are dropped.
	Whitelist, Blacklist string
	Listener             Listener
}

// Listener hears of rebalances. Its functions are optional, and run inside Poll or Close, which
// return their errors. They may use the consumer, but must not call Poll or Close. Their context
// ends when Poll's is cancelled, but not at Poll's deadline.
type Listener struct {
	// Assigned runs before any record of the new partitions is handed out: the place to Seek.
	// If it fails, the next Poll calls it again.
	Assigned func(ctx context.Context, c *Consumer, partitions []TopicPartition) error
	// Revoked runs while the partitions are still owned: the place to finish work and commit.
	// If it fails they are given up all the same, but without the last automatic commit.
	Revoked func(ctx context.Context, c *Consumer, partitions []TopicPartition) error
	// Lost runs instead of Revoked when the member was put out of the group. Another member
	// may own the partitions already, and they can no longer be committed.
	Lost func(ctx context.Context, c *Consumer, partitions []TopicPartition) error
}

// topicFilter is a checked subscription: names, or else a pattern.
type topicFilter struct {
	names   []string // sorted
	pattern string   // as Scala consumers expect to find it in a registration
	regexp  *regexp.Regexp
	exclude bool
}

// Validate reports what Subscribe would refuse, without needing a cluster.
func (s Subscription) Validate() error {
	_, err := s.filter()
	return err
}

func (s Subscription) filter() (topicFilter, error) {
	switch {
	case len(s.Topics) > 0 && s.Whitelist == "" && s.Blacklist == "":
		for _, topic := range s.Topics {
			if err := kafka.ValidateTopic(topic); err != nil {
				return topicFilter{}, err
			}
		}
		return topicFilter{names: slices.Compact(slices.Sorted(slices.Values(s.Topics)))}, nil
	case len(s.Topics) == 0 && (s.Whitelist == "") != (s.Blacklist == ""):
		return patternFilter(s.Whitelist+s.Blacklist, s.Blacklist != "")
	}
	return topicFilter{}, errors.New("subscribe to exactly one of: topics, a whitelist, a blacklist")
}

func patternFilter(text string, exclude bool) (topicFilter, error) {
	pattern := strings.Trim(strings.NewReplacer(",", "|", " ", "").Replace(strings.TrimSpace(text)), `"'`)
	// Alone first: wrapping would turn "a)(b" into a valid expression.
	whole, err := regexp.Compile(pattern)
	if err == nil {
		whole, err = regexp.Compile("^(?:" + pattern + ")$")
	}
	if err != nil {
		return topicFilter{}, fmt.Errorf("topic pattern %q: %w", text, err)
	}
	return topicFilter{pattern: pattern, regexp: whole, exclude: exclude}, nil
}

// resolve names the topics to read. It calls list only if it has a pattern to match.
func (f topicFilter) resolve(list func() ([]string, error), excludeInternal bool) ([]string, error) {
	if f.regexp == nil {
		return f.names, nil
	}
	all, err := list()
	return slices.DeleteFunc(slices.Clone(all), func(topic string) bool {
		internal := kafka.IsInternal(topic) || topic == "__share_group_state"
		return f.regexp.MatchString(topic) == f.exclude || internal && excludeInternal
	}), err
}
