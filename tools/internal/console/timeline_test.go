package console

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// healthy is three brokers that lead the partitions of haha in turn.
func healthy(partitions int) *picture {
	p := &picture{Controller: 1, Topics: []topic{{Name: "haha"}}}
	for id := range int32(3) {
		p.Brokers = append(p.Brokers, broker{ID: id + 1, Live: true, Session: sessionName(int64(id + 1))})
	}
	for i := range int32(partitions) {
		p.Topics[0].Partitions = append(p.Topics[0].Partitions, partition{Leader: i%3 + 1, Replicas: []int32{1, 2, 3}, ISR: []int32{1, 2, 3}})
	}
	return p
}

func loseBroker2(p *picture) {
	p.Brokers[1] = broker{ID: 2}
	for _, state := range p.partitions() {
		if state.ISR = []int32{1, 3}; state.Leader == 2 {
			state.Leader = 3
		}
	}
}

func wantTexts(t *testing.T, events []event, want ...string) {
	t.Helper()
	var got []string
	for _, e := range events {
		got = append(got, e.Text)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTimelineOfPartitions(t *testing.T) {
	unchanged := func(*picture) {}
	for name, c := range map[string]struct {
		before, after func(*picture)
		want          []string
	}{
		"records are no news": {unchanged, func(p *picture) { p.Topics[0].Partitions[0].HighWatermark = 9 }, nil},
		"a leader goes": {unchanged, loseBroker2, []string{
			"broker 2's session ended; haha-1 is now led by 3", "broker 2 left the ISR of haha-0, haha-1 and haha-2",
		}},
		"and comes back": {loseBroker2, unchanged, []string{
			"broker 2 joined the cluster; haha-1 is now led by 2", "broker 2 joined the ISR of haha-0, haha-1 and haha-2",
		}},
		"without ZooKeeper": {func(p *picture) { p.Brokers[2].Session = "" }, func(p *picture) { p.Brokers = p.Brokers[:2] }, []string{"broker 3 left the cluster"}},
		"back between two looks": {unchanged, func(p *picture) { p.Brokers[0].Session = "0xff" }, []string{
			"broker 1's session ended; broker 1 registered again",
		}},
		"a session that was not read": {unchanged, func(p *picture) { p.Brokers[0].Session = "" }, nil},
		"frozen":                      {unchanged, func(p *picture) { p.Brokers[0].Silent = true }, []string{"broker 1 does not answer, but is still registered"}},
		"thawed":                      {func(p *picture) { p.Brokers[0].Silent = true }, unchanged, []string{"broker 1 answers again"}},
		"offline": {unchanged, func(p *picture) { p.Controller, p.Topics[0].Partitions[0].Leader = -1, -1 }, []string{
			"haha-0 has no leader", "no broker is the controller",
		}},
		"a new controller": {unchanged, func(p *picture) { p.Controller = 3 }, []string{"broker 3 is now the controller"}},
		"a first leader": {func(p *picture) {
			p.Topics[0].Partitions[0] = partition{Leader: -1, HighWatermark: unknownOffset}
		}, unchanged, nil},
		"moved":   {unchanged, func(p *picture) { p.Topics[0].Partitions[2].Replicas = []int32{3, 2, 1} }, []string{"haha-2 was reassigned"}},
		"grown":   {unchanged, func(p *picture) { p.Topics = healthy(5).Topics }, []string{"haha now has 5 partitions"}},
		"another": {unchanged, func(p *picture) { p.Topics[0].Name = "hoho" }, []string{"hoho (3 partitions) was created; haha was deleted"}},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := healthy(3), healthy(3)
			c.before(before)
			c.after(after)
			wantTexts(t, tellPicture(before, after, nil), c.want...)
		})
	}
}

func TestAThousandPartitionsMakeTwoEntries(t *testing.T) {
	after := healthy(1000)
	loseBroker2(after)
	wantTexts(t, tellPicture(healthy(1000), after, map[int32]fate{2: fateExpired}),
		"broker 2's session expired; haha-1, haha-4 and 331 more are now led by 3",
		"broker 2 left the ISR of haha-0, haha-1 and 998 more")
}

func TestAnActionExplainsOneDepartureOnly(t *testing.T) {
	b, gone := newBoard(testenv.Logger(t), time.Now), healthy(0)
	loseBroker2(gone)
	b.foretell(2, fateStopped)
	for _, p := range []*picture{healthy(0), healthy(0), gone, healthy(0), gone} {
		b.setPicture(p)
	}
	wantTexts(t, b.view().Timeline, "the console found 3 brokers and 1 topic", "broker 2 shut down", "broker 2 joined the cluster", "broker 2's session ended")
}

func TestTimelineOfTheQuorum(t *testing.T) {
	first, none, second := &keeper.Status{Leader: 1, Term: 2}, &keeper.Status{Leader: -1}, &keeper.Status{Leader: 3, Term: 4}
	wantTexts(t, slices.Concat(tellQuorum(nil, first), tellQuorum(first, first), tellQuorum(first, none), tellQuorum(none, second)),
		"the quorum has no leader", "voter 3 now leads the quorum, in term 4")
}

func TestTimelineOfGroups(t *testing.T) {
	const second = "c2-bd075354-8e2e-e455-a0d7-ac2efd8e74e9"
	member := func(id string, partitions ...int32) groups.Member {
		m := groups.Member{ID: id}
		for _, partition := range partitions {
			m.Partitions = append(m.Partitions, groups.Claim{TopicPartition: kafka.TopicPartition{Topic: "haha", Partition: partition}})
		}
		return m
	}
	of := func(members ...groups.Member) []group {
		return []group{joinGroup("g", []storedGroup{{Group: groups.Group{Members: members}}}, logEnds{}, &picture{})}
	}
	alone, waiting, shared := of(member("c1", 0, 1)), of(member("c1"), member(second)), of(member("c1", 0), member(second, 1))
	wantTexts(t, tellGroups(alone, alone))
	wantTexts(t, tellGroups(nil, alone), "c1 joined group g; haha-0 and haha-1 have new owners")
	wantTexts(t, tellGroups(alone, waiting), "c2-bd075354… joined group g")
	wantTexts(t, tellGroups(waiting, shared), "haha-0 and haha-1 have new owners in group g")
	wantTexts(t, tellGroups(shared, alone), "c2-bd075354… left group g; haha-1 has a new owner")
}

func TestHistoryIsBounded(t *testing.T) {
	b := newBoard(testenv.Logger(t), time.Now)
	for range 2 * maxEvents {
		b.note(event{Text: strings.Repeat("é", maxShownBytes)})
		b.setGroups([]group{joinGroup("g", nil, logEnds{}, &picture{})})
	}
	detail, err := b.group("g")
	testenv.Must(t, err)
	timeline := b.view().Timeline
	if len(timeline) != maxEvents || len(detail.History) != maxLagSamples {
		t.Errorf("%d events and %d samples", len(timeline), len(detail.History))
	}
	wantTexts(t, timeline[:1], strings.Repeat("é", maxShownBytes/2)+"… (4096 bytes in all)")
	if b.setGroups([]group{}); len(b.lags) > 0 {
		t.Error("the history of a deleted group was kept")
	}
}
