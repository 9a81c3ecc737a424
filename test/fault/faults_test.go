//go:build interop

package fault

import (
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
)

// fault breaks something and mends it again.
type fault struct {
	name string
	// weight is how many times it comes up in a round of all the faults.
	weight int
	// onZooKeeper faults need a ZooKeeper apart from the brokers.
	onZooKeeper bool
	inject      func(*trial)
}

var faults = []fault{
	{name: "kill -9", weight: 4, inject: (*trial).kill},
	{name: "kill -9 of a leader cut off from its followers", weight: 3, inject: (*trial).isolateAndKill},
	{name: "kill -9 of two or three brokers", weight: 2, inject: (*trial).killSeveral},
	{name: "SIGSTOP past the session timeout", weight: 4, inject: (*trial).pause},
	{name: "link between brokers cut or stalled", weight: 4, inject: (*trial).breakReplication},
	{name: "link to ZooKeeper cut or stalled", weight: 3, onZooKeeper: true, inject: (*trial).breakZooKeeperLink},
	{name: "ZooKeeper restarted", weight: 1, onZooKeeper: true, inject: (*trial).restartZooKeeper},
	{name: "disk wiped", weight: 2, inject: (*trial).wipe},
	{name: "rolling restart", weight: 2, inject: (*trial).rollingRestart},
	{name: "consumer closed in the middle of a poll's records", weight: 2, inject: (*trial).failConsumer},
	{name: "all brokers started on empty directories", weight: 1, inject: (*trial).unmountAll},
	{name: "ZooKeeper restored from a backup", weight: 1, onZooKeeper: true, inject: (*trial).restoreZooKeeper},
	{name: "bit flipped in a segment", weight: 3, inject: (*trial).flipBit},
	{name: "disk full", weight: 2, onZooKeeper: true, inject: (*trial).fillDisk},
	{name: "replica moved away and back", weight: 2, inject: (*trial).reassign},
	{name: "topic deleted and made again while a broker is down", weight: 1, inject: (*trial).recreateTopic},
}

// schedule gives one fault of each kind, and then shuffled rounds by weight.
func schedule(random *rand.Rand, kinds []fault, count int, hasZooKeeper bool) []fault {
	kinds = slices.DeleteFunc(slices.Clone(kinds), func(f fault) bool { return f.onZooKeeper && !hasZooKeeper })
	var planned []fault
	for round := slices.Clone(kinds); len(planned) < count; {
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		planned, round = append(planned, round...), nil
		for _, f := range kinds {
			round = append(round, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	return planned[:count]
}

// trial is a rig under load. The seed fixes the faults and their lengths, though not the timing
// of the processes.
type trial struct {
	*rig
	load *load
	// pipelines is nil without transactions.
	pipelines *pipelines
	random    *rand.Rand
}

// victim is the controller, a leader or any broker, with equal chance.
func (t *trial) victim() *localcluster.Broker {
	which, pick := t.random.IntN(3), t.random.Int32N(brokers*partitions)
	switch which {
	case 0:
		return t.Broker(t.controller())
	case 1:
		return t.Broker(t.state(pick % partitions).Leader)
	}
	return t.Broker(1 + pick%brokers)
}

// victimTopic is one whose replicas hold the same bytes.
func (t *trial) victimTopic() string {
	if t.transactions && t.random.IntN(3) > 0 {
		return resultsTopic
	}
	return topic
}

// linger lets a fault last for a random time. Nothing depends on what happens meanwhile.
func (t *trial) linger(atMost time.Duration) {
	<-time.After(time.Duration(t.random.Int64N(int64(atMost))))
}

// kill restarts the broker inside its session timeout as often as after it.
func (t *trial) kill() {
	victim := t.victim()
	testenv.Must(t.t, victim.Kill())
	t.linger(2 * t.sessionTimeout)
	t.start(victim)
}

// isolateAndKill leaves records on a dead leader that no follower has.
func (t *trial) isolateAndKill() {
	partition := t.random.Int32N(partitions)
	victim := t.Broker(t.state(partition).Leader)
	link := t.links[victim.ID].fromBrokers
	link.Cut()
	t.linger(t.maxLag)
	if t.acksOne {
		t.load.awaitAcknowledgements(partition)
	}
	testenv.Must(t.t, victim.Kill())
	link.Heal()
	t.start(victim)
}

func (t *trial) killSeveral() {
	victims := t.Brokers()
	t.random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	victims = victims[:2+t.random.IntN(2)]
	for _, victim := range victims {
		testenv.Must(t.t, victim.Kill())
		t.linger(t.sessionTimeout / 2)
	}
	t.start(victims...)
}

func (t *trial) pause() {
	victim := t.victim()
	testenv.Must(t.t, victim.Pause())
	t.awaitUnregistered(victim.ID)
	t.linger(t.sessionTimeout / 2)
	testenv.Must(t.t, victim.Resume())
}

func (t *trial) breakLink(link *testenv.Proxy) {
	if t.random.IntN(2) == 0 {
		link.Cut()
	} else {
		link.Stall()
	}
}

// breakReplication keeps followers and the controller from one broker, or from two.
func (t *trial) breakReplication() {
	broken := []*testenv.Proxy{t.links[t.victim().ID].fromBrokers, t.links[t.victim().ID].fromBrokers}
	for _, link := range broken {
		t.breakLink(link)
	}
	t.linger(t.maxLag + t.sessionTimeout)
	for _, link := range broken {
		link.Heal()
	}
}

// breakZooKeeperLink leaves a broker serving clients while others take over its partitions.
func (t *trial) breakZooKeeperLink() {
	victim := t.victim()
	link := t.links[victim.ID].toZooKeeper
	t.breakLink(link)
	if t.random.IntN(4) > 0 {
		t.awaitUnregistered(victim.ID)
	}
	t.linger(t.sessionTimeout / 2)
	link.Heal()
}

// restartZooKeeper also kills a broker, half of the time, while nobody can take over from it.
func (t *trial) restartZooKeeper() {
	victims := []*localcluster.Broker{t.victim()}[:t.random.IntN(2)]
	testenv.Must(t.t, t.zooKeeper.Kill())
	for _, victim := range victims {
		testenv.Must(t.t, victim.Kill())
	}
	testenv.Must(t.t, t.zooKeeper.Start())
	t.start(victims...)
}

func (t *trial) wipe() {
	victim := t.victim()
	testenv.Must(t.t, victim.Kill())
	testenv.Must(t.t, os.RemoveAll(victim.LogDir))
	testenv.Must(t.t, os.RemoveAll(victim.MetadataDir())) // Only a voter has one.
	t.start(victim)
}

func (t *trial) rollingRestart() {
	for _, broker := range t.Brokers() {
		t.awaitFullISRs()
		testenv.Must(t.t, broker.Stop())
		t.start(broker)
	}
}

// failConsumer has a member give up on the records in its hands, as on an error of the application.
func (t *trial) failConsumer() {
	select {
	case t.load.failures[[]string{gregorGroup, zooKeeperGroup}[t.random.IntN(2)]] <- struct{}{}:
	case <-time.After(testenv.Patience):
		t.t.Fatal("no member of the group is getting records")
	}
}
