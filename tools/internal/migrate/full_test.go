//go:build interop && full

package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

func TestFullMigrateOnGregor(t *testing.T)   { gregorSite(t).thereAndBack() }
func TestFullMigrateOnKafka39(t *testing.T)  { kafkaSite(t, peers.Kafka39).thereAndBack() }
func TestFullMigrateIntoKafka4(t *testing.T) { kafkaSite(t, peers.Kafka4).thereAndBack() }

func TestFullCutoverOnGregor(t *testing.T)  { gregorSite(t).cutOver() }
func TestFullCutoverOnKafka39(t *testing.T) { kafkaSite(t, peers.Kafka39).cutOver() }

// cutOver moves a Scala consumer's group to a Java consumer while a producer runs.
func (s *site) cutOver() {
	t := s.t
	oldProgram := peers.Kafka08.Compile(t, "testdata/OldConsumer.java")
	newProgram := peers.Kafka4.Compile(t, filepath.Join(testenv.Root(t), "consumer/testdata/JavaMember.java"))
	stopProducing := s.produceSteadily()

	var oldRead, newRead, said testenv.Buffer
	stopOld := runUntilTold(t, oldProgram.Command(t, "OldConsumer", s.config.ZooKeeper, "g"), &oldRead)
	awaitRecords(t, 20, &oldRead)

	following := peers.Command(t, testenv.Binary(t), "migrate", "follow", "--zookeeper", s.config.ZooKeeper, "--group", "g",
		"--journal", s.journal, "--interval", "100ms", "--quiet-period", "1s")
	following.Stdout, following.Stderr = &said, &said
	testenv.Must(t, following.Start())
	testenv.Eventually(t, "a mirrored offset", func() error {
		if len(s.inKafka("g")) < 2 {
			return errors.New(said.String())
		}
		return nil
	})
	awaitRecords(t, len(recordsIn(&oldRead))+50, &oldRead)
	stopOld()
	if err := following.Wait(); err != nil {
		t.Fatalf("follow: %v\n%s", err, said.String())
	}

	stopNew := runUntilTold(t, newProgram.Command(t, "JavaMember", s.bootstrap[0], "g", "RangeAssignor", "t"), &newRead)
	awaitRecords(t, 50, &newRead)
	sent := stopProducing()
	awaitRecords(t, sent, &oldRead, &newRead)
	stopNew()

	times := map[string]int{}
	for _, value := range recordsIn(&oldRead, &newRead) {
		times[value]++
	}
	for i := range sent {
		if count := times[strconv.Itoa(i)]; count != 1 {
			t.Fatalf("record %d of %d was read %d times", i, sent, count)
		}
	}
	t.Logf("%d records: %d to the Scala consumer, %d to the Java one", sent, len(recordsIn(&oldRead)), len(recordsIn(&newRead)))
}

// produceSteadily sends "0", "1"… until stop, which returns how many.
func (s *site) produceSteadily() (stop func() int) {
	running, cancel := context.WithCancel(s.ctx)
	total := make(chan int, 1)
	go func() {
		sent := 0
		defer func() { total <- sent; close(total) }()
		for ; wait.Sleep(running, 10*time.Millisecond); sent++ {
			record := &kgo.Record{Topic: "t", Partition: int32(sent % 2), Value: []byte(strconv.Itoa(sent))}
			if err := s.client.ProduceSync(s.ctx, record).FirstErr(); err != nil {
				s.t.Errorf("produce: %v", err)
				return
			}
		}
	}()
	stop = func() int { cancel(); return <-total }
	s.t.Cleanup(func() { stop() })
	return stop
}

func runUntilTold(t testing.TB, cmd *exec.Cmd, output io.Writer) (stop func()) {
	var complaints testenv.Buffer
	cmd.Stdout, cmd.Stderr = output, &complaints
	input, err := cmd.StdinPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	return func() {
		_, err := io.WriteString(input, "\n")
		if err := errors.Join(err, input.Close(), cmd.Wait()); err != nil {
			t.Fatalf("%v\n%s", err, complaints.String())
		}
	}
}

func recordsIn(outputs ...*testenv.Buffer) (values []string) {
	for _, output := range outputs {
		for line := range strings.Lines(output.String()) {
			if value, isRecord := strings.CutPrefix(line, "read "); isRecord {
				values = append(values, strings.TrimSpace(value))
			}
		}
	}
	return values
}

func awaitRecords(t testing.TB, count int, outputs ...*testenv.Buffer) {
	t.Helper()
	testenv.Eventually(t, "records", func() error {
		if got := len(recordsIn(outputs...)); got < count {
			return fmt.Errorf("%d of %d", got, count)
		}
		return nil
	})
}
