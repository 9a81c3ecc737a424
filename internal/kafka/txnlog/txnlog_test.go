package txnlog_test

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/txnlog"
	"github.com/gregor/gregor/test/testenv"
)

func unhex(t testing.TB, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	testenv.Must(t, err)
	return data
}

// These follow Kafka's schemas TransactionLogKey and TransactionLogValue, field by field.
const (
	key      = "0000 0002 7478"
	head     = " 0000000000000007 0003 0000ea60 "
	times    = " 0000000000000002 0000000000000001 "
	ongoing0 = "0000" + head + "01 00000001 0001 74 00000002 00000000 00000005" + times
	ongoing1 = "0001" + head + "01 02 02 74 03 00000005 00000000 00" + times + "00"
)

func TestKafkasLayout(t *testing.T) {
	producer, started, updated := txnlog.Producer{ID: 7, Epoch: 3}, time.UnixMilli(1), time.UnixMilli(2)
	ongoing := &txnlog.Transaction{
		Producer: producer, Timeout: time.Minute, State: txnlog.Ongoing, Started: started, Updated: updated,
		Partitions: []kafka.TopicPartition{{Topic: "t"}, {Topic: "t", Partition: 5}},
	}
	for value, want := range map[string]*txnlog.Transaction{
		ongoing0:                              ongoing,
		ongoing1:                              ongoing,
		"0000" + head + "04 00000000" + times: {Producer: producer, Timeout: time.Minute, State: txnlog.CompleteCommit, Started: started, Updated: updated},
		"0000" + head + "00 ffffffff 0000000000000002 ffffffffffffffff": {Producer: producer, Timeout: time.Minute, Updated: updated},
	} {
		id, got, err := txnlog.Decode(unhex(t, key), unhex(t, value))
		testenv.Must(t, err)
		testenv.WantEqual(t, value, got, want)
		if value != ongoing1 {
			gotKey, gotValue, err := txnlog.Encode(id, got)
			testenv.Must(t, err)
			testenv.WantEqual(t, "the bytes", [][]byte{gotKey, gotValue}, [][]byte{unhex(t, key), unhex(t, value)})
		}
	}
}

func TestAValueThatIsNotUnderstoodIsAnErrorWithItsID(t *testing.T) {
	for _, value := range []string{"00", "0002" + ongoing1[4:], "0000" + head, "0000" + head + "09 00000000" + times} {
		if id, got, err := txnlog.Decode(unhex(t, key), unhex(t, value)); id != "tx" || got != nil || err == nil {
			t.Errorf("%s gives %q, %v, %v", value, id, got, err)
		}
	}
}
