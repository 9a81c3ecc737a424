//go:build bench && linux

package bench

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

// library is the client that carries a load.
type library string

const (
	franzGo    library = "franz-go"
	javaClient library = "Java"
)

// withEachLibrary runs a workload once for each client, as a subtest.
func withEachLibrary(run func(*trial)) func(*trial) {
	return func(t *trial) {
		for _, library := range []library{franzGo, javaClient} {
			t.Run(string(library), func(inner *testing.T) {
				(&trial{T: inner, cluster: t.cluster, results: t.results, library: library}).play(run)
			})
		}
	}
}

// javaLoad is a running testdata/Load.java. Both systems use the same one, so it is as warm for either.
type javaLoad struct {
	commands  io.Writer
	answers   *bufio.Reader
	poolFiles map[*pool]string
}

func startJavaLoad(t *testing.T) *javaLoad {
	cmd := peers.Kafka39.JavaWith(t, []string{"-Xms1G", "-Xmx1G", "-XX:+UseParallelGC"}, "testdata/Load.java")
	cmd.Stderr = os.Stderr
	commands, err := cmd.StdinPipe()
	testenv.Must(t, err)
	answers, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	testenv.Cleanup(t, cmd.Wait)
	testenv.Cleanup(t, commands.Close)
	lines := bufio.NewReader(answers)
	_, err = lines.ReadString('\n') // Its compiler must not run beside a measurement.
	testenv.Must(t, err)
	return &javaLoad{commands, lines, map[*pool]string{
		noise: testenv.WriteFile(t, "noise", string(noise.bytes)), orders: testenv.WriteFile(t, "orders", string(orders.bytes)),
	}}
}

// askJava has Kafka's client do something with a stream, and returns the numbers in its answer.
func (c *cluster) askJava(verb, topic string, s stream, more ...string) (numbers []int64, err error) {
	words := append([]string{
		verb, "topic=" + topic, "pool=" + c.java.poolFiles[s.pool()], fmt.Sprint("stride=", s.pool().stride),
		fmt.Sprint("partitions=", partitions), fmt.Sprint("size=", s.size), fmt.Sprint("records=", s.records()),
	}, c.javaSettings(s)...)
	if _, err := fmt.Fprintln(c.java.commands, strings.Join(append(words, more...), "\t")); err != nil {
		return nil, err
	}
	answer, err := c.java.answers.ReadString('\n')
	rest, succeeded := strings.CutPrefix(answer, "ok")
	if err != nil {
		return nil, fmt.Errorf("the Java client ended: %w", err)
	} else if !succeeded {
		return nil, fmt.Errorf("the Java client failed to %s: %s", verb, answer)
	}
	for field := range strings.FieldsSeq(rest) {
		number, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, number)
	}
	return numbers, nil
}

// javaSettings say what options does to franz-go.
func (c *cluster) javaSettings(s stream) []string {
	settings := []string{
		"bootstrap.servers=" + strings.Join(c.bootstrap(), ","), "enable.metrics.push=false",
		"send.buffer.bytes=-1", "receive.buffer.bytes=-1", "max.request.size=8388608", "max.poll.records=10000",
		"fetch.max.wait.ms=10", // Closing waits out a long poll, which is no part of reading.
		fmt.Sprint("batch.size=", s.batchBytes()), fmt.Sprint("buffer.memory=", s.bufferBytes()), fmt.Sprint("linger.ms=", s.linger().Milliseconds()),
		fmt.Sprint("enable.idempotence=", s.delivery == idempotent), "compression.type=" + s.codecName(),
	}
	if s.delivery == leaderAck {
		settings = append(settings, "acks=1")
	}
	if s.tls {
		settings = append(settings, "bootstrap.servers="+c.tls.addr, "security.protocol=SSL",
			"ssl.truststore.type=PEM", "ssl.truststore.location="+c.tls.authorityFile)
	}
	return settings
}
