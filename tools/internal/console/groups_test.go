package console

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/migrate"
)

var haha1 = kafka.TopicPartition{Topic: "haha", Partition: 1}

// fixedLogs has haha-0 and haha-1 end at 100, and haha-2 empty.
type fixedLogs struct{}

func (fixedLogs) Partitions(context.Context, string) ([]route.Partition, error) {
	return make([]route.Partition, 3), nil
}

func (fixedLogs) ListOffsets(context.Context, []kafka.TopicPartition, int64) (groups.Offsets, error) {
	return groups.Offsets{haha0: 100, haha1: 100, {Topic: "haha", Partition: 2}: 0}, nil
}

// holding is group g, with commits in the first partitions of haha.
func holding(store groups.StoreName, metadata string, committed ...int64) storedGroup {
	results := offsets.Results{}
	for i, offset := range committed {
		results[kafka.TopicPartition{Topic: "haha", Partition: int32(i)}] = offsets.Result{State: offsets.Committed, Offset: offset, Metadata: metadata}
	}
	return storedGroup{Group: groups.Group{Summary: groups.Summary{Name: "g", Store: store}, Offsets: results.Offsets(), Results: results}}
}

// look joins stores while the picture has yet to show haha.
func look(t *testing.T, stores ...storedGroup) []group {
	logs, err := readLogEnds(t.Context(), fixedLogs{}, stores)
	testenv.Must(t, err)
	return joinGroups(stores, logs, &picture{})
}

func TestLagIsKnownOnlyIfItIsInEveryPartition(t *testing.T) {
	const zooKeeper, inKafka = groups.InZooKeeper, groups.InKafka
	malformed, stale, owner := holding(zooKeeper, "", 95), holding(zooKeeper, "", 95, 95), holding(zooKeeper, "")
	malformed.Results[haha1] = offsets.Result{State: offsets.Malformed, Err: errors.New("no number")}
	stale.failure = errors.New("no answer")
	owner.Members = []groups.Member{{ID: "c1", Partitions: []groups.Claim{{TopicPartition: haha1}}}}
	for name, c := range map[string]struct {
		stores []storedGroup
		want   totalLag
		why    string
	}{
		"all but an empty one":        {[]storedGroup{holding(zooKeeper, "", 95, 100)}, totalLag{5, false}, ""},
		"no commit":                   {[]storedGroup{holding(zooKeeper, "", 95)}, totalLag{5, true}, "no commit"},
		"past the end":                {[]storedGroup{holding(inKafka, "", 100, 101)}, totalLag{0, true}, "past the end"},
		"no such partition":           {[]storedGroup{holding(inKafka, "", 100, 100, 0, 7)}, totalLag{0, true}, ""},
		"malformed":                   {[]storedGroup{malformed}, totalLag{5, true}, "unreadable"},
		"not read this time":          {[]storedGroup{stale}, totalLag{0, true}, "out of date"},
		"a member that never commits": {[]storedGroup{owner}, totalLag{0, true}, "no commit"},
		"offsets.storage=kafka":       {[]storedGroup{holding(inKafka, "", 99, 99), owner}, totalLag{2, false}, ""},
	} {
		g, store := look(t, c.stores...)[0], c.stores[0].Store
		testenv.WantEqual(t, name, g.Lag, map[groups.StoreName]totalLag{store: c.want})
		testenv.WantEqual(t, name, g.Positions[1].Standings[store].Why, c.why)
	}
}

func TestTimelineOfAMigration(t *testing.T) {
	old, copied, committed := holding(groups.InZooKeeper, "", 5, 5), holding(groups.InKafka, "CopiedByGregorV1", 5, 5), holding(groups.InKafka, "", 9, 9)
	unreadAfter := func(earlier storeView) storedGroup {
		fail := func(context.Context, string) (groups.Group, error) { return groups.Group{}, errors.New("no answer") }
		return earlier.refresh(t.Context(), groups.InKafka, []string{"g"}, fail)["g"]
	}
	wantTexts(t, tellGroups(nil, look(t, old)))
	wantTexts(t, tellGroups(look(t, old), look(t, old, copied)), "gregor migrate copied group g's offsets in haha-0 and haha-1 to Kafka")
	wantTexts(t, tellGroups(look(t, old, copied), look(t, old, copied)))
	wantTexts(t, tellGroups(look(t, old, unreadAfter(nil)), look(t, old, copied)))
	wantTexts(t, tellGroups(look(t, old, unreadAfter(storeView{})), look(t, old, copied)), "gregor migrate copied group g's offsets in haha-0 and haha-1 to Kafka")
	wantTexts(t, tellGroups(look(t, old, copied), look(t, old)), "group g's offsets in haha-0 and haha-1 are gone from Kafka")
	wantTexts(t, tellGroups(look(t, old, copied), look(t, old, committed)), "group g has committed over its copied offsets in haha-0 and haha-1")
	wantTexts(t, tellGroups(look(t, old), look(t, old, committed)), "group g now has offsets in Kafka too")
	wantTexts(t, tellGroups(look(t, old), nil), "group g's offsets in haha-0 and haha-1 are gone from ZooKeeper")
}

func TestANewGroupPushesNoKnownOneOut(t *testing.T) {
	describe := func(_ context.Context, name string) (groups.Group, error) {
		return groups.Group{Summary: groups.Summary{Name: name}}, nil
	}
	var listed []groups.Summary
	for i := range maxGroups + 1 {
		listed = append(listed, groups.Summary{Name: fmt.Sprint(i), Store: groups.InKafka})
	}
	view := storeView{"200": {}}
	added, err := view.admit(listed)
	testenv.WantError(t, err, "only 200 of the 201 groups in kafka")
	view = view.refresh(t.Context(), groups.InKafka, added, describe)
	if len(view) != maxGroups || view["200"].Name != "200" {
		t.Errorf("the view has %v", slices.Sorted(maps.Keys(view)))
	}
}

func TestAPlanSaysWhatToRunNext(t *testing.T) {
	const flags = ` --group 'a b'`
	copying := []migrate.Row{{Action: migrate.Copy}}
	blocked := func(codes ...migrate.Code) (plan planView) {
		for _, code := range codes {
			plan.Blockers = append(plan.Blockers, migrate.Problem{Code: code})
		}
		return plan
	}
	for name, c := range map[string]struct {
		plan         planView
		newConsumers bool
		want         []string
	}{
		"stopped":       {planView{Rows: copying}, false, []string{"apply" + flags, "verify" + flags}},
		"done":          {planView{Rows: []migrate.Row{{Action: migrate.Equal}}}, false, []string{"verify" + flags}},
		"no offsets":    {planView{}, false, nil},
		"live":          {blocked(migrate.CodeLive), false, []string{"apply" + flags, "verify" + flags, "follow" + flags}},
		"live in Kafka": {blocked(migrate.CodeLive), true, []string{"verify" + flags}},
		"malformed":     {blocked(migrate.CodeMalformed), false, []string{"plan" + flags}},
		"out of range":  {blocked(migrate.CodePastEnd, migrate.CodeBelowStart), false, []string{"plan" + flags + " --out-of-range=clamp"}},
	} {
		var got []string
		for _, step := range c.plan.advise([]string{"--group", "a b"}, c.newConsumers) {
			for _, command := range step.Commands {
				got = append(got, command[len("gregor migrate "):])
			}
		}
		testenv.WantEqual(t, name, got, c.want)
	}
}
