package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// Offset is the position of the next record to read, or None.
type Offset int64

// None is the absence of an offset. In JSON it is null.
const None Offset = -1

func (o Offset) String() string {
	if o == None {
		return "-"
	}
	return strconv.FormatInt(int64(o), 10)
}

// MarshalJSON implements json.Marshaler.
func (o Offset) MarshalJSON() ([]byte, error) {
	if o == None {
		return []byte("null"), nil
	}
	return strconv.AppendInt(nil, int64(o), 10), nil
}

// Action is what is to be done, was done or was found, in one partition.
type Action string

// The actions of plan, apply, import and follow.
const (
	Copy  Action = "copy"
	Lower Action = "lower"
	Equal Action = "equal"
	// Keep leaves the target's own offset in place, which is no failure.
	Keep Action = "keep"
	// Ignore is a skip that the user asked for.
	Ignore Action = "ignore"
	Skip   Action = "skip"
	// Refused was to be written, but its group is live. Failed may or may not have been written.
	Refused Action = "refused"
	Failed  Action = "failed"
)

// The findings of verify, beside Equal, Ignore and Skip.
const (
	Past    Action = "past"
	Clamped Action = "clamped"
	Behind  Action = "behind"
	Missing Action = "missing"
)

// The actions of rollback, beside Equal, Refused and Failed.
const (
	Restore Action = "restore"
	Remove  Action = "remove"
	Moved   Action = "moved"
)

// Exported is the action of an offset that went into a file.
const Exported Action = "export"

func (a Action) writes() bool { return a == Copy || a == Lower || a == Restore || a == Remove }

func (a Action) undone() bool {
	return a == Skip || a == Refused || a == Failed || a == Behind || a == Missing || a == Moved
}

// Row is one partition of one group.
type Row struct {
	kafka.TopicPartition
	Source Offset `json:"sourceOffset"`
	// Target is what the target held before anything was written.
	Target   Offset `json:"targetOffset"`
	LogStart Offset `json:"logStart"`
	LogEnd   Offset `json:"logEnd"`
	Action   Action `json:"action"`
	// New is the offset to write.
	New    Offset `json:"newOffset"`
	Reason string `json:"reason"`
}

// Group is the part of a report about one group.
type Group struct {
	Name       string `json:"group"`
	TargetName string `json:"targetGroup"`
	// Live says who is a member, in either store.
	Live  string `json:"live,omitempty"`
	Error string `json:"error,omitempty"`
	Note  string `json:"note,omitempty"`
	Rows  []Row  `json:"partitions"`

	source, target reading
}

// fail records an error, if there is one, against the group and all that it had yet to write.
func (g *Group) fail(err error) {
	if err != nil {
		g.Error = err.Error()
		g.abandon(Failed, "see the group's error")
	}
}

// refuse is fail for a group in which nothing was written.
func (g *Group) refuse(why string) {
	g.Error = groups.ActiveError(why).Error()
	g.abandon(Refused, "the group is live")
}

func (g *Group) abandon(action Action, reason string) {
	for i := range g.Rows {
		if row := &g.Rows[i]; row.Action.writes() {
			row.Action, row.Reason = action, reason
		}
	}
}

func (g *Group) hasWrites() bool {
	return slices.ContainsFunc(g.Rows, func(row Row) bool { return row.Action.writes() })
}

func (g *Group) complete() bool {
	return g.Error == "" && !slices.ContainsFunc(g.Rows, func(row Row) bool { return row.Action.undone() })
}

// Report says what an operation found and did.
type Report struct {
	// Source and Target are "zookeeper", "kafka", "storm", "file" or "journal".
	Source  string   `json:"source"`
	Target  string   `json:"target"`
	Groups  []*Group `json:"groups"`
	Summary Summary  `json:"summary"`
	Journal string   `json:"journal,omitempty"`
	Notices []string `json:"notices"`
}

// Summary counts groups, and partitions by action.
type Summary struct {
	Groups           int            `json:"groups"`
	IncompleteGroups int            `json:"incompleteGroups"`
	Partitions       map[Action]int `json:"partitions"`
}

func (m *Migration) report(all []*Group) Report {
	summary := Summary{Groups: len(all), Partitions: map[Action]int{}}
	for _, group := range all {
		if !group.complete() {
			summary.IncompleteGroups++
		}
		for _, row := range group.Rows {
			summary.Partitions[row.Action]++
		}
	}
	return Report{
		Source: m.source.name(), Target: m.target.name(), Groups: all, Summary: summary,
		Notices: append([]string{}, m.notices...),
	}
}

func (s Summary) String() string {
	total, counts := 0, []string{}
	for _, action := range slices.Sorted(maps.Keys(s.Partitions)) {
		total += s.Partitions[action]
		counts = append(counts, fmt.Sprintf("%d %s", s.Partitions[action], action))
	}
	text := narrate.Count(s.Groups, "group") + ", " + narrate.Count(total, "partition")
	if total > 0 {
		text += ": " + strings.Join(counts, ", ")
	}
	return text
}

// Err is nil if nothing failed or was left undone, and otherwise gives the first cause.
func (r Report) Err() error {
	i := slices.IndexFunc(r.Groups, func(group *Group) bool { return !group.complete() })
	if i < 0 {
		return nil
	}
	group := r.Groups[i]
	cause := group.Error
	if cause == "" {
		row := group.Rows[slices.IndexFunc(group.Rows, func(row Row) bool { return row.Action.undone() })]
		cause = fmt.Sprintf("group %q, %s: %s", group.Name, row.TopicPartition, row.Reason)
	}
	return fmt.Errorf("%d of %s incomplete; first, %s", r.Summary.IncompleteGroups, narrate.Count(len(r.Groups), "group"), cause)
}
