package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

// abortedCommittedOpen leaves offsets 0 to 4: a record and its abort, a record and its commit, and an open transaction.
func abortedCommittedOpen(t *testing.T) (r *raw, commitTheLast func()) {
	b := startLone(t, nil)
	r = dialRaw(t, b.Addr()).create("t")
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.TransactionalID("tx"), kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	testenv.Must(t, err)
	t.Cleanup(client.Close)
	end := func(commit kgo.TransactionEndTry) { testenv.Must(t, client.EndTransaction(t.Context(), commit)) }
	for i, value := range []string{"aborted", "committed", "open"} {
		testenv.Must(t, client.BeginTransaction())
		testenv.Must(t, client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		if value != "open" {
			end(i == 1)
		}
	}
	return r, func() { end(kgo.TryCommit) }
}

func TestEveryFetchVersionIsToldOfAbortedRecordsOrSparedThem(t *testing.T) {
	t.Parallel()
	r, _ := abortedCommittedOpen(t)
	for _, version := range r.versionsOf(kmsg.Fetch) {
		request := fetchRequest("t", 1, 0, 1<<20)
		request.IsolationLevel = 1
		got := r.fetch(request, version)
		contents := contentsOf(t, got.RecordBatches)
		if version < 4 {
			testenv.WantEqual(t, fmt.Sprint("v", version), contents, []string{"committed"})
			continue
		}
		if got.LastStableOffset != 4 || got.HighWatermark != 5 || slices.Contains(contents, "open") ||
			len(got.AbortedTransactions) != 1 || got.AbortedTransactions[0].FirstOffset != 0 {
			t.Errorf("v%d, read_committed: got %q and %+v", version, contents, got)
		}
		request.IsolationLevel = 0
		got = r.fetch(request, version)
		if got.LastStableOffset != 4 || got.AbortedTransactions != nil || !slices.Contains(contentsOf(t, got.RecordBatches), "open") {
			t.Errorf("v%d, read_uncommitted: got %+v", version, got)
		}
	}
	for isolation, want := range []int64{5, 4} {
		request := listOffsetsRequest("t", -1)
		request.IsolationLevel = int8(isolation)
		testenv.WantEqual(t, "the latest offset", ask[*kmsg.ListOffsetsResponse](r, request, 2).Topics[0].Partitions[0].Offset, want)
	}
}

// The old client stands on a marker, and must wait there and not be answered at once with nothing.
func TestFetchWaitsForACommit(t *testing.T) {
	t.Parallel()
	for version, offset := range map[int16]int64{0: 3, 11: 4} {
		r, commit := abortedCommittedOpen(t)
		request := fetchRequest("t", 1, offset, 1<<20)
		request.IsolationLevel, request.MinBytes, request.MaxWaitMillis = 1, 1, int32(time.Hour.Milliseconds())
		r.send(request, version)
		commit()
		response := request.ResponseKind().(*kmsg.FetchResponse)
		r.receive(response)
		if got := contentsOf(t, response.Topics[0].Partitions[0].RecordBatches); len(got) == 0 || got[0] != "open" {
			t.Errorf("v%d was sent %q", version, got)
		}
	}
}
