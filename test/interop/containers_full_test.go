//go:build interop && full

package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

// terminal is a shell on the engine's host, in the repository's root.
type terminal struct {
	t      *testing.T
	engine *peers.Engine
	// setup starts each script.
	setup string
}

func newTerminal(t *testing.T, engine *peers.Engine, project, file string) terminal {
	return terminal{t, engine, fmt.Sprintf("cd %q; export COMPOSE_PROJECT_NAME=%s COMPOSE_FILE=%s\n", testenv.Root(t), project, file)}
}

func (s terminal) run(script string, args ...string) string {
	s.t.Helper()
	defer func(began time.Time) { s.t.Logf("%.1f s: %s", time.Since(began).Seconds(), strings.TrimSpace(script)) }(time.Now())
	return peers.Output(s.t, s.engine.Shell(s.t, s.setup+script, args...))
}

func (s terminal) await(script string, check func(printed string) bool) {
	s.t.Helper()
	testenv.Eventually(s.t, script, func() error {
		printed, err := s.engine.Shell(s.t, s.setup+script).Output()
		if err != nil || !check(string(printed)) {
			return errors.Join(err, fmt.Errorf("it printed %q", printed))
		}
		return nil
	})
}

func anything(string) bool { return true }

// fromHost has the port that every compose file here publishes.
const fromHost = " --bootstrap-server localhost:9092 "

// produceOrders writes to every partition, and waits out the failover of a broker that was just killed.
func (s terminal) produceOrders(from, to int) {
	s.t.Helper()
	s.run(`printf %s "$1" | gregor produce --topic orders --producer-property partitioner.keyless=round-robin --max-block-ms 60000`+fromHost, orderLines(from, to))
}

// wantOrders compares in any order, as the records may be in several partitions.
func (s terminal) wantOrders(script string, from, to int) {
	s.t.Helper()
	printed := s.run(fmt.Sprintf("%s --topic orders --from-beginning --max-messages %d", script, to-from))
	wantSameLines(s.t, printed, orderLines(from, to))
}

// awaitSpread waits until each of the three brokers is in sync, and leads the partition of orders that prefers it.
func (s terminal) awaitSpread() {
	s.t.Helper()
	s.await("gregor topics --describe --topic orders --output json"+fromHost, func(printed string) bool {
		var topics []struct {
			Partitions []struct {
				Leader int
				ISR    []int
			}
		}
		if json.Unmarshal([]byte(printed), &topics) != nil {
			return false
		}
		leaders := map[int]bool{}
		for _, p := range topics[0].Partitions {
			if len(p.ISR) == 3 {
				leaders[p.Leader] = true
			}
		}
		return len(leaders) == 3
	})
}

// manual hands out the commands of docs/docker.md in their order.
type manual struct {
	t     *testing.T
	lines []string
}

func readManual(t *testing.T) *manual {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs/docker.md"))
	testenv.Must(t, err)
	m := &manual{t: t}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		m.lines = slices.AppendSeq(m.lines, strings.Lines(string(block[1])))
	}
	return m
}

func (m *manual) next(phrase string) (line string) {
	m.t.Helper()
	if len(m.lines) == 0 || !strings.Contains(m.lines[0], phrase) {
		m.t.Fatalf("the manual goes on with %q, not with %q", m.lines, phrase)
	}
	line, m.lines = m.lines[0], m.lines[1:]
	return line
}

func TestFullContainers(t *testing.T) {
	engine, commands := peers.StartEngine(t), readManual(t)
	ours := newTerminal(t, engine, "gregor", "docker-compose.yml")
	// On a busy machine a build can take longer than run allows.
	if said, err := engine.Shell(t, ours.setup+commands.next("up -d --build")).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	testenv.WantEqual(t, "the images", slices.Sorted(strings.FieldsSeq(ours.run("docker images -f dangling=false --format '{{.Repository}}'"))),
		[]string{"golang", "gregor", "zookeeper"})
	ours.await(`exec 3<>/dev/tcp/127.0.0.1/9000; printf 'GET / HTTP/1.0\r\nHost: localhost:9000\r\n\r\n' >&3; grep '^HTTP.* 200' <&3`, anything)
	migrateInContainers(ours, commands)
	surviveRestarts(ours, commands)
	readEra08(ours, commands)
	if len(commands.lines) > 0 {
		t.Errorf("the manual also has %q", commands.lines)
	}

	// A named volume outlives `down`; an anonymous one is handed on when its container is replaced.
	const down, replace = "docker compose down; docker compose up -d", "docker compose up -d --force-recreate"
	for name, again := range map[string]string{"cp-kafka": down, "wurstmeister": down, "bitnami": down, "apache": replace, "bare": replace} {
		t.Run(name, func(t *testing.T) {
			checkOthersFile(newTerminal(t, engine, name, "test/interop/testdata/compose/"+name+".yml"), again)
		})
	}
}

