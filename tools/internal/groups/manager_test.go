package groups

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/kafka"
)

// memoryStore guards nothing itself, so that every refusal is the Manager's.
type memoryStore map[string]Group

func (memoryStore) Name() StoreName { return InKafka }

func (s memoryStore) List(context.Context) (summaries []Summary, _ error) {
	for name := range s {
		summaries = append(summaries, Summary{Name: name})
	}
	return summaries, nil
}

func (s memoryStore) Describe(_ context.Context, name string) (Group, error) {
	group, found := s[name]
	if !found {
		return notFound(name, InKafka)
	}
	group.Name = name
	return group, nil
}

func (memoryStore) CheckInactive(context.Context, string) error { return nil }

func (s memoryStore) Commit(_ context.Context, name string, offsets Offsets) error {
	maps.Copy(s[name].Offsets, offsets)
	return nil
}

func (s memoryStore) DeleteOffsets(_ context.Context, name string, partitions []kafka.TopicPartition) error {
	maps.DeleteFunc(s[name].Offsets, func(tp kafka.TopicPartition, _ int64) bool { return slices.Contains(partitions, tp) })
	return nil
}

func (s memoryStore) Delete(_ context.Context, name string) error {
	delete(s, name)
	return nil
}

var unread0 = kafka.TopicPartition{Topic: "unread"}

// managed has an idle group, one with a member that reads haha, and one whose members are in ZooKeeper.
func managed() (Manager, memoryStore) {
	store := memoryStore{
		"idle": {Offsets: Offsets{haha0: 40}}, "old": {Offsets: Offsets{haha0: 40}},
		"live": {Offsets: Offsets{haha0: 40, unread0: 20}, Members: []Member{{ID: "m", Partitions: []Claim{{TopicPartition: haha0}}}}},
	}
	checkOld := func(_ context.Context, group string) error {
		if group == "old" {
			return ActiveError("it has old members")
		}
		return nil
	}
	return Manager{Stores: []Store{store}, Logs: tenToHundred{}, CheckOldMembers: checkOld, Remark: func(string) {}}, store
}

func (s memoryStore) want(t *testing.T, idle, live, old int64) {
	t.Helper()
	if got := []int64{s["idle"].Offsets[haha0], s["live"].Offsets[haha0], s["old"].Offsets[haha0]}; !slices.Equal(got, []int64{idle, live, old}) {
		t.Errorf("idle, live and old are at %v; want %d, %d and %d", got, idle, live, old)
	}
}

func TestAResetMovesOnlyStoppedGroupsAndOnlyWhenExecuted(t *testing.T) {
	m, store := managed()
	request := ResetRequest{Groups: Choice{All: true}, Target: ToLatest()}
	for _, want := range []int64{40, 100} {
		moves, err := m.Reset(t.Context(), request)
		if len(moves) != 1 || moves[0].To != 100 || !errors.Is(err, ErrActive) {
			t.Errorf("got %+v, %v", moves, err)
		}
		store.want(t, want, 40, 40)
		request.Execute = true
	}
}

func TestAFileWithOneBadLineResetsNothing(t *testing.T) {
	m, store := managed()
	store["zed"] = Group{Offsets: Offsets{}}
	rows := []Row{{Group: "idle", TopicPartition: haha0, Offset: 50}, {Group: "zed", TopicPartition: kafka.TopicPartition{Topic: "haha", Partition: 7}, Line: 2}}
	_, err := m.Reset(t.Context(), ResetRequest{Groups: Choice{All: true}, File: "f.csv", Rows: rows, Execute: true})
	if err == nil || !strings.Contains(err.Error(), "nothing was changed: f.csv: line 2") {
		t.Errorf("got %v", err)
	}
	store.want(t, 40, 40, 40)
}

func TestOffsetsAreDeletedAllOrNone(t *testing.T) {
	m, store := managed()
	live := Choice{Names: []string{"live"}}
	if _, err := m.DeleteOffsets(t.Context(), live, []Selection{{Topic: "unread"}, {Topic: "haha"}}); !errors.Is(err, ErrActive) || len(store["live"].Offsets) != 2 {
		t.Errorf("got %v, and %v is left", err, store["live"].Offsets)
	}
	if done, err := m.DeleteOffsets(t.Context(), live, []Selection{{Topic: "unread"}}); err != nil || done[0].Offsets != 1 || len(store["live"].Offsets) != 1 {
		t.Errorf("got %v, %v, and %v is left", done, err, store["live"].Offsets)
	}
	if _, err := m.DeleteOffsets(t.Context(), live, []Selection{{Topic: "haha", Partitions: []int32{1, 2}}}); err == nil || !strings.Contains(err.Error(), "no offsets in haha:1,2") {
		t.Errorf("got %v", err)
	}
}

func TestAGroupWithMembersInZooKeeperIsNotDeletedFromKafka(t *testing.T) {
	m, store := managed()
	if done, err := m.Delete(t.Context(), Choice{Names: []string{"old", "idle"}}); !errors.Is(err, ErrActive) || len(done) != 1 {
		t.Errorf("got %v, %v", done, err)
	}
	store.want(t, 0, 40, 40)
}
