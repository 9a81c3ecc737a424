package main

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// commandOfScript gives "topics" for bin/kafka-topics.sh.
func commandOfScript(path string) string {
	name := filepath.Base(path)
	return strings.TrimPrefix(strings.TrimSuffix(strings.TrimSuffix(name, ".sh"), ".bat"), "kafka-")
}

// argumentsAs lets a link named after one of Kafka's scripts stand in for it, as in the container image.
func argumentsAs(program string, args []string) []string {
	name := commandOfScript(program)
	isScript := strings.HasPrefix(filepath.Base(program), "kafka-") || name == zooKeeperShell
	switch {
	case isScript && name == "run-class" && len(args) > 0 && classCommands[simpleName(args[0])] != "":
		return append([]string{classCommands[simpleName(args[0])]}, args[1:]...)
	case isScript && (oldScripts[name] != "" || slices.ContainsFunc(commands(), func(c *cli.Command) bool { return c.HasName(name) })):
		return append([]string{name}, args...)
	}
	return args
}

func simpleName(class string) string { return class[strings.LastIndex(class, ".")+1:] }

// classCommands has the command for each class that tutorials give to kafka-run-class.sh.
var classCommands = map[string]string{
	"ConsoleConsumer": "console-consumer", "ConsoleProducer": "console-producer",
	"ConsumerGroupCommand": "consumer-groups", "ConsumerOffsetChecker": "consumer-offset-checker",
	"ConsumerPerformance": "consumer-perf-test", "ProducerPerformance": "producer-perf-test",
	"DumpLogSegments": "dump-log", "GetOffsetShell": "get-offsets", "ReplicaVerificationTool": "replica-verification",
	"SimpleConsumerShell": "simple-consumer-shell", "TopicCommand": "topics", "ConfigCommand": "configs",
	"TransactionsCommand": "transactions",
}

const kafkasOwn = "Kafka's own script, with Gregor as its cluster"

// oldScripts says what to use for each script, or class, that has no command of the same name.
var oldScripts = map[string]string{
	"server-start":                 "`gregor broker server.properties`",
	"server-stop":                  "SIGTERM or Ctrl-C, which stops a broker cleanly",
	"zookeeper-server-start":       "`gregor keeper`, or Apache ZooKeeper",
	"zookeeper-server-stop":        "SIGTERM or Ctrl-C, which stops `gregor keeper` cleanly",
	"zookeeper-security-migration": "the broker's setting zookeeper.set.acl; see docs/security.md",
	"zkCli":                        "`gregor zookeeper-shell`",
	"create-topic":                 "`gregor topics --create`",
	"list-topic":                   "`gregor topics --describe`",
	"add-partitions":               "`gregor topics --alter --partitions`",
	"check-reassignment-status":    "`gregor reassign-partitions --verify`",
	"mirror-maker":                 "`gregor mirror`",
	"connect-mirror-maker":         "`gregor mirror`",
	"replay-log-producer":          "`gregor consume`, piped into `gregor produce`",
	"metadata-quorum":              "`gregor quorum`",
	"metadata-shell":               "`gregor zookeeper-shell`",
	"cluster":                      "`gregor zookeeper-shell HOST:PORT get /cluster/id`",
	"features":                     "`gregor broker-api-versions`",
	"storage":                      "`gregor broker`, which formats an empty directory by itself",
	"jmx":                          "the broker's Prometheus metrics; see docs/metrics.md",
	"e2e-latency":                  "`gregor producer-perf-test`",
	"verifiable-producer":          "`gregor producer-perf-test --payload-monotonic`",
	"verifiable-consumer":          "`gregor consume --property print.offset=true`",
	"delegation-tokens":            "SCRAM users; see docs/security.md",
	"streams-application-reset":    "`gregor consumer-groups --reset-offsets`, and `gregor topics --delete` for its internal topics",
	"connect-standalone":           kafkasOwn,
	"connect-distributed":          kafkasOwn,
	"run-class":                    "one of the commands that `gregor help` lists",

	"ExportZkOffsets":         "`gregor migrate export`",
	"ImportZkOffsets":         "`gregor migrate import`",
	"UpdateOffsetsInZK":       "`gregor consumer-groups --reset-offsets --zookeeper`",
	"VerifyConsumerRebalance": "`gregor consumer-groups --describe --zookeeper`",
	"MirrorMaker":             "`gregor mirror`",
	"JmxTool":                 "the broker's Prometheus metrics; see docs/metrics.md",
}

// replacementOf says what stands in for a script or a class, given with its arguments, or returns "".
func replacementOf(words []string) string {
	name := commandOfScript(words[0])
	candidates := []string{name, simpleName(name)}
	if name == "run-class" && len(words) > 1 {
		candidates = []string{simpleName(words[1]), name}
	}
	for _, candidate := range candidates {
		if command := classCommands[candidate]; command != "" {
			return "`gregor " + command + "`"
		}
		if advice := oldScripts[candidate]; advice != "" {
			return advice
		}
	}
	return ""
}
