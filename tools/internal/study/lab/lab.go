// Package lab holds experiments that show, on a real throwaway cluster, why Kafka behaves as it does.
//
// A lab is a script, and reads like a test: the helpers of an experiment end it at the first
// failure, as testing's FailNow does. Three rules keep it honest. A command that it prints, it has
// run. What it concludes, it has checked against what it saw. And it never races: it cuts a link or
// kills a process so that only one thing can happen next, and then waits for that.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// Lab is one experiment.
type Lab struct {
	Name     string `json:"name"`
	Question string `json:"question"`
	script   func(*experiment)
}

// All lists the labs in the order of the course.
func All() []Lab {
	return []Lab{
		{"write-path", "What happens between sending a record and its acknowledgement?", writePath},
		{"segments", "How is a partition cut into files, and what do their names mean?", segments},
		{"read-path", "How does a broker get from an offset to the bytes?", readPath},
		{"retention", "When are records deleted?", retention},
		{"keys", "Which partition does a record go to, and what stays in order?", keys},
		{"keyless", "Where did Kafka 0.8's producer send records without a key?", keyless},
		{"batching", "What does batching buy, and at what price?", batching},
		{"long-poll", "Why does an idle consumer not spin?", longPoll},
		{"groups", "How do consumers share a topic?", groups},
		{"position", "Does a consumer that does not commit get the same records again?", position},
		{"auto-commit", "When does a consumer commit by itself, and what does the interval decide?", autoCommit},
		{"offset-reset", "Where does a consumer without a usable offset start?", offsetReset},
		{"delivery", "What does a consumer's crash lose or repeat?", delivery},
		{"assignors", "Who gets which partition, and how many move when a member leaves?", assignors},
		{"rebalance", "Why did groups move from ZooKeeper to a coordinator?", rebalance},
		{"rebalance-failure", "What did Kafka 0.8's consumer do when it could not claim its share?", rebalanceFailure},
		{"offset-stores", "Why did offsets move from ZooKeeper to a topic, and where is that topic?", offsetStores},
		{"compaction", "Why does __consumer_offsets not grow for ever?", compaction},
		{"migration", "How does a group keep its place when its offsets change stores?", migration},
		{"mirror", "Why can offsets not be copied to another cluster?", mirror},
		{"acks", "What do acks=0, 1 and all lose when the leader dies?", acks},
		{"isr", "Does acks=all wait for all replicas?", isr},
		{"isr-flapping", "Why did healthy followers keep leaving Kafka 0.8's ISR?", isrFlapping},
		{"idempotence", "What keeps a retry from writing a record twice?", idempotence},
		{"unclean-election", "Should a replica that is behind take over from a dead leader?", uncleanElection},
		{"truncation", "How could Kafka 0.8 lose a record that every replica had?", truncation},
		{"controller", "Who elects the leaders, and what if that broker dies?", controllerFailover},
		{"partitions", "What does a partition cost?", partitionCosts},
		{"partition-memory", "What does a partition cost a producer, and ZooKeeper?", partitionMemory},
		{"add-broker", "What does a new broker take over from busy ones?", addBroker},
		{"quorum", "Can a cluster do without ZooKeeper?", raftQuorum},
	}
}

// Options say how to run a lab. Only Out is required.
type Options struct {
	Out io.Writer
	// Binary is the gregor binary; by default, the running one.
	Binary string
	// MySQL is a data source name. Without it the delivery lab keeps its ledger in a file.
	MySQL string
	// Trace lists, after each step, who asked whom for what.
	Trace bool
	// BetweenSteps runs before each step but the first.
	BetweenSteps func(context.Context) error
	// AtEnd runs when the script has ended, well or badly, if its cluster is up.
	AtEnd func(ctx context.Context, failure error)
}

// Run does the experiment, and fails unless its conclusion holds. It leaves nothing behind.
func (l Lab) Run(ctx context.Context, options Options) error {
	x := &experiment{Page: narrate.Page{Out: options.Out}, options: options, lifetime: ctx}
	x.Heading(l.Name + ": " + l.Question)
	x.perform(l.script)
	if x.failure == nil && !x.concluded {
		x.failure = errors.New("it came to no conclusion")
	}
	if options.AtEnd != nil && x.cluster != nil && ctx.Err() == nil {
		options.AtEnd(ctx, x.failure)
	}
	if err := errors.Join(x.failure, x.clearAway()); err != nil {
		return fmt.Errorf("lab %s: %w", l.Name, err)
	}
	return nil
}
