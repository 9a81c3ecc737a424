package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// Status says whether anybody still uses a group.
type Status string

// The values of Status.
const (
	// Live has members, or has committed or changed a znode within liveWithin, as a client does that registers none.
	Live Status = "live"
	Idle Status = "idle"
	// Litter is idle, and has nothing to go on from: no offset in any topic that exists, or a name that a console tool made up.
	Litter Status = "litter"
	// Unreadable could not be judged.
	Unreadable Status = "unknown"
)

const liveWithin = 5 * time.Minute

var madeUpName = regexp.MustCompile(`^(console|perf)-consumer-\d+$`)

// isLitter never holds of a group that has members, or anything that is not understood.
func isLitter(name string, r reading, problemOf func(topic string) Code) bool {
	if r.Members != "" || len(r.Faults) > 0 {
		return false
	}
	for tp := range r.Offsets {
		if !madeUpName.MatchString(name) && problemOf(tp.Topic) != CodeTopicMissing {
			return false
		}
	}
	return true
}

// Entry is what an inventory says of one group.
type Entry struct {
	Group  string `json:"group"`
	Status Status `json:"status"`
	// Stores hold its offsets, the one that it last committed to first.
	Stores  []groups.StoreName `json:"stores"`
	Layouts []string           `json:"layouts"`
	Members []member           `json:"members"`
	// LastCommit is null if there is none, or it is not known.
	LastCommit *time.Time `json:"lastCommit"`
	Topics     []string   `json:"topics"`
	// Lag is that of the first store, over the partitions that have an offset there. It is null if that of any is unknown.
	Lag Offset `json:"lag"`
	// Blockers are what apply would refuse, one of each code.
	Blockers []Problem `json:"blockers"`
}

// TopicEntry says who reads a topic.
type TopicEntry struct {
	Topic  string `json:"topic"`
	Exists bool   `json:"exists"`
	// Groups are its readers, by their status.
	Groups map[Status][]string `json:"groups"`
}

// Inventory is what a cluster's groups are, and who still uses them.
type Inventory struct {
	Summary struct {
		Groups       int                      `json:"groups"`
		Statuses     map[Status]int           `json:"statuses"`
		Stores       map[groups.StoreName]int `json:"stores"`
		Blocked      map[Code]int             `json:"blocked"`
		Topics       int                      `json:"topics"`
		UnreadTopics int                      `json:"unreadTopics"`
	} `json:"summary"`
	Notices []string     `json:"notices"`
	Topics  []TopicEntry `json:"topics,omitempty"`

	entries *shelf[Entry]
}

// Err is nil unless some group could not be judged.
func (v *Inventory) Err() error {
	if count := v.Summary.Statuses[Unreadable]; count > 0 {
		return fmt.Errorf("%s could not be read; their blockers say why", narrate.Count(count, "group"))
	}
	return nil
}

// Inventory looks at the selected groups in both stores, and changes nothing.
func (m *Migration) Inventory(ctx context.Context) (*Inventory, error) {
	v := &Inventory{Notices: append([]string{}, m.notices...), entries: newShelf[Entry]()}
	m.source = m.zooKeeper
	list := bothStores{m.zooKeeper, m.oldKafka}.groups
	if m.options.StormRoot != "" {
		list = m.zooKeeper.groups
	}
	names, err := m.selectGroups(ctx, list)
	if err != nil {
		return nil, err
	}
	c := census{}
	if c.lastInKafka, err = m.oldKafka.Offsets.LastCommits(ctx); err != nil {
		v.Notices = append(v.Notices, fmt.Sprintf("The times of commits in Kafka are not known: %v.", err))
	}
	if c.surveyor, err = m.newSurveyor(ctx, nil, len(names)); err != nil {
		return nil, err
	}
	if c.own, err = openLogs(ctx, m.oldKafka.Cluster, len(names)); err != nil {
		return nil, err
	}
	err = wait.Pipeline(ctx, len(names), groupsAtOnce, func(ctx context.Context, i int) error {
		entry, err := c.enter(ctx, names[i])
		if err != nil {
			entry.Status, entry.Lag, entry.Blockers = Unreadable, Unknown, []Problem{ProblemOf(err)}
		}
		if len(m.options.Topics) > 0 && err == nil && !slices.ContainsFunc(entry.Topics, m.options.SelectsTopic) {
			return ctx.Err()
		}
		return cmp.Or(ctx.Err(), v.entries.put(names[i], &entry))
	})
	if err != nil {
		return nil, err
	}
	existing, err := m.oldKafka.Cluster.Topics(ctx)
	if err != nil {
		return nil, err
	}
	return v, v.sumUp(slices.DeleteFunc(slices.Clone(existing), func(topic string) bool { return kafka.IsInternal(topic) || !m.options.SelectsTopic(topic) }))
}

