package coordinator

import (
	"fmt"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"
)

// limit bounds the number of groups, or of transactional ids.
type limit struct {
	noun    string
	most    int
	reached error
	log     logrus.FieldLogger
	// refusals keeps a flood of new names from filling the log.
	refusals *rate.Limiter
}

func newLimit(noun, setting, remedy string, most int, log logrus.FieldLogger) limit {
	return limit{
		noun: noun, most: most, log: log, refusals: rate.NewLimiter(1, 1),
		reached: fmt.Errorf("the cluster has reached %s=%d; %s, or raise it", setting, most, remedy),
	}
}

func (l limit) check(name string, existing int) error {
	if existing < l.most {
		return nil
	}
	if l.refusals.Allow() {
		l.log.WithField(l.noun, name).Warnf("refusing a new %s: %v", l.noun, l.reached)
	}
	return fmt.Errorf("%w: %w", l.reached, kerr.PolicyViolation)
}

// admit refuses a name that does not exist yet, if the shard is full. Each shard gets an equal part
// of the limit, so that the answer does not depend on which broker leads it. It needs the shard's lock.
func (s *shard[M]) admit(l limit, name string) error {
	if _, exists := s.machines[name]; exists {
		return nil
	}
	return l.check(name, len(s.machines)*int(s.journal.partitions()))
}
