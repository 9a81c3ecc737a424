//go:build interop

package sqloffsets_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/consumer/sqloffsets"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

const totalRecords = 100_000

// job tells a victim what to do. Its group is also the name of its table.
type job struct {
	Delivery, Group, Driver, Database string
	Settings                          map[string]string
	// Steps is how many points it passes before the one where it is killed.
	Steps int
}

func init() { peers.PlayVictim((*job).run) }

func TestInteropOnMariaDB(t *testing.T) {
	source := peers.StartMariaDB(t)
	t.Run("store", func(t *testing.T) { storeSuite(t, openDB(t, "mysql", source)) })
	allUnderFire(t, "mysql", source, "exactly once", "at most once", "at least once")
}

func allUnderFire(t *testing.T, driver, source string, deliveries ...string) {
	db := openDB(t, driver, source)
	cluster := testcluster.Start(t, 1, map[string]string{"group.min.session.timeout.ms": "10", "offsets.topic.num.partitions": "1"})
	cluster.CreateTopic("orders", 4, 1, nil)
	records := make([]*kgo.Record, totalRecords)
	for i := range records {
		records[i] = &kgo.Record{Topic: "orders", Partition: int32(i % 4), Value: fmt.Append(nil, i)}
	}
	testenv.Must(t, cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(testenv.Context(t), records...).FirstErr())

	zooKeeper := map[string]string{"zookeeper.connect": cluster.ZooKeeper, "zookeeper.session.timeout.ms": "1000"}
	coordinator := map[string]string{"bootstrap.servers": cluster.Addr(1), "session.timeout.ms": "1000", "heartbeat.interval.ms": "50"}
	// The runs mostly wait for sessions to end, so they all go at once, whatever -parallel says.
	var runs sync.WaitGroup
	defer runs.Wait()
	for _, j := range []job{
		{Delivery: "exactly once", Group: "exactly_zookeeper", Settings: zooKeeper},
		{Delivery: "exactly once", Group: "exactly_coordinator", Settings: coordinator},
		{Delivery: "at most once", Group: "at_most", Settings: zooKeeper},
		{Delivery: "at least once", Group: "at_least", Settings: coordinator},
	} {
		j.Driver, j.Database = driver, source
		if slices.Contains(deliveries, j.Delivery) {
			runs.Go(func() { t.Run(j.Group, func(t *testing.T) { underFire(t, db, j) }) })
		}
	}
}

func underFire(t *testing.T, db *sql.DB, j job) {
	_, err := db.Exec("CREATE TABLE " + j.Group + " (record INT NOT NULL)")
	testenv.Must(t, err)
	kills := peers.RunVictims(t, 2, func(random *rand.Rand) job {
		next := j
		next.Steps = random.IntN(300)
		return next
	}, func() { awaitTheEnd(t, db, j) })

	var rows, distinct int
	testenv.Must(t, db.QueryRow("SELECT COUNT(*), COUNT(DISTINCT record) FROM "+j.Group).Scan(&rows, &distinct))
	gaps, repeats := totalRecords-distinct, rows-distinct
	t.Logf("%s, %d kills: %d records missing, %d repeated", j.Delivery, kills, gaps, repeats)
	if kills < 3 || (gaps > 0) != (j.Delivery == "at most once") || (repeats > 0) != (j.Delivery == "at least once") {
		t.Fail()
	}
}

func awaitTheEnd(t *testing.T, db *sql.DB, j job) {
	ctx := testenv.Context(t)
	store, err := sqloffsets.Open(ctx, db, j.Group)
	testenv.Must(t, err)
	observer, err := j.connect(ctx)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, observer.Close(ctx)) }()
	partitions, err := observer.Partitions(ctx, "orders")
	testenv.Must(t, err)
	for done := int64(0); done < totalRecords; {
		testenv.Eventually(t, "progress", func() error {
			offsets, err := store.Offsets(ctx)
			if j.Delivery != "exactly once" {
				offsets, err = observer.Committed(ctx, partitions...)
			}
			var sum int64
			for _, offset := range offsets {
				sum += offset
			}
			if err != nil || sum < min(done+totalRecords/10, totalRecords) {
				return errors.Join(err, fmt.Errorf("stuck at %v", offsets))
			}
			done = sum
			return nil
		})
	}
}

func (j *job) connect(ctx context.Context) (*consumer.Consumer, error) {
	config := consumer.DefaultConfig()
	config.Group, config.Reset, config.AutoCommit = j.Group, consumer.Earliest, false
	if err := config.Apply(j.Settings); err != nil {
		return nil, err
	}
	return consumer.New(ctx, config)
}

// run consumes until polling ends, or until it is killed.
func (j *job) run(polling context.Context) error {
	ctx := context.WithoutCancel(polling)
	db, err := sql.Open(j.Driver, j.Database)
	if err != nil {
		return err
	}
	store, err := sqloffsets.Open(ctx, db, j.Group)
	if err != nil {
		return err
	}
	c, err := j.connect(ctx)
	if err != nil {
		return err
	}
	subscription := consumer.Subscription{Topics: []string{"orders"}}
	if j.Delivery == "exactly once" {
		subscription.Listener = store.Listener()
	}
	for err = c.Subscribe(subscription); err == nil || errors.Is(err, consumer.ErrFenced) || errors.Is(err, sqloffsets.ErrFenced); {
		var records []consumer.Record
		if records, err = c.Poll(polling); err == nil {
			err = j.deliver(ctx, c, db, store, records)
			j.step()
		}
	}
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	return errors.Join(err, c.Close(ctx))
}

func (j *job) deliver(ctx context.Context, c *consumer.Consumer, db *sql.DB, store *sqloffsets.Store, records []consumer.Record) error {
	switch j.Delivery {
	case "at most once":
		if err := c.CommitSync(ctx, nil); err != nil {
			return err
		}
		return j.insert(db.Exec, records)
	case "at least once":
		if err := j.insert(db.Exec, records); err != nil {
			return err
		}
		return c.CommitSync(ctx, nil)
	}
	return store.Process(ctx, c, records, func(tx *sql.Tx) error { return j.insert(tx.Exec, records) })
}

func (j *job) insert(exec func(string, ...any) (sql.Result, error), records []consumer.Record) error {
	j.step()
	for some := range slices.Chunk(records, 100) {
		var values []string
		for _, record := range some {
			values = append(values, "("+string(record.Value)+")")
		}
		if _, err := exec("INSERT INTO " + j.Group + " VALUES " + strings.Join(values, ",")); err != nil {
			return err
		}
		j.step()
	}
	return nil
}

// step marks a point at which kill -9 may come.
func (j *job) step() {
	if j.Steps--; j.Steps < 0 {
		peers.KillSelf()
	}
}
