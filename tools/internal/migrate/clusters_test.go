package migrate

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

// twoClusters gives the old cluster, and a site that migrates from it to another. There, the records
// of partition 1 are shifted by 20.
func twoClusters(t *testing.T) (old, s *site) {
	old = newSite(t)
	cluster := testcluster.Start(t, 1, map[string]string{"offsets.topic.num.partitions": "2"})
	cluster.CreateTopic("t", 2, 1, nil)
	s = siteAt(t, old.config.ZooKeeper, cluster.Bootstrap())
	s.config.Bootstrap = s.bootstrap
	for i := range 20 {
		testenv.Must(t, s.client.ProduceSync(s.ctx, &kgo.Record{Topic: "t", Partition: 1, Value: fmt.Append(nil, "repeated", i)}).FirstErr())
	}
	s.produce("t", 2, 100)
	return old, s
}

func export(path string) operation {
	return func(m *Migration, ctx context.Context) (Report, error) {
		return m.Export(ctx, path, nil, FormatFor(path))
	}
}

func TestOffsetsThatAreShiftedInTheOtherClusterAreRefused(t *testing.T) {
	old, s := twoClusters(t)
	old.put("g/offsets/t/0", "40", "g/offsets/t/1", "40")
	wantCode(t, s.run(apply, Options{DifferentCluster: true}, "g t-0 copy", "g t-1 skip"), CodeRecordsDiffer)
	s.commit("g", 1, 40, "")
	wantCode(t, s.run(verify, Options{DifferentCluster: true}, "g t-0 equal", "g t-1 skip"), CodeRecordsDiffer)

	file := filepath.Join(t.TempDir(), "offsets.json")
	old.run(export(file), Options{}, "g t-0 export", "g t-1 export")
	s.config.ZooKeeper = ""
	wantCode(t, s.run(apply, Options{File: file, TargetGroup: "imported"}, "g t-0 copy", "g t-1 skip"), CodeRecordsDiffer)
	s.wantKafka("imported", held{"t-0": "40"})
}

func TestBothStoresOfTheOldClusterAreRead(t *testing.T) {
	old, s := twoClusters(t)
	old.put("moved/offsets/t/0", "10", "rewound/offsets/t/0", "50")
	old.commit("moved", 0, 70, "")
	old.commit("rewound", 0, 30, "")
	old.commit("new", 0, 5, "")
	report := s.committedOnly().run(apply, Options{DifferentCluster: true}, "moved t-0 copy", "new t-0 copy", "rewound t-0 skip")
	wantCode(t, report, CodeConflict, "50 in ZooKeeper and 30 in Kafka")
	s.wantKafka("moved", held{"t-0": "70"})
}

func TestRollbackRefusesTheJournalOfAnotherCluster(t *testing.T) {
	old, s := twoClusters(t)
	old.put("g/offsets/t/0", "40")
	old.run(apply, Options{}, "g t-0 copy", "g t-1 copy")
	report, err := s.try(rollback, Options{Journal: old.journal, DifferentCluster: true})
	testenv.WantError(t, err, "journal of cluster")
	var printed strings.Builder
	testenv.Must(t, report.WriteJSON(&printed, false))
	testenv.WantPhrases(t, printed.String(), `"code": "other-cluster"`)
}
