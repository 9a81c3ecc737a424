//go:build interop

package dumplog

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gregor/gregor/test/testenv"
)

func TestInteropPrintsWhatKafkaPrinted(t *testing.T) {
	dumping := regexp.MustCompile(`(?m)^Dumping (.*)$`)
	// Left out: Kafka's closing remarks, about gaps that compaction left and an index that is
	// sound; and one index, whose dump does not show the bytes that the reference has.
	remarks := regexp.MustCompile(`(?ms)^(Non-consecutive|The following indexed|Found timestamp|Dumping haha-1/0*116.index).*`)
	for release, outputs := range map[string]map[string]Options{
		"kafka-2.4.1": {
			"dump-log-batches.txt": {}, "dump-log-records.txt": {Data: true}, "dump-log-consumer-offsets.txt": {Offsets: true},
			"dump-index.txt": {}, "dump-timeindex.txt": {}, "dump-snapshot.txt": {},
		},
		"kafka-0.8.2.2": {"dump-log-segments-shallow.txt": {}, "dump-log-segments-deep.txt": {Records: true}, "dump-log-segments-index.txt": {}},
	} {
		t.Run(release, func(t *testing.T) {
			reference := testenv.Reference(t, release)
			t.Chdir(filepath.Join(reference, "logdir"))
			for name, options := range outputs {
				want, err := os.ReadFile(filepath.Join(reference, "tool-output", name))
				testenv.Must(t, err)
				want = remarks.ReplaceAll(want, nil)
				var got strings.Builder
				for _, match := range dumping.FindAllSubmatch(want, -1) {
					testenv.Must(t, Dump(&got, string(match[1]), options))
				}
				if diff := cmp.Diff(string(want), got.String()); diff != "" {
					t.Errorf("%s differs (-Kafka +ours):\n%.2000s", name, diff)
				}
			}
		})
	}
}
