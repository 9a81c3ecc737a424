package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/gregor/gregor/internal/kafka"
)

// Offset is the position of the next record to read, or None, or Unknown.
type Offset int64

// In JSON both are null, and the row's code tells them apart.
const (
	// None is the absence of an offset.
	None Offset = -1
	// Unknown stands for one that could not be read, or was not understood.
	Unknown Offset = -2
)

func (o Offset) String() string {
	switch o {
	case None:
		return "-"
	case Unknown:
		return "?"
	}
	return strconv.FormatInt(int64(o), 10)
}

// MarshalJSON implements json.Marshaler.
func (o Offset) MarshalJSON() ([]byte, error) {
	if o < 0 {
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
	Ahead   Action = "ahead"
	Behind  Action = "behind"
	Missing Action = "missing"
)

// The actions of rollback, beside Equal, Refused and Failed.
const (
	Restore Action = "restore"
	Remove  Action = "remove"
	Moved   Action = "moved"
)

// Wait is the action of an offset whose record a mirror has yet to copy.
const Wait Action = "wait"

// Exported is the action of an offset that went into a file.
const Exported Action = "export"

func (a Action) writes() bool { return a == Copy || a == Lower || a == Restore || a == Remove }

func (a Action) undone() bool {
	return a == Skip || a == Refused || a == Failed || a == Ahead || a == Behind || a == Missing || a == Moved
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
	// Code is set if the action leaves something undone.
	Code Code `json:"code,omitempty"`
}

func newRow(tp kafka.TopicPartition, f facts, found verdict) Row {
	return Row{tp, f.source, f.target, f.log.start, f.log.end, found.action, found.offset, found.Message, found.Code}
}

// Group is the part of a report about one group.
type Group struct {
	Name       string `json:"group"`
	TargetName string `json:"targetGroup"`
	// Live says who is a member, in either store.
	Live  string `json:"live,omitempty"`
	Error string `json:"error,omitempty"`
	Code  Code   `json:"code,omitempty"`
	Note  string `json:"note,omitempty"`
	Rows  []Row  `json:"partitions"`
}

// job is a group that is being worked on. Its fields are exported for the shelf.
type job struct {
	Group
	Source, Target reading
	// Asked are the partitions that Target was read for.
	Asked     []kafka.TopicPartition
	Following following
	// Ends are the source's, for partitions with no offset that are to start at the end of a copy.
	Ends map[kafka.TopicPartition]Offset
}

// fail records an error, if there is one, against the group and all that it had yet to write.
func (g *Group) fail(err error) {
	if err == nil {
		return
	}
	g.Error, g.Code = err.Error(), codeOf(err)
	action, reason := Failed, "see the group's error"
	if g.Code == CodeLive {
		action, reason = Refused, "the group is live"
	}
	for i := range g.Rows {
		if row := &g.Rows[i]; row.Action.writes() {
			row.Action, row.Reason, row.Code = action, reason, g.Code
		}
	}
}

func (g *Group) hasWrites() bool {
	return slices.ContainsFunc(g.Rows, func(row Row) bool { return row.Action.writes() })
}

// problem gives the first thing that failed or was left undone.
func (g *Group) problem() (first Problem, found bool) {
	if g.Error != "" {
		return Problem{g.Code, g.Error}, true
	}
	for _, row := range g.Rows {
		if row.Action.undone() {
			return Problem{row.Code, fmt.Sprintf("group %q, %s: %s", g.Name, row.place(), row.Reason)}, true
		}
	}
	return Problem{}, false
}

// Blockers are what apply would refuse, one of each code.
func (g *Group) Blockers() (blockers []Problem) {
	if g.Error != "" {
		blockers = append(blockers, Problem{g.Code, g.Error})
	}
	for _, row := range g.Rows {
		if row.Action.undone() && !slices.ContainsFunc(blockers, func(known Problem) bool { return known.Code == row.Code }) {
			blockers = append(blockers, Problem{row.Code, row.place() + ": " + row.Reason})
		}
	}
	return blockers
}

func (r Row) place() string {
	if r.Partition < 0 {
		return cmp.Or(r.Topic, "a znode")
	}
	return r.String()
}
