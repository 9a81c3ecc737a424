package coordinator

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

var rewrite = flag.Bool("rewrite", false, "write what happened into the scenarios in testdata; review the diff")

// TestScenarios plays each script in testdata against a group. A line is a comment, a command
// (see scenario.run) or, indented, what the command before it must cause.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			script, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(script))
			if *rewrite {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(string(script), got); diff != "" {
				t.Errorf("(-script +got):\n%s", diff)
			}
		})
	}
}

type scenario struct {
	t      *testing.T
	config Config
	group  *group
	now    time.Time
	ids    int
	// clients remembers what each was last told, as a real one would.
	clients map[string]*Caller
	// inFlight are stores that have not been answered; durable is the last that succeeded.
	inFlight   []store
	durable    *offsetlog.Group
	transcript strings.Builder
}

var scenarioStart = time.Unix(1_000_000, 0)

func play(t *testing.T, script string) string {
	s := &scenario{t: t, config: DefaultConfig(), now: scenarioStart, clients: map[string]*Caller{}}
	s.config.InitialRebalanceDelay = 0
	s.group = s.newGroup()
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.transcript.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			s.run(words[0], words[1:])
			s.collect()
		}
	}
	return s.transcript.String()
}

func (s *scenario) newGroup() *group {
	return newGroup("g", &s.config, func() string { s.ids++; return strconv.Itoa(s.ids) })
}

func (s *scenario) say(format string, args ...any) {
	fmt.Fprintf(&s.transcript, "    "+format+"\n", args...)
}

func (s *scenario) collect() {
	out := s.group.takeOutput()
	for _, store := range out.stores {
		s.say("store generation %d with %d members", store.value.Generation, len(store.value.Members))
	}
	s.inFlight = append(s.inFlight, out.stores...)
}

// options are the key=value words of a command.
type options map[string]string

func (o options) get(key, otherwise string) string {
	if value, given := o[key]; given {
		return value
	}
	return otherwise
}

func (s *scenario) duration(text string) time.Duration {
	duration, err := time.ParseDuration(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return duration
}

func (s *scenario) run(command string, args []string) {
	var name string
	o := options{}
	for _, arg := range args {
		if key, value, isOption := strings.Cut(arg, "="); isOption {
			o[key] = value
		} else {
			name = arg
		}
	}
	switch command {
	case "set":
		if unknown, err := s.config.Settings().Apply(o); err != nil || len(unknown) > 0 {
			s.t.Fatal(unknown, err)
		}
	case "join":
		s.join(name, o)
	case "sync":
		s.sync(name, o)
	case "heartbeat":
		s.say("%s", outcome(s.group.heartbeat(s.now, s.caller(name, o))))
	case "leave":
		s.say("%s", outcome(s.group.leave(s.now, []Identity{s.caller(name, o).Identity})[0]))
	case "commit":
		s.commit(name, o)
	case "stored":
		s.stored(name == "fails")
	case "wait":
		s.wait(s.duration(name))
	case "failover":
		s.group, s.inFlight = s.newGroup(), nil
		s.group.restore(s.now, s.durable)
	case "expire":
		s.expire()
	case "state":
		s.say("%s", s.state())
	default:
		s.t.Fatalf("unknown command %q", command)
	}
}

func outcome(err error) string {
	if code, is := errors.AsType[*kerr.Error](err); is {
		return code.Message
	}
	if err != nil {
		return err.Error()
	}
	return "ok"
}

func (s *scenario) caller(name string, o options) Caller {
	if s.clients[name] == nil {
		s.clients[name] = &Caller{Generation: NoGeneration}
	}
	client := s.clients[name]
	client.InstanceID = o.get("instance", client.InstanceID)
	generation, err := strconv.Atoi(o.get("generation", strconv.Itoa(int(client.Generation))))
	if err != nil {
		s.t.Fatal(err)
	}
	return Caller{Identity{o.get("id", client.MemberID), client.InstanceID}, int32(generation)}
}

func subscribing(topics ...string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)
}

