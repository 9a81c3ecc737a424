package console

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta/keeper"
)

const (
	maxEvents     = 300
	maxLagSamples = 150
)

// The parts of the cluster that can each have a problem.
const (
	partZooKeeper = "ZooKeeper"
	partCluster   = "Cluster"
	partGroups    = "Groups"
)

// board is what the console knows. What it hands out is never modified afterwards.
type board struct {
	log logrus.FieldLogger
	now func() time.Time

	mu       sync.Mutex
	picture  *picture       // Nil until the cluster has been reached.
	quorum   *keeper.Status // Nil unless there is one.
	groups   []group        // Nil until they have been read.
	lags     map[string][]lagSample
	timeline []event
	problems map[string]string
	// fates says how a broker's next departure is to be told, where an action is its cause.
	fates map[int32]fate
}

// lagSample is a group's total lag by each store that has offsets of it.
type lagSample struct {
	Time time.Time                     `json:"time"`
	Lag  map[groups.StoreName]totalLag `json:"lag"`
}

type boardView struct {
	Picture  *picture          `json:"picture"`
	Quorum   *keeper.Status    `json:"quorum"`
	Groups   []groupSummary    `json:"groups"` // Nil until they have been read.
	Timeline []event           `json:"timeline"`
	Problems map[string]string `json:"problems"`
}

type groupDetail struct {
	group
	History []lagSample `json:"history"`
}

func newBoard(log logrus.FieldLogger, now func() time.Time) *board {
	return &board{log: log, now: now, timeline: []event{}, problems: map[string]string{}, fates: map[int32]fate{}}
}

func (b *board) view() boardView {
	b.mu.Lock()
	defer b.mu.Unlock()
	view := boardView{Picture: b.picture, Quorum: b.quorum, Timeline: b.timeline, Problems: maps.Clone(b.problems)}
	if b.groups != nil {
		view.Groups = []groupSummary{}
	}
	for _, g := range b.groups {
		view.Groups = append(view.Groups, g.groupSummary)
	}
	return view
}

func (b *board) latestPicture() *picture {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.picture
}

func (b *board) group(name string) (groupDetail, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.groups, func(g group) bool { return g.Name == name })
	if i < 0 {
		return groupDetail{}, badRequest("the console knows no group called %q", name)
	}
	return groupDetail{b.groups[i], b.lags[name]}, nil
}

func (b *board) setPicture(next *picture) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.record(tellPicture(b.picture, next, b.fates)...)
	for id := range b.fates {
		if b.picture != nil && departed(b.picture.broker(id), next.broker(id)) {
			delete(b.fates, id)
		}
	}
	b.picture = next
}

func (b *board) setQuorum(next *keeper.Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.record(tellQuorum(b.quorum, next)...)
	b.quorum = next
}

func (b *board) setGroups(next []group) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.groups != nil {
		b.record(tellGroups(b.groups, next)...)
	}
	lags := make(map[string][]lagSample, len(next))
	for _, g := range next {
		lags[g.Name] = last(append(b.lags[g.Name], lagSample{b.now(), g.Lag}), maxLagSamples)
	}
	b.groups, b.lags = next, lags
}

// setProblem says what is wrong with a part, or with nil that it is well.
func (b *board) setProblem(part string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		delete(b.problems, part)
		return
	}
	if b.problems[part] == "" && part != partGroups { // Groups are out of reach at every failover.
		b.log.WithError(err).Warnf("console: %s cannot be read", part)
	}
	b.problems[part] = explain(err)
}

func (b *board) foretell(broker int32, cause fate) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fates[broker] = cause
}

func (b *board) note(e event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.record(e)
}

func (b *board) record(events ...event) {
	for _, e := range events {
		e.Time, e.Text = b.now(), clip(e.Text)
		b.timeline = last(append(b.timeline, e), maxEvents)
	}
}
