package replica

import (
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/test/testenv"
)

// slowDisk makes each sync of a segment wait for the test to give its result.
type slowDisk chan error

func withSlowDisk(t *testing.T, test func(*testing.T, *harness, slowDisk)) {
	synctest.Test(t, func(t *testing.T) {
		memory, results := disktest.New(time.Now), make(slowDisk)
		memory.SetFault(func(op disktest.Op, path string) error {
			if op == disktest.Sync && strings.HasSuffix(path, ".log") {
				return <-results
			}
			return nil
		})
		h := newHarness(t, commitlog.Options{Disk: memory})
		h.topic.FlushMessages = 1
		defer close(results)
		test(t, h, results)
	})
}

// finish ends the syncs that are under way, which must be so many.
func (d slowDisk) finish(t *testing.T, want int, result error) {
	t.Helper()
	synctest.Wait()
	for range want {
		select {
		case d <- result:
		default:
			t.Fatalf("fewer than %d syncs are under way", want)
		}
	}
	synctest.Wait()
}

func watchSync(appended Appended) outcome {
	o := outcome{make(chan error, 1)}
	appended.NotifySynced(func(err error) { o.answers <- err })
	return o
}

func TestOneSyncServesAllThatCameDuringTheLast(t *testing.T) {
	withSlowDisk(t, func(t *testing.T, h *harness, disk slowDisk) {
		h.leadAlone(2)
		batch := batchOf(t, 1)
		batch.SetProducer(42, 0, 0)
		first, elsewhere := watchSync(h.appendBatch(0, batch)), watchSync(h.append(1, 1))
		first.want(t, errPending)
		duplicate := watch(h.appendBatch(0, batch), time.Hour)
		second, third := watchSync(h.append(0, 1)), watch(h.append(0, 1), 0)
		duplicate.want(t, errPending)
		testenv.WantEqual(t, "the high watermark", h.log(0).HighWatermark(), 0)

		disk.finish(t, 2, nil)
		first.want(t, nil)
		duplicate.want(t, nil)
		elsewhere.want(t, nil)
		second.want(t, errPending)
		third.want(t, errPending)
		testenv.WantEqual(t, "the high watermark", h.log(0).HighWatermark(), 1)

		disk.finish(t, 1, nil)
		second.want(t, nil)
		third.want(t, nil)
	})
}

func TestFollowersFetchWhileTheLeaderSyncs(t *testing.T) {
	withSlowDisk(t, func(t *testing.T, h *harness, disk slowDisk) {
		h.assign(assignment(0, 1, 0, 1, 2))
		appended, copies := h.append(0, 1), outcome{make(chan error, 1)}
		answer := watch(appended, time.Hour)
		appended.NotifyCopies(2, time.Now().Add(time.Hour), func(err error) { copies.answers <- err })
		if response, held := h.fetch(fetchOf(2, at(0, 0))); held > 0 || response.Partitions[0].Records.Size == 0 {
			t.Fatalf("after %v, the follower got %+v", held, response)
		}
		h.follow(2, at(0, 1))
		answer.want(t, errPending)
		copies.want(t, errPending)
		testenv.WantEqual(t, "the high watermark", h.log(0).HighWatermark(), 0)
		disk.finish(t, 1, nil)
		answer.want(t, nil)
		copies.want(t, nil)
	})
}

func TestFailedSyncFailsAllThatWait(t *testing.T) {
	withSlowDisk(t, func(t *testing.T, h *harness, disk slowDisk) {
		h.leadAlone(1)
		covered := watchSync(h.append(0, 1))
		covered.want(t, errPending)
		later, asksLate := watch(h.append(0, 1), time.Hour), h.append(0, 1)
		disk.finish(t, 1, syscall.EIO)
		covered.want(t, kerr.KafkaStorageError)
		later.want(t, kerr.KafkaStorageError)
		watchSync(asksLate).want(t, kerr.KafkaStorageError)
		wantError(t, h.parts.Logs.Dirs()[0].Failure, kerr.KafkaStorageError)
		testenv.WantEqual(t, "the high watermark", h.log(0).HighWatermark(), 0)
	})
}

func TestSyncOfAnEarlierEpochAcknowledgesNothing(t *testing.T) {
	withSlowDisk(t, func(t *testing.T, h *harness, _ slowDisk) {
		h.leadAlone(1)
		answer := watchSync(h.append(0, 1))
		h.assign(assignment(0, 2, 1, 2))
		answer.want(t, kerr.NotLeaderForPartition)
	})
}

func TestFewerThanFlushMessagesDoNotWait(t *testing.T) {
	withSlowDisk(t, func(t *testing.T, h *harness, disk slowDisk) {
		h.topic.FlushMessages = 3
		h.leadAlone(1)
		for range 2 {
			watch(h.append(0, 1), time.Hour).want(t, nil)
			watch(h.append(0, 1), time.Hour).want(t, nil)
			third := watch(h.append(0, 1), time.Hour)
			third.want(t, errPending)
			disk.finish(t, 1, nil)
			third.want(t, nil)
		}
	})
}

func TestFollowerSyncsItsPartitionsAtOnceBeforeItNamesTheirOffsets(t *testing.T) {
	withSlowDisk(t, func(t *testing.T, h *harness, disk slowDisk) {
		f := h.followBroker2(2)
		f.wantAsked(0, 0)
		answers := []kmsg.FetchResponseTopicPartition{kmsg.NewFetchResponseTopicPartition(), kmsg.NewFetchResponseTopicPartition()}
		for i := range answers {
			batch := batchOf(t, 1)
			batch.Stamp(0, 0)
			answers[i].Partition, answers[i].RecordBatches = int32(i), batch
		}
		response := kmsg.FetchResponse{SessionID: 7, Topics: []kmsg.FetchResponseTopic{{Topic: "t", Partitions: answers}}}
		testenv.Must(t, f.session.absorb(&response, time.Now()))
		next := make(chan *kmsg.FetchRequest, 1)
		go func() { next <- f.session.nextRequest(time.Now()) }()
		synctest.Wait()
		testenv.WantEqual(t, "requests before the syncs", len(next), 0)
		disk.finish(t, 2, nil)
		asked := (<-next).Topics[0].Partitions
		testenv.WantEqual(t, "the offsets", []int64{asked[0].FetchOffset, asked[1].FetchOffset}, []int64{1, 1})
	})
}

func TestFollowerWhoseSyncFailsNamesNoOffset(t *testing.T) {
	withSlowDisk(t, func(t *testing.T, h *harness, disk slowDisk) {
		f := h.followBroker2(1)
		f.wantAsked(0)
		f.records(0, 0)
		after(time.Second, func() { disk <- syscall.EIO })
		testenv.WantEqual(t, "topics left out", len(f.wantAsked().ForgottenTopics), 1)
	})
}
