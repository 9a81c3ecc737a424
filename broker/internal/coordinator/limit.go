package coordinator

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// CheckRoom refuses a new group in a store that already has so many, if that is the limit.
func (c *Coordinator) CheckRoom(groupID string, groups int) error {
	if groups < c.config.MaxGroups {
		return nil
	}
	err := fmt.Errorf("the cluster has reached gregor.max.groups=%d; delete groups, or raise it", c.config.MaxGroups)
	if c.refusals.Allow() {
		c.log.WithField("group", groupID).Warnf("refusing a new group: %v", err)
	}
	return fmt.Errorf("%w: %w", err, kerr.PolicyViolation)
}

// admit refuses a group that does not exist yet, if its shard is full. Each shard gets an equal part
// of the limit, so that the answer does not depend on which broker leads it. It needs the shard's lock.
func (c *Coordinator) admit(s *shard, g *group) error {
	if s.groups[g.id] != nil {
		return nil
	}
	return c.CheckRoom(g.id, len(s.groups)*int(c.journal.partitions()))
}
