package console

import (
	"net/http"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// planView is what `gregor migrate apply` would do with a group, and how to go on.
type planView struct {
	Rows     []migrate.Row     `json:"rows"`
	Blockers []migrate.Problem `json:"blockers"`
	Notices  []string          `json:"notices"`
	Steps    []step            `json:"steps"`
}

// step is advice, and the commands for it as a POSIX shell takes them.
type step struct {
	Advice   string   `json:"advice"`
	Commands []string `json:"commands"`
}

// remedies are the flags that settle what a plan will not guess.
var remedies = map[migrate.Code]string{
	migrate.CodePastEnd:        "--out-of-range=clamp",
	migrate.CodeBelowStart:     "--out-of-range=clamp",
	migrate.CodeTopicRecreated: "--out-of-range=clamp",
	migrate.CodeTopicMissing:   "--ignore-missing-topics",
	migrate.CodeUnknownZnode:   "--ignore-unknown-znodes",
	migrate.CodeConflict:       "--prefer=newer",
}

// plan changes nothing.
func (a *api) plan(r *http.Request) (view planView, err error) {
	if _, err := a.conns.zooKeeper(); err != nil {
		return view, err
	}
	watched, err := a.board.group(r.FormValue("group"))
	if err != nil {
		return view, err
	}
	options := migrate.Options{To: groups.InKafka, Selection: migrate.Selection{Groups: []string{watched.Name}}}
	migration, err := migrate.Open(r.Context(), a.conns.config, options)
	if err != nil {
		return view, err
	}
	defer migration.Close()
	report, err := migration.Plan(r.Context())
	if err != nil {
		return view, err
	}
	err = report.EachGroup(func(g *migrate.Group) error {
		view = planView{Rows: g.Rows, Blockers: g.Blockers(), Notices: append(report.Notices, g.Note)}
		return nil
	})
	view.Steps = view.advise(a.migrateFlags(watched.Name), len(watched.in(groups.InKafka).Members) > 0)
	return view, err
}

func (a *api) migrateFlags(group string) []string {
	config := a.conns.config
	flags := []string{"--zookeeper", a.conns.zooKeeperForUsers}
	if len(config.Bootstrap) > 0 {
		flags = append(flags, "--bootstrap-server", strings.Join(config.Bootstrap, ","))
	}
	if config.ListenerName != "" {
		flags = append(flags, "--listener-name", config.ListenerName)
	}
	return slices.Concat(flags, a.reachFlags, []string{"--group", group})
}

// advise gives the next steps of docs/migration.md.
func (p planView) advise(flags []string, hasNewConsumers bool) (steps []step) {
	command := func(name string, more ...string) string {
		return shellescape.QuoteCommand(slices.Concat([]string{"gregor", "migrate", name}, flags, more))
	}
	add := func(advice string, commands ...string) { steps = append(steps, step{advice, commands}) }
	live, stuck, choices := false, false, []string{}
	for _, blocker := range p.Blockers {
		switch remedy := remedies[blocker.Code]; {
		case blocker.Code == migrate.CodeLive:
			live = true
		case remedy == "":
			stuck = true
		case !slices.Contains(choices, remedy):
			choices = append(choices, remedy)
		}
	}
	writes := slices.ContainsFunc(p.Rows, func(row migrate.Row) bool { return row.Action == migrate.Copy || row.Action == migrate.Lower })
	switch {
	case live && hasNewConsumers:
		add("New consumers already run in this group. Check that they have skipped nothing:", command("verify"))
	case stuck:
		add("Mend what blocks it, and plan again:", command("plan", choices...))
	case len(choices) > 0:
		add("See what one way of settling it would write. If that is right, give apply the same flags:", command("plan", choices...))
	case live:
		add("Stop the old consumers, and then copy and check the offsets:", command("apply"), command("verify"))
		add("Or keep copying while they run. It ends once they have left:", command("follow"))
	case writes:
		add("Copy the offsets and check them, and then start the new consumers:", command("apply"), command("verify"))
	case len(p.Rows) > 0:
		add("Nothing is left to copy. Check it, and then start the new consumers:", command("verify"))
	}
	return steps
}
