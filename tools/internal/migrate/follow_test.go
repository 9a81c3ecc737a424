package migrate

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

// follow plays one step of a script after each pass, so no test depends on timing.
func follow(script ...func(Pass)) operation {
	return func(m *Migration, ctx context.Context) (Report, error) {
		return m.Follow(ctx, time.Millisecond, func(pass Pass) {
			if len(script) > 0 {
				step := script[0]
				script = script[1:]
				step(pass)
			}
		})
	}
}

func TestFollowMirrorsARewindAndEndsOnEquality(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	leave := s.joinInZooKeeper("g", "g_c1")
	report := s.run(follow(
		func(pass Pass) {
			if pass != (Pass{LiveGroups: 1, Partitions: 1, Records: 40}) {
				t.Errorf("the first pass is %+v", pass)
			}
			s.put("g/offsets/t/0", "60", "g/offsets/t/1", "5")
		},
		func(Pass) {
			s.wantKafka("g", held{"t-0": "60", "t-1": "5"})
			s.put("g/offsets/t/0", "25")
		},
		func(Pass) { leave() },
	), Options{}, "g t-0 equal", "g t-1 equal")
	wantComplete(t, report)
	s.wantKafka("g", held{"t-0": "25", "t-1": "5"})

	s.run(rollback, Options{}, "g t-0 remove", "g t-1 remove")
	s.wantKafka("g", nil)
}

func TestFollowTakesAMomentWithoutMembersForARestart(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	leave := s.joinInZooKeeper("g", "g_c1")
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	script := follow(
		func(Pass) { leave() },
		func(pass Pass) {
			if pass.LiveGroups != 0 || pass.QuietFor == 0 {
				t.Errorf("without members the pass is %+v", pass)
			}
			s.joinInZooKeeper("g", "g_c2")
			s.put("g/offsets/t/0", "50")
		},
		func(pass Pass) {
			if pass.QuietFor != 0 {
				t.Errorf("the quiet period did not start over: %+v", pass)
			}
			stop()
		},
	)
	_, err := s.try(func(m *Migration, _ context.Context) (Report, error) { return script(m, ctx) }, Options{QuietPeriod: time.Hour})
	testenv.WantError(t, err, "canceled")
	s.wantKafka("g", held{"t-0": "50"})
}

func TestFollowStopsForNewConsumers(t *testing.T) {
	for phrase, appear := range map[string]func(*site){
		"t-0 moved from 40 to 45": func(s *site) { s.commit("g", 0, 45, "") },
		"newcomer":                func(s *site) { s.joinInKafka("g") },
	} {
		t.Run(phrase, func(t *testing.T) {
			s := newSite(t).committedOnly()
			s.put("g/offsets/t/0", "40")
			s.joinInZooKeeper("g", "g_c1")
			report, err := s.try(follow(func(Pass) { appear(s); s.put("g/offsets/t/0", "90") }), Options{})
			testenv.Must(t, err)
			wantCode(t, report, CodeNewConsumer, "new consumer", phrase)
			if s.inKafka("g")["t-0"] == "90" {
				t.Error("it wrote over the new consumer")
			}
		})
	}
}

func TestFollowDoesNotLowerWhatItDidNotWrite(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	s.commit("g", 0, 70, "")
	wantIncomplete(t, s.run(follow(), Options{}, "g t-0 skip"), "--allow-rewind")
	s.wantKafka("g", held{"t-0": "70"})
	wantComplete(t, s.run(follow(), Options{Policy: Policy{AllowRewind: true}}, "g t-0 equal"))
}

func TestAGroupThatHasFinishedStartsItsNewConsumersWhileOthersGoOn(t *testing.T) {
	s := newSite(t)
	s.put("early/offsets/t/0", "10", "early/offsets/t/1", "10", "late/offsets/t/0", "20", "late/offsets/t/1", "20")
	leave := s.joinInZooKeeper("late", "late_c1")
	var said testenv.Buffer
	report := s.run(follow(
		func(Pass) {},
		func(pass Pass) {
			testenv.WantEqual(t, "live and finished groups", [2]int{pass.LiveGroups, pass.Finished}, [2]int{1, 1})
			testenv.WantPhrases(t, said.String(), `"early" has finished`)
			s.commit("early", 0, 15, "")
			s.put("late/offsets/t/0", "30")
		},
		func(Pass) { leave() },
	), Options{Announce: func(message string) { fmt.Fprintln(&said, message) }}, "early t-0 equal", "early t-1 equal", "late t-0 equal", "late t-1 equal")
	wantComplete(t, report)
	s.wantKafka("early", held{"t-0": "15", "t-1": "10"})
	s.wantKafka("late", held{"t-0": "30", "t-1": "20"})
}

func TestFollowTakesAnOffsetThatHasGoneForExpired(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t/0", "10", "g/offsets/t/1", "10")
	leave := s.joinInZooKeeper("g", "g_c1")
	wantComplete(t, s.run(follow(func(Pass) { s.expire("g", kafka.TopicPartition{Topic: "t"}) }, func(Pass) { leave() }), Options{}, "g t-0 equal", "g t-1 equal"))
	s.wantKafka("g", held{"t-0": "10", "t-1": "10"})
}

func (s *site) expire(group string, tp kafka.TopicPartition) {
	s.t.Helper()
	_, err := s.admin.DeleteOffsets(s.ctx, group, kadm.TopicsSet{tp.Topic: {tp.Partition: {}}})
	testenv.Must(s.t, errs.Unless(err, kerr.GroupIDNotFound))
}

func TestFollowRefusesATrialRunsOffsetWhereTheSourceHasNone(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t/0", "40")
	s.commit("g", 1, 100, "")
	wantCode(t, s.run(follow(), Options{}, "g t-0 equal", "g t-1 skip"), CodeTargetAhead)
	wantComplete(t, s.run(follow(), Options{Policy: Policy{AllowRewind: true}}, "g t-0 equal", "g t-1 equal"))
	s.wantKafka("g", held{"t-0": "40", "t-1": "0"})
}
