package migrate

import (
	"context"
	"testing"
	"time"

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
	s := newSite(t)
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
			s.wantKafka("g", offsets{"t-0": "60", "t-1": "5"})
			s.put("g/offsets/t/0", "25")
		},
		func(Pass) { leave() },
	), Options{}, "g t-0 equal", "g t-1 equal")
	wantComplete(t, report)
	s.wantKafka("g", offsets{"t-0": "25", "t-1": "5"})

	s.run(rollback, Options{}, "g t-0 remove", "g t-1 remove")
	s.wantKafka("g", nil)
}

func TestFollowTakesAMomentWithoutMembersForARestart(t *testing.T) {
	s := newSite(t)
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
	s.wantKafka("g", offsets{"t-0": "50"})
}

func TestFollowStopsForNewConsumers(t *testing.T) {
	for phrase, appear := range map[string]func(*site){
		"t-0 moved from 40 to 45": func(s *site) { s.commit("g", 0, 45, "") },
		"newcomer":                func(s *site) { s.joinInKafka("g") },
	} {
		t.Run(phrase, func(t *testing.T) {
			s := newSite(t)
			s.put("g/offsets/t/0", "40")
			s.joinInZooKeeper("g", "g_c1")
			_, err := s.try(follow(func(Pass) { appear(s); s.put("g/offsets/t/0", "90") }), Options{})
			testenv.WantError(t, err, "new consumer", phrase)
			if s.inKafka("g")["t-0"] == "90" {
				t.Error("it wrote over the new consumer")
			}
		})
	}
}

func TestFollowDoesNotLowerWhatItDidNotWrite(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t/0", "40")
	s.commit("g", 0, 70, "")
	wantIncomplete(t, s.run(follow(), Options{}, "g t-0 skip"), "--allow-rewind")
	s.wantKafka("g", offsets{"t-0": "70"})
	wantComplete(t, s.run(follow(), Options{Policy: Policy{AllowRewind: true}}, "g t-0 equal"))
}
