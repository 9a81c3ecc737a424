package broker_test

import (
	"fmt"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func (s *site) startBlank(ids ...int32) {
	s.t.Helper()
	for _, id := range ids {
		s.startOn(id, s.t.TempDir())
	}
}

func TestAStartOnEmptyDirectoriesCostsNothing(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int32{{1, 2, 3}, {1, 3, 2}, {2, 1, 3}, {2, 3, 1}, {3, 1, 2}, {3, 2, 1}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			s, tp := startSite(t, 1, 2, 3), part("t", 0)
			s.create("t", []int32{1, 2, 3})
			s.produce(tp, "a")
			s.kill(1)
			s.awaitISR(tp, 2, 3)
			s.produce(tp, "b")
			s.kill(2)
			s.awaitISR(tp, 3)
			s.kill(3)

			s.startBlank(1, 2, 3)
			s.awaitLog("gregor accept-loss")
			s.expectOffline(tp)
			s.start(order...)
			s.awaitContents(tp, "a", "b")
			s.awaitISR(tp, 1, 2, 3)
			s.expectNoStrays()
		})
	}
}

func TestAcceptingTheLossOfAPartitionTakesARequest(t *testing.T) {
	s, tp := startSite(t, 1, 2), part("t", 0)
	s.create("t", []int32{1, 2})
	s.produce(tp, "lost")
	s.kill(1, 2)
	s.startBlank(1, 2)
	s.awaitLog("gregor accept-loss")
	testenv.Must(t, s.acceptLoss(1, tp))
	s.produce(tp, "new")
	s.awaitContents(tp, "new")
	s.awaitISR(tp, 1, 2)

	s.start(2) // Its own disk turns up after all.
	s.awaitLog("Set records aside")
	s.awaitISR(tp, 1, 2)
	s.awaitContents(tp, "new")
	testenv.WantPhrases(t, s.setAside(2), "lost")
}

// The stand-in disk earned broker 1 its place in the ISR, so the older disk must not lead on the strength of it.
func TestADiskThatMissedItsBrokersLastRunDoesNotLead(t *testing.T) {
	s, tp := startSite(t, 1, 2), part("t", 0)
	s.create("t", []int32{2, 1})
	s.produce(tp, "a")
	s.startBlank(1)
	s.produce(tp, "b")
	s.awaitISR(tp, 1, 2)
	s.kill(2)
	s.awaitISR(tp, 1)

	s.start(1, 2)
	s.awaitLog("gregor accept-loss")
	s.expectOffline(tp)
	testenv.Must(t, s.acceptLoss(1, tp))
	s.awaitContents(tp, "a", "b")
	s.awaitISR(tp, 1, 2)
}

func TestALoneBrokerWaitsForItsDisk(t *testing.T) {
	s, tp := startSite(t, 1), part("t", 0)
	s.create("t", []int32{1})
	s.produce(tp, "a")
	s.startBlank(1)
	s.awaitLog("gregor accept-loss")
	s.expectOffline(tp)
	s.start(1)
	s.awaitContents(tp, "a")
}
