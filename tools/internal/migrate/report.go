package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// Report says what an operation found and did.
type Report struct {
	// Source and Target are "zookeeper", "kafka", "storm", "file" or "journal".
	Source  string   `json:"source"`
	Target  string   `json:"target"`
	Summary Summary  `json:"summary"`
	Journal string   `json:"journal,omitempty"`
	Notices []string `json:"notices"`
	// Failure is why the run was cut short, if it was.
	Failure *Problem `json:"error,omitempty"`

	jobs *shelf[job]
	// firstProblem is that of the first incomplete group.
	firstProblem Problem
}

// Summary counts groups, and partitions by action.
type Summary struct {
	Groups           int            `json:"groups"`
	IncompleteGroups int            `json:"incompleteGroups"`
	Partitions       map[Action]int `json:"partitions"`
	// Codes counts the groups in which each came up.
	Codes map[Code]int `json:"codes"`
}

// FailedReport is the report of a run that never got to its groups.
func FailedReport(err error) Report {
	return Report{Summary: Summary{Partitions: map[Action]int{}, Codes: map[Code]int{}}, Notices: []string{}, Failure: new(ProblemOf(err))}
}

// report sums up the jobs, and passes on the error that cut the run short.
func (m *Migration) report(jobs *shelf[job], failure error) (Report, error) {
	r := Report{
		Source: m.source.name(), Target: m.target.name(), Notices: append([]string{}, m.notices...), jobs: jobs,
		Summary: Summary{Partitions: map[Action]int{}, Codes: map[Code]int{}},
	}
	if failure = errors.Join(failure, r.EachGroup(r.count)); failure != nil {
		r.Failure = new(ProblemOf(failure))
	}
	return r, failure
}

func (r *Report) count(group *Group) error {
	r.Summary.Groups++
	if problem, found := group.problem(); found {
		r.Summary.IncompleteGroups++
		r.firstProblem = cmp.Or(r.firstProblem, problem)
	}
	codes := map[Code]bool{group.Code: true}
	for _, row := range group.Rows {
		r.Summary.Partitions[row.Action]++
		codes[row.Code] = true
	}
	delete(codes, "")
	for code := range codes {
		r.Summary.Codes[code]++
	}
	return nil
}

// EachGroup visits the groups in the order of their names.
func (r Report) EachGroup(visit func(*Group) error) error {
	if r.jobs == nil {
		return nil
	}
	return r.jobs.each(func(j *job) error { return visit(&j.Group) })
}

func (s Summary) String() string {
	total := 0
	for _, count := range s.Partitions {
		total += count
	}
	text := narrate.Count(s.Groups, "group") + ", " + narrate.Count(total, "partition")
	if total > 0 {
		text += ": " + listCounts(s.Partitions)
	}
	return text
}

func listCounts[Name ~string](counts map[Name]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[name], name))
	}
	return strings.Join(parts, ", ")
}

// Err is nil if no group failed or was left undone, and otherwise gives the first cause.
func (r Report) Err() error {
	if r.Summary.IncompleteGroups == 0 {
		return nil
	}
	return r.firstProblem.Code.Errorf("%d of %s incomplete; first, %s",
		r.Summary.IncompleteGroups, narrate.Count(r.Summary.Groups, "group"), r.firstProblem.Message)
}
