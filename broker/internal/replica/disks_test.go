package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/testenv"
)

func TestFullDiskGivesUpItsRolesUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New(time.Now)
		h := newHarness(t, commitlog.Options{Disk: disk})
		zk, f := h.connect(), h.followBroker2(1)
		leading := control.LeaderAndISR{Partitions: []control.Partition{assignment(1, 1, 0, 1)}}
		testenv.Must(t, h.order(leading))
		h.append(1, 100)
		f.wantAsked(0)

		disk.SetRoom(0)
		_, err := h.Append(part(1), batchOf(t, 100), AppendOptions{Version: 9})
		wantError(t, err, kerr.KafkaStorageError)
		<-zk.notices
		wantError(t, h.order(leading), kerr.KafkaStorageError)
		f.session.replan(part(0))
		if request := f.wantAsked(); len(request.ForgottenTopics) != 1 {
			t.Errorf("it goes on fetching, and so could rejoin the ISR: %+v", request)
		}

		disk.SetRoom(-1)
		<-zk.notices
		testenv.Must(t, h.order(leading))
		if appended := h.append(1, 100); appended.FirstOffset != 1 {
			t.Errorf("the next record is at %d", appended.FirstOffset)
		}
		f.session.replan(part(0))
		f.wantAsked(0)
	})
}

func TestReplicaThatLostCommittedRecordsInAPowerCutTakesNoRole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New(time.Now)
		before := newHarness(t, commitlog.Options{Disk: disk})
		before.leadAlone(1)
		before.append(0, 100)
		testenv.Must(t, before.parts.Logs.Checkpoint())

		after := newHarness(t, commitlog.Options{Disk: disk.Crash(nil)})
		known := assignment(0, 1, 1, 1)
		known.IsNew = false
		wantError(t, after.order(control.LeaderAndISR{Partitions: []control.Partition{known}}), kerr.LogDirNotFound)
		after.assign(assignment(0, 2, 2, 2))
	})
}