func (s *scenario) join(name string, o options) {
	req := JoinRequest{
		Identity: s.caller(name, o).Identity, ClientID: name, ProtocolType: o.get("type", "consumer"),
		SessionTimeout: s.duration(o.get("session", "10s")), RebalanceTimeout: s.duration(o.get("rebalance", "60s")),
		ConfirmsID: o["confirms"] == "yes", CanSkipAssignment: o["skips"] == "yes",
	}
	for protocol := range strings.SplitSeq(o.get("protocols", "range"), ",") {
		req.Protocols = append(req.Protocols, Protocol{protocol, subscribing(strings.Split(o.get("topics", "t"), ",")...)})
	}
	s.group.join(s.now, req, func(result JoinResult) {
		if result.MemberID != "" {
			s.clients[name].MemberID = result.MemberID
		}
		if result.Err != nil {
			s.say("%s's join: %s", name, outcome(result.Err))
			return
		}
		s.clients[name].Generation = result.Generation
		text := fmt.Sprintf("%s is %s in generation %d, %s, led by %s", name, result.MemberID, result.Generation, result.Protocol, result.Leader)
		if result.Members != nil {
			text += fmt.Sprintf(", and sees %d members", len(result.Members))
		}
		if result.SkipAssignment {
			text += ", but must not assign"
		}
		s.say("%s", text)
	})
}

// sync takes the leader's assignment as options: @client=what.
func (s *scenario) sync(name string, o options) {
	req := SyncRequest{Caller: s.caller(name, o), Protocol: o["protocol"], Assignments: map[string][]byte{}}
	for key, assignment := range o {
		if client, isAssignment := strings.CutPrefix(key, "@"); isAssignment {
			req.Assignments[s.clients[client].MemberID] = []byte(assignment)
		}
	}
	s.group.sync(s.now, req, func(result SyncResult) {
		if result.Err != nil {
			s.say("%s's sync: %s", name, outcome(result.Err))
		} else {
			s.say("%s is assigned %q", name, result.Assignment)
		}
	})
}

func (s *scenario) commit(name string, o options) {
	err := s.group.allowCommit(s.now, s.caller(name, o))
	if err == nil {
		offset := &offsetlog.Offset{CommitTime: s.now}
		if retention, given := o["retention"]; given {
			offset.ExpireTime = s.now.Add(s.duration(retention))
		}
		s.group.apply(offsetlog.OffsetEntry("g", kafka.TopicPartition{Topic: o.get("topic", "t")}, offset))
	}
	s.say("%s", outcome(err))
}

func (s *scenario) stored(fails bool) {
	store := s.inFlight[0]
	s.inFlight = s.inFlight[1:]
	if fails {
		store.done(s.now, kerr.CoordinatorNotAvailable)
		return
	}
	s.durable = store.value
	store.done(s.now, nil)
}

// wait ticks only when the group asks for it, as the shard does.
func (s *scenario) wait(duration time.Duration) {
	until := s.now.Add(duration)
	for next := s.group.nextDeadline(); !next.IsZero() && !next.After(until); next = s.group.nextDeadline() {
		s.now = next
		before := s.state()
		s.group.tick(s.now)
		if after := s.state(); after != before {
			s.say("at %v: %s", s.now.Sub(scenarioStart), after)
		}
		s.collect()
		if s.group.nextDeadline().Equal(next) {
			s.t.Fatalf("the deadline at %v stays after its tick", next.Sub(scenarioStart))
		}
	}
	s.now = until
}

func (s *scenario) expire() {
	for _, entry := range s.group.expired(s.now) {
		s.say("%v", entry)
		s.group.apply(entry)
	}
}

func (s *scenario) state() string {
	var ids []string
	for _, m := range s.group.members {
		ids = append(ids, m.MemberID)
	}
	return fmt.Sprintf("%s, generation %d, members %v", s.group.state, s.group.generation, ids)
}
