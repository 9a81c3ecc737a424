//go:build interop

package interop

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/Shopify/sarama"

	"github.com/gregor/gregor/test/peers"
)

func TestInteropClientMatrix(t *testing.T) { runMatrix(t, oneOfEachFamily(t, scalaProgram(t))) }

var (
	upToGzip   = codecs[:2]
	upToSnappy = codecs[:3]
	upToLZ4    = codecs[:4]
)

// oneOfEachFamily has the oldest and the newest clients. Those that get old message formats
// read zstd too, since the broker takes it off for them.
func oneOfEachFamily(t *testing.T, scala peers.Program) []client {
	return []client{
		{name: "java-4", writes: codecs, reads: codecs, program: java(t, peers.Kafka4)},
		{name: "scala-0.8.2", writes: upToLZ4, reads: codecs, offsetsInZooKeeper: true, program: scalaStoring(scala, "zookeeper")},
		{name: "kcat", writes: codecs, reads: codecs, program: kcat{}},
		{name: "kcat-as-0.8.2", writes: upToSnappy, reads: codecs, program: kcat{as082: true}},
		{name: "kafka-python", writes: codecs, reads: codecs, program: python("current")},
		{name: "kafka-python-as-0.8.2", writes: upToLZ4, reads: codecs, program: python("0.8.2")},
		{name: "kafkajs", writes: upToGzip, reads: upToGzip, program: script(kafkaJS)},
		{name: "sarama", writes: upToLZ4, reads: upToLZ4, program: saramaAt{sarama.DefaultVersion}},
		{name: "franz-go", writes: codecs, reads: codecs, program: franz{}},
		{name: "kafka-go", writes: codecs, reads: codecs, program: segmentio{}},
	}
}

// script prepares a run of one of the programs in testdata. They all take
//
//	produce BOOTSTRAP                      and lines of codec, key and value on standard input
//	consume BOOTSTRAP GROUP COUNT TOPIC... and print lines of topic, partition, offset, key and value
type script func(t *testing.T, cluster address, args ...string) *exec.Cmd

func bootstrap(cluster address) string { return strings.Join(cluster.bootstrap, ",") }

func (s script) produce(t *testing.T, cluster address, byCodec map[string][]keyValue) {
	var input strings.Builder
	for codec, records := range byCodec {
		for _, record := range records {
			fmt.Fprintf(&input, "%s\t%s\t%s\n", codec, record.key, record.value)
		}
	}
	cmd := s(t, cluster, "produce", bootstrap(cluster))
	cmd.Stdin = strings.NewReader(input.String())
	peers.Output(t, cmd)
}

func (s script) consume(t *testing.T, cluster address, group string, topics []string, count int) []string {
	return outputLines(t, s(t, cluster, append([]string{"consume", bootstrap(cluster), group, strconv.Itoa(count)}, topics...)...))
}

func outputLines(t *testing.T, cmd *exec.Cmd) []string {
	return strings.FieldsFunc(peers.Output(t, cmd), func(r rune) bool { return r == '\n' })
}

func java(t *testing.T, release peers.Release) script {
	compiled := release.Compile(t, "testdata/JavaClient.java")
	return func(t *testing.T, _ address, args ...string) *exec.Cmd {
		return compiled.Command(t, "JavaClient", args...)
	}
}

func scalaProgram(t *testing.T) peers.Program {
	return peers.Kafka08.Compile(t, "testdata/ScalaClient.java")
}

func scalaStoring(compiled peers.Program, offsetsStorage string) script {
	return func(t *testing.T, cluster address, args ...string) *exec.Cmd {
		return compiled.Command(t, "ScalaClient", append([]string{cluster.zooKeeper, offsetsStorage}, args...)...)
	}
}

func python(apiVersion string) script {
	return func(t *testing.T, _ address, args ...string) *exec.Cmd {
		return peers.Python(t, append([]string{"-X", "utf8", "testdata/python_client.py", apiVersion}, args...)...)
	}
}

func kafkaJS(t *testing.T, _ address, args ...string) *exec.Cmd {
	return peers.Node(t, append([]string{"testdata/kafkajs_client.js"}, args...)...)
}

// kcat is librdkafka. As a 0.8.2 client it has no group membership, but still keeps offsets in Kafka.
type kcat struct{ as082 bool }

func (k kcat) command(t *testing.T, cluster address, args ...string) *exec.Cmd {
	shared := []string{"-b", bootstrap(cluster)}
	if k.as082 {
		shared = append(shared, "-X", "api.version.request=false", "-X", "broker.version.fallback=0.8.2")
	}
	return peers.Kcat(t, slices.Concat(shared, args)...)
}

func (k kcat) produce(t *testing.T, cluster address, byCodec map[string][]keyValue) {
	for codec, records := range byCodec {
		var input strings.Builder
		for _, record := range records {
			fmt.Fprintf(&input, "%s\t%s\n", record.key, record.value)
		}
		cmd := k.command(t, cluster, "-P", "-t", codec, "-z", codec, "-K", "\t")
		cmd.Stdin = strings.NewReader(input.String())
		peers.Output(t, cmd)
	}
}

func (k kcat) consume(t *testing.T, cluster address, group string, topics []string, count int) (lines []string) {
	const format = "%t\t%p\t%o\t%k\t%s\n"
	if !k.as082 {
		return outputLines(t, k.command(t, cluster, append([]string{"-f", format, "-c", strconv.Itoa(count), "-G", group}, topics...)...))
	}
	for _, topic := range topics {
		lines = append(lines, outputLines(t, k.command(t, cluster, "-f", format, "-C", "-t", topic, "-e", "-o", "stored", "-X", "group.id="+group))...)
	}
	return lines
}
