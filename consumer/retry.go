package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/zkmeta"
)

// transient reports whether trying again may help. A refusal of the generation counts: under
// cooperative rebalancing a member keeps its partitions while it learns the next one. So does
// an unknown partition: the group may hear of a new one before this consumer's routes do.
func transient(err error) bool {
	if errors.Is(err, ErrFenced) {
		return false
	}
	return route.Retriable(err) || errs.IsAny(err, kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.UnknownTopicOrPartition,
		route.ErrLeftOut, context.DeadlineExceeded, zkmeta.ErrSessionLost, zkmeta.ErrUnknownOutcome)
}

var backoff = wait.Backoff{First: 25 * time.Millisecond, Longest: 800 * time.Millisecond}

// failuresWorthAWarning is more than an ordinary change of leader causes.
const failuresWorthAWarning = 6
