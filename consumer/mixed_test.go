//go:build interop

package consumer_test

import (
	"bufio"
	"errors"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

// foreigner is one of the programs in testdata. What it reads goes into a crowd's books.
type foreigner struct {
	leave func()

	mu      sync.Mutex
	holds   map[string]bool
	revoked int
}

func (g *crowd) admit(cmd *exec.Cmd) *foreigner {
	g.t.Helper()
	var complaints testenv.Buffer
	cmd.Stderr = &complaints
	input, err := cmd.StdinPipe()
	testenv.Must(g.t, err)
	output, err := cmd.StdoutPipe()
	testenv.Must(g.t, err)
	testenv.Must(g.t, cmd.Start())

	f := &foreigner{holds: map[string]bool{}}
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			f.hear(g, lines.Text())
		}
	})
	f.leave = sync.OnceFunc(func() {
		err := input.Close()
		reading.Wait()
		if err = errors.Join(err, cmd.Wait()); err != nil || g.t.Failed() {
			g.t.Errorf("the Java program ended with %v:\n%s", err, complaints.String())
		}
	})
	g.t.Cleanup(f.leave)
	return f
}

func (f *foreigner) hear(g *crowd, line string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch event, subject, _ := strings.Cut(line, " "); event {
	case "read":
		g.count(subject)
	case "assigned":
		f.holds[subject] = true
	case "revoked":
		delete(f.holds, subject)
		f.revoked++
	}
}

func (f *foreigner) awaitShare(t *testing.T, size int) (share []string, revoked int) {
	t.Helper()
	testenv.Eventually(t, "the Java member's share", func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		share, revoked = slices.Sorted(maps.Keys(f.holds)), f.revoked
		return differs(len(share), size)
	})
	return share, revoked
}

func TestInteropGroupWithScalaConsumers(t *testing.T) {
	s, _ := startGregor(t, 1)
	program := peers.Kafka08.Compile(t, "testdata/ScalaMember.java")
	for _, strategy := range []consumer.Strategy{consumer.Range, consumer.RoundRobin} {
		t.Run(string(strategy), func(t *testing.T) {
			t.Parallel()
			withScala(t, s, program, strategy)
		})
	}
}

// withScala needs every partition to be claimed, which happens only if all members work out the same plan.
func withScala(t *testing.T, s site, program peers.Program, strategy consumer.Strategy) {
	group, topics, g := unique("g"), s.newTopic(t, 12), newCrowd(t)
	partitions, subscription := partitionsOf(topics, 12), consumer.Subscription{Topics: []string{topics}}
	if strategy == consumer.RoundRobin {
		second := s.newTopic(t, 12)
		topics, partitions = topics+"|"+second, append(partitions, partitionsOf(second, 12)...)
		subscription = consumer.Subscription{Whitelist: topics}
	}
	ours := func(id string) *consumer.Consumer {
		config := s.named(t, group, id)
		config.Strategy = strategy
		return g.joinFor(config, subscription)
	}
	var end int64
	settle := func(threads ...string) {
		t.Helper()
		want := map[string]int{}
		for _, thread := range threads {
			want[group+"_"+thread] = len(partitions) / len(threads)
		}
		testenv.Eventually(t, "equal shares", func() error {
			owners, err := s.zk.Owners(t.Context(), group)
			got := map[string]int{}
			for _, thread := range owners {
				got[thread]++
			}
			return errors.Join(err, differs(got, want))
		})
		s.fill(t, end, end+10, partitions...)
		end += 10
		g.awaitEachOnce(end, partitions...)
		// Kafka 0.8 reads the offsets before it claims the partitions, so it may miss a commit that comes with their release.
		for member := range g.members {
			testenv.Must(t, member.CommitSync(t.Context(), nil))
		}
	}

	first := ours("a")
	settle("a-0")
	scala := g.admit(program.Command(t, "ScalaMember", s.zooKeeper, group, "m", string(strategy), topics))
	settle("a-0", "m-0", "m-1")
	ours("z")
	settle("a-0", "m-0", "m-1", "z-0")
	g.leave(first)
	settle("m-0", "m-1", "z-0")
	scala.leave()
	settle("z-0")
}

var javaAssignors = map[consumer.Strategy]string{
	consumer.Range: "RangeAssignor", consumer.RoundRobin: "RoundRobinAssignor",
	consumer.Sticky: "StickyAssignor", consumer.CooperativeSticky: "CooperativeStickyAssignor",
}

func TestInteropGroupWithJavaConsumers(t *testing.T) {
	s, _ := startGregor(t, 1)
	withJava(t, s, peers.Kafka4)
}

func withJava(t *testing.T, s site, release peers.Release) {
	program := release.Compile(t, "testdata/JavaMember.java")
	for strategy := range javaAssignors {
		t.Run(string(strategy), func(t *testing.T) {
			t.Parallel()
			leadAndFollowJava(t, s.through(consumer.CoordinatorMembership), program, strategy)
		})
	}
}

func leadAndFollowJava(t *testing.T, s site, program peers.Program, strategy consumer.Strategy) {
	topic, g, config := s.newTopic(t, 6), newCrowd(t), s.config(t, unique("g"))
	config.Strategy = strategy
	partitions := partitionsOf(topic, 6)
	var end int64
	settle := func(ours ...int) {
		t.Helper()
		s.fill(t, end, end+10, partitions...)
		end += 10
		g.awaitShares(ours...)
		g.awaitEachOnce(end, partitions...)
	}

	// Ours leads, since it came first.
	first := g.join(config, topic)
	settle(6)
	java := g.admit(program.Command(t, "JavaMember", strings.Join(s.bootstrap, ","), config.Group, javaAssignors[strategy], topic))
	settle(3)
	before, _ := java.awaitShare(t, 3)
	second := g.join(config, topic)
	settle(2, 2)
	after, revoked := java.awaitShare(t, 2)
	wantSticky(t, strategy, before, after)
	if strategy == consumer.CooperativeSticky {
		wantEqual(t, "partitions that Java gave up", revoked, 1)
		wantEqual(t, "partitions that ours gave up", len(g.timesTaken()), 3+1)
	}

	// Left alone, Java leads.
	g.leave(first)
	g.leave(second)
	java.awaitShare(t, 6)
	third := g.join(config, topic)
	settle(3)
	held, taken := third.Assignment(), g.timesTaken()
	g.join(config, topic)
	settle(2, 2)
	wantSticky(t, strategy, held, third.Assignment())
	for _, tp := range third.Assignment() {
		if strategy == consumer.CooperativeSticky && g.timesTaken()[tp] != taken[tp] {
			t.Errorf("%s stayed with its member, yet was revoked", tp)
		}
	}
	java.leave()
	settle(3, 3)
}

func wantSticky[T comparable](t *testing.T, strategy consumer.Strategy, before, after []T) {
	t.Helper()
	gained := slices.ContainsFunc(after, func(partition T) bool { return !slices.Contains(before, partition) })
	if gained && (strategy == consumer.Sticky || strategy == consumer.CooperativeSticky) {
		t.Errorf("a member that had only to shed went from %v to %v", before, after)
	}
}
