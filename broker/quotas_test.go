package broker_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

func (r *raw) setQuota(client string, op kmsg.AlterClientQuotasRequestEntryOp) error {
	r.t.Helper()
	return kerr.ErrorForCode(ask[*kmsg.AlterClientQuotasResponse](r, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{
		{Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: &client}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{op}},
	}}, 1).Entries[0].ErrorCode)
}

func TestAProducerOverItsQuotaIsAnsweredAndThenNotRead(t *testing.T) {
	b := startLone(t, nil)
	admin := dialRaw(t, b.Addr()).create("t")
	testenv.WantErrorIs(t, admin.setQuota("test", kmsg.AlterClientQuotasRequestEntryOp{Key: "request_percentage", Value: 1}), kerr.InvalidRequest)
	testenv.Must(t, admin.setQuota("test", kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Value: 10}))
	r, large := dialRaw(t, b.Addr()), produceRequest("t", 0, -1, recordsFor(9, strings.Repeat("x", 10_000)))
	var last int64
	testenv.Eventually(t, "a throttle time", func() error {
		response := ask[*kmsg.ProduceResponse](r, large, 11)
		if last = response.Topics[0].Partitions[0].BaseOffset; response.ThrottleMillis == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	r.send(large, 11)
	// Another connection of the client has its turn, and shares the debt.
	response := ask[*kmsg.ProduceResponse](dialRaw(t, b.Addr()), produceRequest("t", 0, 1, recordsFor(1, "x")), 1)
	if response.ThrottleMillis == 0 || response.Topics[0].Partitions[0].BaseOffset != last+1 {
		t.Errorf("got %+v after offset %d", response, last)
	}
	testenv.WantEqual(t, "the log's end", admin.listOffsets("t", -1, 7).Offset, last+2)
}

func TestAConsumerOverItsQuotaWaitsOnAnyConnectionUntilItIsRaised(t *testing.T) {
	b := startLone(t, nil)
	admin, content := dialRaw(t, b.Addr()).create("t"), strings.Repeat("x", 10_000)
	admin.produce("t", 9, content)
	admin.produce("t", 9, content)
	testenv.Must(t, admin.setQuota("test", kmsg.AlterClientQuotasRequestEntryOp{Key: "consumer_byte_rate", Value: 10}))
	r := dialRaw(t, b.Addr())
	var throttled *kmsg.FetchResponse
	testenv.Eventually(t, "a throttle time", func() error {
		if throttled = ask[*kmsg.FetchResponse](r, fetchRequest("t", 1, 0, 1<<20), 17); throttled.ThrottleMillis == 0 {
			return errors.New("there is none")
		}
		return nil
	})

	// A client would give up on a longer wait, and each fetch that it left behind would use the quota up again.
	r, opening := dialRaw(t, b.Addr()), fetchRequest("t", 1, 0, 1<<20)
	opening.SessionEpoch = 0
	empty := ask[*kmsg.FetchResponse](r, opening, 12)
	if got := empty.Topics[0].Partitions[0]; got.ErrorCode != 0 || len(got.RecordBatches) > 0 || empty.ThrottleMillis == 0 {
		t.Errorf("a fetch that would not wait got %+v", got)
	}

	patient := fetchRequest("t", 1, 2, 1<<20)
	patient.SessionID, patient.SessionEpoch, patient.MaxWaitMillis = empty.SessionID, 1, int32(testenv.Patience.Milliseconds())
	r.send(patient, 12)
	admin.produce("t", 9, "later") // A fetch that did not wait would find nothing.
	testenv.Must(t, admin.setQuota("test", kmsg.AlterClientQuotasRequestEntryOp{Key: "consumer_byte_rate", Remove: true}))
	response := &kmsg.FetchResponse{Version: 12}
	r.receive(response)
	if got := contentsOf(t, response.Topics[0].Partitions[0].RecordBatches); !slices.Equal(got, []string{"later"}) || response.ThrottleMillis != 0 {
		t.Errorf("got %.20q, throttled for %d ms", got, response.ThrottleMillis)
	}
}
