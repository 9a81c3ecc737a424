//go:build interop && full

package fault

import (
	"cmp"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestFullFaultsLoseNothingWithNothingSet(t *testing.T) {
	trial := startTrial(t, rigOptions{nothingSet: true})
	trial.injectFaults(cmp.Or(*faultCount, 6))
	testenv.Must(t, trial.verdict())
}

func TestFullFaultsLoseNothingInTheFormatOfKafka08(t *testing.T) {
	trial := startTrial(t, rigOptions{takenOver: true})
	trial.injectFaults(cmp.Or(*faultCount, len(faults)))
	testenv.Must(t, trial.verdict())
	testenv.Must(t, trial.keepsTheOldFormat())
}
