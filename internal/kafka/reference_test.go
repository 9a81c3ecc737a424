//go:build interop

package kafka

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

// compareWithTable checks each of our functions of the first column against the column of its name.
func compareWithTable(t *testing.T, file string, columns map[string]func(string) int32) {
	content, err := os.ReadFile(testenv.Reference(t, "kafka-0.8.2.2/"+file))
	testenv.Must(t, err)
	lines := strings.Split(strings.TrimRight(string(content), "\n"), "\n")
	compared := 0
	for i, column := range strings.Split(lines[0], "\t") {
		ours, wanted := columns[column]
		if !wanted {
			continue
		}
		for _, line := range lines[1:] {
			cells := strings.Split(line, "\t")
			if got := strconv.Itoa(int(ours(cells[0]))); got != cells[i] {
				t.Errorf("%s of %q is %s, want %s", column, cells[0], got, cells[i])
			}
		}
		compared++
	}
	if compared != len(columns) {
		t.Errorf("found %d of %d columns", compared, len(columns))
	}
}

func TestInteropKeyHashes(t *testing.T) {
	columns := map[string]func(string) int32{
		"hash_code": HashCode,
		"murmur2":   func(key string) int32 { return int32(murmur2([]byte(key))) },
	}
	for _, count := range []int32{3, 7, 50} {
		suffix := "_p" + strconv.Itoa(int(count))
		columns["scala_0.8.2.2"+suffix] = func(key string) int32 { return PartitionByHashCode(key, count) }
		columns["java_3.8.0"+suffix] = func(key string) int32 { return PartitionByMurmur2([]byte(key), count) }
	}
	compareWithTable(t, "key-partitions.tsv", columns)
}

func TestInteropGroupHashes(t *testing.T) {
	compareWithTable(t, "group-partitions.tsv", map[string]func(string) int32{
		"hash_code":         HashCode,
		"partition_0.8.2.2": func(group string) int32 { return PartitionByHashCode(group, 50) },
	})
}
