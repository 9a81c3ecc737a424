package replica

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/test/testenv"
)

func TestAFullDiskGivesUpItsRolesUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := disktest.New(time.Now)
		h := newHarness(t, commitlog.Options{Disk: memory})
		zk, f := h.connect(), h.followBroker2(1)
		leading := control.LeaderAndISR{Partitions: []control.Partition{assignment(1, 1, 0, 1)}}
		testenv.Must(t, h.request(leading))
		h.append(1, 100)
		f.wantAsked(0)

		memory.SetRoom(0)
		_, err := h.Append(part(1), batchOf(t, 100), AppendOptions{Version: 9})
		wantError(t, err, kerr.KafkaStorageError)
		<-zk.notices
		wantError(t, h.request(leading), kerr.KafkaStorageError)
		f.session.replan(part(0))
		if request := f.wantAsked(); len(request.ForgottenTopics) != 1 {
			t.Errorf("it goes on fetching, and so could rejoin the ISR: %+v", request)
		}

		memory.SetRoom(-1)
		<-zk.notices
		testenv.Must(t, h.request(leading))
		if appended := h.append(1, 100); appended.FirstOffset != 1 {
			t.Errorf("the next record is at %d", appended.FirstOffset)
		}
		f.session.replan(part(0))
		f.wantAsked(0)
	})
}

func TestLeaderThatLostRecordsToAFailedSyncDoesNotGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := disktest.New(time.Now)
		h := newHarness(t, commitlog.Options{Disk: memory})
		zk, leading := h.connect(), assignment(0, 1, 0, 1, 2)
		h.assign(leading)
		answer := watch(h.append(0, 100), time.Hour)

		memory.SetFault(func(op disktest.Op, _ string) error {
			if op == disktest.Sync {
				return syscall.EIO
			}
			return nil
		})
		wantError(t, h.log(0).Flush(), kerr.KafkaStorageError)
		<-zk.notices
		// The kernel drops the pages that it could not write.
		testenv.Must(t, disk.WriteFile(memory, "/logs/t-0/00000000000000000000.log", nil, false))
		memory.SetFault(nil)
		<-zk.notices

		// The controller has not acted yet. Another record must not pass for the lost one.
		_, err := h.Append(part(0), batchOf(t, 100), AppendOptions{Version: 9})
		wantError(t, err, commitlog.ErrLostData)
		holdsIt := at(0, 1)
		holdsIt.LastFetchedEpoch = 0
		wantError(t, h.wantFetch(fetchOf(2, holdsIt), maxWait).Partitions[0].Err, commitlog.ErrLostData)

		leading.IsNew = false
		wantError(t, h.request(control.LeaderAndISR{Partitions: []control.Partition{leading}}), kerr.LogDirNotFound)
		answer.want(t, kerr.NotLeaderForPartition)
		h.assign(assignment(0, 1, 1, 1))
		h.append(0, 100)
	})
}

func TestReplicaThatLostCommittedRecordsInAPowerCutTakesNoRole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := disktest.New(time.Now)
		before := newHarness(t, commitlog.Options{Disk: memory})
		before.leadAlone(1)
		before.append(0, 100)
		testenv.Must(t, before.log(0).Checkpoint())

		after := newHarness(t, commitlog.Options{Disk: memory.Crash(nil)})
		known := assignment(0, 1, 1, 1)
		known.IsNew = false
		wantError(t, after.request(control.LeaderAndISR{Partitions: []control.Partition{known}}), kerr.LogDirNotFound)
		after.assign(assignment(0, 2, 2, 2))
	})
}
