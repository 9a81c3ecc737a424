//go:build interop && full

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/study/lab"
)

func TestFullAllLabsWithTheTrace(t *testing.T) {
	output, err := labProcess(t, "--all", "--trace").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	testenv.WantPhrases(t, string(output), fmt.Sprintf("%[1]d of %[1]d labs passed", len(lab.All())))
	for i, section := range strings.Split(string(output), "\n"+strings.Repeat("-", 80))[:len(lab.All())] {
		if !strings.Contains(section, " → ") {
			t.Errorf("%s listed no exchange", lab.All()[i].Name)
		}
	}
}

// The keyless lab gives Gregor's producer a rule, and says that it is Kafka 0.8's.
func TestFullScalaProducerKeepsAPartitionUntilItRefreshes(t *testing.T) {
	c := startTraced(t, "--brokers", "1")
	c.do("topics --create --topic haha --partitions 4")
	program := peers.Kafka08.Compile(t, "testdata/KeylessProducer.java")
	peers.Output(t, program.Command(t, "KeylessProducer", c.brokers, "patient"))
	peers.Output(t, program.Command(t, "KeylessProducer", c.brokers, "restless", "20"))
	_, all := c.finish()
	sends, moves, refreshed, last := map[string]int{}, map[string]int{}, map[string]bool{}, map[string]string{}
	for _, e := range all {
		switch client := e.Client; e.Name {
		case "Metadata":
			refreshed[client] = true
		case "Produce":
			if sends[client] > 0 && e.Summary != last[client] {
				moves[client]++
				testenv.WantEqual(t, "a refresh before the move", refreshed[client], true)
			}
			sends[client], last[client], refreshed[client] = sends[client]+1, e.Summary, false
		}
	}
	testenv.WantEqual(t, "sends", sends, map[string]int{"patient": 100, "restless": 100})
	if moves["patient"] != 0 || moves["restless"] == 0 {
		t.Errorf("moves: %v; want them only with a short refresh interval", moves)
	}
}
