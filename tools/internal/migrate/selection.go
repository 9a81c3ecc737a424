package migrate

import (
	"context"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/textfile"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/tools/internal/groups"
)

// Selection picks groups, and topics within them.
type Selection struct {
	// Groups and those that GroupPattern matches are selected; with neither, all are.
	Groups       []string
	GroupPattern *regexp.Regexp
	// Exclude takes groups out again, even those that are named.
	Exclude *regexp.Regexp
	// IdleFor, unless 0, leaves only the groups with no member, and no commit for so long.
	IdleFor time.Duration
	// Topics and those that TopicPattern matches narrow the selection, unless there is neither.
	Topics       []string
	TopicPattern *regexp.Regexp
}

// ReadGroupNames reads one name a line, or the "group" column of an inventory's CSV.
func ReadGroupNames(path string) (names []string, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, CodeBadFile.wrap(err)
	}
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	if header := slices.IndexFunc(lines, inventoryHeader.MatchString); header < 0 {
		for _, line := range lines {
			names = append(names, strings.TrimSpace(line))
		}
	} else if names, err = groupColumn(lines[header:]); err != nil {
		return nil, CodeBadFile.Errorf("%s: %w", path, err)
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "" }); len(names) == 0 {
		return nil, CodeBadFile.Errorf("%s names no group; want one name a line", path)
	}
	return names, nil
}

func groupColumn(lines []string) (names []string, err error) {
	reader := csv.NewReader(strings.NewReader(strings.Join(lines, "\n")))
	reader.Comma, reader.FieldsPerRecord = rune(lines[0][strings.IndexAny(lines[0], ",;\t")]), -1
	reader.TrimLeadingSpace = reader.Comma != '\t'
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	column := slices.IndexFunc(rows[0], func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), "group") })
	for _, row := range rows[1:] {
		if 0 <= column && column < len(row) {
			names = append(names, fromCell(row[column]))
		}
	}
	return names, nil
}

var inventoryHeader = regexp.MustCompile(`(?i)(^|[,;\t]) *"?group"? *[,;\t]|[,;\t] *"?group"? *$`)

// selector is a Selection that is quick to ask about thousands of names.
type selector struct {
	Selection
	named map[string]bool
}

func newSelector(s Selection) selector {
	named := make(map[string]bool, len(s.Groups))
	for _, name := range s.Groups {
		named[name] = true
	}
	return selector{s, named}
}

func (s selector) selectsGroup(name string) bool {
	if s.Exclude != nil && s.Exclude.MatchString(name) {
		return false
	}
	return s.named[name] || s.GroupPattern != nil && s.GroupPattern.MatchString(name) || s.GroupPattern == nil && len(s.named) == 0
}

// SelectsTopic reports whether a topic is named or matched, or none is.
func (s Selection) SelectsTopic(topic string) bool {
	if s.TopicPattern == nil {
		return len(s.Topics) == 0 || slices.Contains(s.Topics, topic)
	}
	return s.TopicPattern.MatchString(topic) || slices.Contains(s.Topics, topic)
}

// selectGroups returns the names of the selected groups, sorted. It is the first step of each pass, so
// it also brings the ZooKeeper server up to date.
func (m *Migration) selectGroups(ctx context.Context, list func(context.Context) ([]string, error)) ([]string, error) {
	if m.conn != nil {
		if err := m.conn.Sync(ctx); err != nil {
			return nil, err
		}
	}
	names := slices.Clone(m.options.Groups)
	if len(names) == 0 || m.options.GroupPattern != nil {
		all, err := list(ctx)
		if err != nil {
			return nil, err
		}
		names = append(names, all...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !m.selector.selectsGroup(name) })
	if len(names) == 0 && (m.options.GroupPattern != nil || m.options.Exclude != nil) {
		return nil, CodeNotFound.Errorf("no group in %s matches the patterns", m.source.name())
	}
	slices.Sort(names)
	names, err := m.keepIdle(ctx, slices.Compact(names))
	if err == nil && m.options.TargetGroup != "" && len(names) != 1 {
		err = fmt.Errorf("--target-group needs exactly one group, and %d are selected", len(names))
	}
	return names, err
}

// keepIdle goes by both stores, since a group that has left one may be busy in the other.
func (m *Migration) keepIdle(ctx context.Context, names []string) ([]string, error) {
	if m.options.IdleFor == 0 {
		return names, nil
	}
	inKafka, err := m.oldKafka.Offsets.LastCommits(ctx)
	if err != nil {
		return nil, fmt.Errorf("--idle-for needs the time of each group's last commit: %w", err)
	}
	since, idle := time.Now().Add(-m.options.IdleFor), make([]bool, len(names))
	err = wait.Pipeline(ctx, len(names), groupsAtOnce, func(ctx context.Context, i int) error {
		var r reading
		var err error
		if m.conn != nil && mayBeZnode(names[i]) {
			r, err = m.zooKeeper.read(ctx, names[i])
		}
		if err == nil && r.Members == "" && r.Changed.Before(since) && inKafka[names[i]].Before(since) {
			err = m.oldKafka.CheckInactive(ctx, names[i])
			idle[i] = err == nil
		}
		return errs.Unless(err, groups.ErrActive)
	})
	var kept []string
	for i, name := range names {
		if idle[i] {
			kept = append(kept, name)
		}
	}
	return kept, err
}
