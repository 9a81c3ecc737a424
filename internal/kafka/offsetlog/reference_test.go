//go:build interop

package offsetlog

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
)

// referenceEntries decodes every record that a real Kafka wrote, and returns what its own tool printed.
func referenceEntries(t *testing.T, release, toolOutput string) (entries []Entry, printed string) {
	dir := testenv.Reference(t, release)
	segments, err := filepath.Glob(filepath.Join(dir, "logdir", "__consumer_offsets-*", "*.log"))
	testenv.Must(t, err)
	for _, segment := range segments {
		data, err := os.ReadFile(segment)
		testenv.Must(t, err)
		for batch, err := range record.Batches(data) {
			testenv.Must(t, err)
			for r, err := range batch.Records(record.DefaultMaxDecompressed) {
				testenv.Must(t, err)
				entries = append(entries, mustDecode(t, r.Key, r.Value))
			}
		}
	}
	text, err := os.ReadFile(filepath.Join(dir, "tool-output", toolOutput))
	testenv.Must(t, err)
	return entries, string(text)
}

func TestInteropRecordsOfKafka08(t *testing.T) {
	entries, printed := referenceEntries(t, "kafka-0.8.2.2", "offsets-message-formatter.txt")
	unseen := strings.Split(strings.TrimSpace(printed), "\n")
	for _, entry := range entries {
		line := entry.Key.String() + "::NULL"
		if o := entry.Offset; o != nil {
			line = fmt.Sprintf("%s::OffsetAndMetadata[%d,%s,%d]", entry.Key, o.Offset, cmp.Or(o.Metadata, "NO_METADATA"), toMillis(o.CommitTime))
		}
		i := slices.Index(unseen, line)
		if i < 0 {
			t.Fatalf("Kafka did not print %.200s", line)
		}
		unseen = slices.Delete(unseen, i, i+1)
	}
	if len(unseen) > 0 {
		t.Errorf("%d records were not read, such as %.200s", len(unseen), unseen[0])
	}
}

func TestInteropRecordsOfKafka24(t *testing.T) {
	entries, printed := referenceEntries(t, "kafka-2.4.1", "dump-log-consumer-offsets.txt")
	if want := strings.Count(printed, " payload: "); len(entries) != want {
		t.Errorf("read %d records, want %d", len(entries), want)
	}
	for _, entry := range entries {
		if key, payload := entry.DumpText(); !strings.Contains(printed, "key: "+key+" payload: "+payload+"\n") {
			t.Errorf("Kafka did not print %s %s", key, payload)
		}
	}
}
