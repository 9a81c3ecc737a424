//go:build interop && full

package fault

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testenv"
)

func TestFullFaultsBreakNoTransaction(t *testing.T) {
	trial := startTrial(t, rigOptions{transactions: true})
	trial.pipelines = startPipelines(trial.rig)
	trial.injectFaults(cmp.Or(*faultCount, len(faults)+len(transactionFaults())))
	testenv.Must(t, trial.verdict())
}

func TestFullFaultsBreakNoTransactionOnAQuorum(t *testing.T) {
	trial := startTrial(t, rigOptions{transactions: true, quorum: true})
	trial.pipelines = startPipelines(trial.rig)
	trial.injectFaults(cmp.Or(*faultCount, 8))
	testenv.Must(t, trial.verdict())
}

func TestFullCheckerFindsTheMistakesOfCarelessClients(t *testing.T) {
	trial := startTrial(t, rigOptions{transactions: true})
	p := newPipelines(trial.rig)
	trial.pipelines = p
	p.addApplication("careless", 1, openCarelessLoner)
	p.readWithFranz("a reader of uncommitted records", kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	testenv.Eventually(t, "some aborts", func() error {
		if outcomes := p.history.outcomes(); outcomes[uncommitted] < 3 || outcomes[committed] == 0 {
			return errors.New("there are too few")
		}
		return nil
	})
	err := trial.verdict()
	testenv.WantErrorIs(t, err, errAbortedRead, "a reader of uncommitted records")
	testenv.WantErrorIs(t, err, errSkipped, "careless has no result")
	t.Logf("as it should, the checker says:\n%v", err)

	trial.abandon(10 * time.Minute)
	testenv.WantErrorIs(t, p.checkNoneOpen(), errHanging, resultsTopic, "__consumer_offsets", "the coordinators list")
}
