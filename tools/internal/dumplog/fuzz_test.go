package dumplog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
)

func FuzzDump(f *testing.F) {
	var builder record.Builder
	builder.Add(5, []byte("key"), []byte("value"), nil)
	batch, err := builder.Finish(record.Gzip)
	testenv.Must(f, err)
	old, err := record.AppendLegacy(nil, record.Batches(batch), record.Conversion{Magic: 1, MaxBytes: 1000, MaxDecompressed: 1000})
	testenv.Must(f, err)
	f.Add([]byte(batch), []byte{0, 0, 0, 1, 0, 0, 0, 9})
	f.Add(old, []byte{0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 0})
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, segment, other []byte) {
		for suffix, data := range map[string][]byte{format.Log: segment, format.OffsetIndex: other, format.TimeIndex: other, format.Snapshot: other} {
			testenv.Must(t, os.WriteFile(filepath.Join(dir, format.FileName(0, suffix)), data, 0o644))
		}
		var out strings.Builder
		if err := Dump(&out, dir, Options{Offsets: true}); strings.Count(out.String(), "Dumping "+dir) != 4 {
			t.Fatalf("a bad file stopped the others: %v\n%s", err, &out)
		}
	})
}