// census makes the entries of one inventory.
type census struct {
	surveyor
	// own are the logs of the cluster that the groups read now.
	own *logs
	// lastInKafka is nil if it could not be read.
	lastInKafka map[string]time.Time
}

func (c census) enter(ctx context.Context, name string) (e Entry, err error) {
	e = Entry{Group: name, Status: Idle}
	j := &job{Group: Group{Name: name, TargetName: name}}
	var t tree
	if mayBeZnode(name) {
		if t, err = c.zooKeeper.tree(ctx, name); err != nil {
			return e, err
		}
		j.Source, e.Members = c.zooKeeper.readingOf(name, t), t.members(name)
	}
	described, err := c.oldKafka.Describe(ctx, name)
	if errs.Unless(err, groups.ErrNotFound) != nil || err != nil && t == nil {
		return e, err
	}
	inKafka := reading{Members: describeMembers(described), Offsets: offsets.At(described.Offsets)}
	for _, m := range described.Members {
		topics := map[string]bool{}
		for _, claim := range m.Partitions {
			topics[claim.Topic], inKafka.Topics = true, append(inKafka.Topics, claim.Topic)
		}
		e.Members = append(e.Members, member{ID: m.ID, Host: strings.TrimPrefix(m.Host, "/"), Subscription: slices.Sorted(maps.Keys(topics))})
	}
	c.describe(ctx, &e, j.Source, inKafka)
	if len(j.Source.Offsets)+len(j.Source.Faults) > 0 || j.Source.Members != "" {
		j.fail(cmp.Or(c.judgeAgainstTarget(ctx, j, decide), refuseLive(j)))
		e.Blockers = j.Blockers()
	}
	return e, nil
}

func (c census) describe(ctx context.Context, e *Entry, inZooKeeper, inKafka reading) {
	e.Layouts, e.Topics = inZooKeeper.Layouts, slices.Concat(inZooKeeper.topics(), inKafka.topics())
	slices.Sort(e.Topics)
	e.Topics = slices.Compact(e.Topics)

	current, last := inZooKeeper, time.Time{}
	if len(inZooKeeper.Offsets)+len(inZooKeeper.Faults) > 0 {
		e.Stores, last = []groups.StoreName{groups.InZooKeeper}, inZooKeeper.Changed
	}
	if len(inKafka.Offsets) > 0 {
		e.Stores = append(e.Stores, groups.InKafka)
		at := c.lastInKafka[e.Group]
		if len(e.Stores) == 1 || at.After(last) || at.IsZero() && sum(inKafka) > sum(inZooKeeper) {
			slices.Reverse(e.Stores)
			current, last = inKafka, at
		}
	}
	if !last.IsZero() {
		e.LastCommit = new(last.UTC().Truncate(time.Second))
	}
	e.Lag = c.lagOf(ctx, current)
	switch problemOf := c.own.problemOf(ctx); {
	case len(e.Members) > 0 || time.Since(last) < c.liveWithin || time.Since(inZooKeeper.Changed) < c.liveWithin:
		e.Status = Live
	case isLitter(e.Group, inZooKeeper, problemOf) && isLitter(e.Group, inKafka, problemOf):
		e.Status = Litter
	}
}

func sum(r reading) (total int64) {
	for _, position := range r.Offsets {
		total += position.Offset
	}
	return total
}

func (c census) lagOf(ctx context.Context, r reading) (lag Offset) {
	ranges := map[string]topicRanges{}
	for _, topic := range r.topics() {
		ranges[topic] = c.own.ranges(ctx, topic, r)
	}
	for tp := range r.Offsets {
		switch log := ranges[tp.Topic].of(tp); {
		case log.known():
			lag += max(0, log.end-max(r.offset(tp), log.start))
		case log.problem.Code != CodeTopicMissing:
			return Unknown
		}
	}
	if len(r.Faults) > 0 {
		return Unknown
	}
	return lag
}

func (v *Inventory) sumUp(existing []string) error {
	s, topics := &v.Summary, map[string]TopicEntry{}
	s.Statuses, s.Stores, s.Blocked = map[Status]int{}, map[groups.StoreName]int{}, map[Code]int{}
	for _, topic := range existing {
		topics[topic] = TopicEntry{topic, true, map[Status][]string{}}
	}
	err := v.entries.each(func(e *Entry) error {
		s.Groups++
		if s.Statuses[e.Status]++; len(e.Stores) > 0 {
			s.Stores[e.Stores[0]]++
		}
		for _, blocker := range e.Blockers {
			s.Blocked[blocker.Code]++
		}
		for _, topic := range e.Topics {
			if topics[topic].Groups == nil {
				topics[topic] = TopicEntry{topic, false, map[Status][]string{}}
			}
			topics[topic].Groups[e.Status] = append(topics[topic].Groups[e.Status], e.Group)
		}
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		if v.Topics = append(v.Topics, topics[name]); len(topics[name].Groups) == 0 {
			s.UnreadTopics++
		}
	}
	s.Topics = len(existing)
	return err
}
