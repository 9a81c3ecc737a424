package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

const (
	leaveOut       = "leave it out"
	sizedBySystem  = "leave it out, as the system sizes socket buffers"
	inPrometheus   = "read the brokers' Prometheus metrics (docs/metrics.md)"
	sentAsBytes    = "leave it out, as lines are sent as they are"
	oneThread      = "leave it out, and run the command several times at once for more load"
	readsOnce      = "leave it out, as it compares all that is committed, once"
	onlyForSending = "leave it out, as it changes nothing for a reader"
)

// oldFlags says what to do in place of each flag that Kafka's script has, or had, and the command lacks.
var oldFlags = map[string]map[string]string{
	"console-consumer": {
		"delete-consumer-offsets": "run `gregor consumer-groups --delete --group NAME` first",
		"formatter-config":        "use --property",
		"enable-systest-events":   leaveOut,
		"csv-reporter-enabled":    inPrometheus, "metrics-dir": inPrometheus,
	},
	"console-producer": {
		"queue-size":                 "use --max-memory-bytes",
		"queue-enqueuetimeout-ms":    "use --max-block-ms",
		"metadata-fetch-timeout-ms":  "use --max-block-ms",
		"max-partition-memory-bytes": "use --batch-size",
		"line-reader":                "use --property parse.key=true and its like",
		"reader-config":              "use --property",
		"old-producer":               "use --zookeeper to find leaders as before Kafka 0.9",
		"socket-buffer-size":         sizedBySystem,
		"key-serializer":             sentAsBytes, "value-serializer": sentAsBytes,
	},
	"producer-perf-test": {
		"batch-size":          "use --producer-props batch.size=BYTES",
		"sync":                "use --producer-props linger.ms=0 max.in.flight.requests.per.connection=1",
		"message-send-gap-ms": "use --throughput",
		"vary-message-size":   "use --payload-file",
		"initial-message-id":  "use --payload-monotonic",
		"show-detailed-stats": "use --reporting-interval",
		"print-metrics":       "the last line has throughput and latency; for more, " + inPrometheus,
		"threads":             oneThread,
		"date-format":         leaveOut, "hide-header": leaveOut, "warmup-records": leaveOut,
		"csv-reporter-enabled": inPrometheus, "metrics-dir": inPrometheus,
	},
	"consumer-perf-test": {
		"print-metrics":      "use --show-detailed-stats, or " + inPrometheus,
		"include":            "use --topic",
		"socket-buffer-size": sizedBySystem,
		"date-format":        leaveOut,
		"message-size":       onlyForSending, "batch-size": onlyForSending, "compression-codec": onlyForSending,
	},
	"consumer-offset-checker":    {"zkconnect": "use --zookeeper"},
	"leader-election":            {"admin.config": "use --command-config"},
	"preferred-replica-election": {"admin.config": "use --command-config"},
	zooKeeperShell:               {"zk-tls-config-file": "leave it out, as traffic with ZooKeeper is not encrypted"},
	"replica-verification":       {"fetch-size": leaveOut, "max-wait-ms": leaveOut, "time": readsOnce, "report-interval-ms": readsOnce},
	"topics":                     {"topic-id": "use --topic"},
	"acls":                       {"authorizer-properties": "use --zookeeper", "authorizer": leaveOut},
	"configs": {
		"broker-defaults": "use --entity-type brokers --entity-default",
		"add-config-file": "use --add-config",
	},
	"reassign-partitions": {"replica-alter-log-dirs-throttle": "use --throttle", "timeout": leaveOut},
	"dump-log": {
		"max-message-size": leaveOut, "key-decoder-class": "use --print-data-log", "value-decoder-class": "use --print-data-log",
	},
}

// refuseOldFlags names all of them at once, since a line from a tutorial often has several.
func refuseOldFlags(command *cli.Command, words []string) error {
	var refusals []string
	for _, word := range words {
		typed, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
		if advice := oldFlags[command.Name][typed]; advice != "" && strings.HasPrefix(word, "-") {
			refusals = append(refusals, fmt.Sprintf("--%s is not offered: %s", typed, advice))
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	return errors.New(strings.Join(refusals, "; "))
}

// skipOnErrorFlag asks for what is so anyway: a value that cannot be decoded is printed in hexadecimal.
func skipOnErrorFlag() cli.Flag { return &cli.BoolFlag{Name: "skip-message-on-error", Hidden: true} }

// newProducerFlag chose between Kafka 0.8.2's two producers.
func newProducerFlag() cli.Flag { return &cli.BoolFlag{Name: "new-producer", Hidden: true} }