func migrateInContainers(s terminal, commands *manual) {
	s.run(commands.next("traffic up"))
	s.await("gregor zookeeper-shell localhost:2181 get /consumers/jd-group/offsets/haha/0", anything)
	testenv.WantPhrases(s.t, s.run(commands.next("--describe")), "Topic: haha", "ReplicationFactor: 3")

	var said testenv.Buffer
	follow := s.engine.Shell(s.t, s.setup+commands.next("migrate follow"))
	follow.Stdout, follow.Stderr = &said, &said
	testenv.Must(s.t, follow.Start())
	s.run(commands.next("stop consumer"))
	if err := follow.Wait(); err != nil {
		s.t.Fatalf("migrate follow: %v\n%s", err, &said)
	}
	s.run("gregor migrate verify --zookeeper localhost:2181 --group jd-group")
	testenv.WantEqual(s.t, "lines consumed", strings.Count(s.run(commands.next("consume")), "\n"), 10)
}

func surviveRestarts(s terminal, commands *manual) {
	s.run("gregor topics --create --topic orders" + fromHost)
	s.produceOrders(0, 100)
	s.run("docker compose kill broker2")
	s.produceOrders(100, 200)
	s.run("docker compose start broker2")
	s.awaitSpread()

	s.run(commands.next("traffic down"))
	s.run("docker compose up -d")
	s.awaitSpread()
	s.wantOrders("gregor consume"+fromHost, 0, 200)
	s.run("gregor replica-verification --topic orders" + fromHost)
}

func readEra08(s terminal, commands *manual) {
	s.run(commands.next("down -v"))
	s.run(commands.next("GREGOR_ERA=0.8"))
	testenv.WantPhrases(s.t, s.run("! gregor broker-api-versions"+fromHost+"2>&1"), "does not serve ApiVersions")
	s.run("gregor topics --create --topic orders --partitions 3 --zookeeper localhost:2181")
	s.produceOrders(0, 30)
	const consumer = " zookeeper:3.9 /java/bin/java -XX:TieredStopAtLevel=1 -cp '/kafka/*' kafka.tools.ConsoleConsumer --zookeeper "
	run := "docker run --rm " + peers.Kafka08.Mounts(s.t)
	s.wantOrders(run+" --network container:gregor-loopback-1"+consumer+"zookeeper:2181", 0, 30)
	s.wantOrders(run+" --network host"+consumer+"127.0.0.1:2181", 0, 30)
	s.run("docker compose down -v -t 0")
}

func checkOthersFile(s terminal, again string) {
	defer func() {
		if said := s.run("docker compose logs kafka; docker compose down -v -t 0"); s.t.Failed() || strings.Contains(said, "unknown setting") || strings.Contains(said, "not on a volume") {
			s.t.Errorf("the broker said:\n%s", said)
		}
	}()
	s.run("docker compose up -d --wait")
	s.await("gregor topics --list"+fromHost, anything)
	s.produceOrders(0, 10)
	s.wantOrders("gregor consume --group billing"+fromHost, 0, 10)
	if strings.Contains(s.run("docker compose config"), "orders:3:1") {
		testenv.WantPhrases(s.t, s.run("gregor topics --describe --topic orders"+fromHost), "PartitionCount: 3")
	}

	s.run(again)
	s.await("docker compose exec kafka /opt/kafka/bin/kafka-topics.sh --list"+fromHost, func(printed string) bool { return strings.Contains(printed, "orders") })
	s.produceOrders(10, 20)
	s.wantOrders("gregor consume"+fromHost, 0, 20)
	s.await("gregor consumer-groups --describe --group billing --output json"+fromHost, func(printed string) bool {
		var positions []struct{ Offset int }
		read := 0
		if json.Unmarshal([]byte(printed), &positions) == nil {
			for _, position := range positions {
				read += position.Offset
			}
		}
		return read == 10
	})
}
