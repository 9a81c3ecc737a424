package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/tools/internal/mirror"
)

func mirrorCommand() *cli.Command {
	creating := func() []cli.Flag {
		return []cli.Flag{
			topicConfigFlag(),
			&cli.IntFlag{Name: "replication-factor", Usage: "the `NUMBER` of replicas of each topic that is created", DefaultText: "the source's, and at least three where there are brokers for them"},
		}
	}
	return &cli.Command{
		Name:     "mirror",
		Category: categoryManage,
		Usage:    "copy topics to another cluster, and move groups to the same records there",
		Subcommands: []*cli.Command{
			{
				Name: "plan", Usage: "show what run would do, and what would go wrong; change nothing",
				Flags: mirrorFlags(creating(), mirrorGroupFlags(), []cli.Flag{
					&cli.BoolFlag{Name: "read-all", Usage: "look for records that are too large in all of each log, and not only at its start"},
				}),
				Action: mirroring(runMirrorPlan),
			},
			{
				Name: "run", Usage: "create the topics, and copy their records until stopped",
				Flags: mirrorFlags(creating(), []cli.Flag{
					&cli.BoolFlag{Name: "until-caught-up", Usage: "exit once all that the source held at the start is copied"},
					&cli.Int64Flag{Name: "max-bytes-per-second", Usage: "read at most `N` bytes a second", DefaultText: "no limit"},
					&cli.StringFlag{Name: "http", Usage: "serve /metrics on `HOST:PORT`; without a host, on loopback"},
					&cli.BoolFlag{Name: "accept-gaps", Usage: "go on where the source has deleted records before they were copied"},
				}),
				Action: mirroring(runMirror),
			},
			{
				Name: "status", Usage: "show how far the copy has come, and where groups would go",
				Flags:  mirrorFlags(mirrorGroupFlags(), []cli.Flag{readJournalFlag()}),
				Action: mirroring(checkingMirror((*mirror.Mirror).Status, (*migrate.Migration).Preview)),
			},
			{
				Name: "verify", Usage: "exit 0 only if both clusters hold the same records, and any groups are at the same ones",
				Flags:  mirrorFlags(mirrorGroupFlags(), []cli.Flag{readJournalFlag()}),
				Action: mirroring(checkingMirror((*mirror.Mirror).Verify, (*migrate.Migration).Verify)),
			},
			{
				Name: "cutover", Usage: "move groups once their consumers have stopped; with no group, open topics once their producers have",
				Flags: mirrorFlags(mirrorGroupFlags(), []cli.Flag{
					topicConfigFlag(),
					&cli.StringFlag{Name: "journal", Usage: "keep the groups' old values in `FILE`", DefaultText: "migrate-to-kafka-CLUSTER.journal"},
					&cli.DurationFlag{Name: "quiet-period", Value: followQuietPeriod, Usage: "the `TIME` that a group must show no member and no commit, or a topic no record"},
				}),
				Action: mirroring(runMirrorCutover),
			},
			{
				Name: "translate", Usage: "print the offsets in a file as those of the target",
				Flags:  mirrorFlags([]cli.Flag{&cli.StringFlag{Name: "file", Usage: "a `FILE` in any format of migrate export"}}),
				Action: requiring("file", mirroring(runMirrorTranslate)),
			},
		},
	}
}

func topicConfigFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "topic-config", Usage: "a setting for the copies, as `NAME=VALUE`, in place of the source's"}
}

func mirrorFlags(own ...[]cli.Flag) []cli.Flag {
	return withClusterFlags(slices.Concat([]cli.Flag{
		&cli.StringFlag{Name: "target-bootstrap-server", Usage: "the target's brokers, as `HOST:PORT`[,HOST:PORT]"},
		&cli.StringFlag{Name: "target-command-config", Usage: "properties `FILE` with the target's TLS, SASL and other connection settings"},
		&cli.StringFlag{Name: "topic-pattern", Usage: "the topics whose whole name matches `REGEXP`"},
		&cli.BoolFlag{Name: "all-topics", Usage: "every topic whose name does not begin with two underscores"},
	}, selectionFlags(), slices.Concat(own...), []cli.Flag{outputFlag()})...)
}

func mirrorGroupFlags() []cli.Flag {
	return slices.Concat(layoutFlags(), stormFlags(), policyFlags(), []cli.Flag{targetGroupFlag()})
}

// mirrorJob is a command's connections and what its flags select.
type mirrorJob struct {
	*mirror.Mirror
	source route.Config
	// groups holds only if hasGroups is set.
	groups    migrate.Options
	hasGroups bool
}

// mirroring makes an action of work that fills a report, which is printed whether or not the work fails.
func mirroring(work func(*cli.Context, mirrorJob, *mirrorReport) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		var report mirrorReport
		job, err := openMirror(c)
		if err == nil {
			err = work(c, job, &report)
			job.Close()
		}
		if _, wrongUsage := errors.AsType[usageError](err); wrongUsage || c.Command.Name == "translate" && job.Mirror != nil {
			return err
		}
		return errors.Join(err, report.print(c, err))
	}
}

func openMirror(c *cli.Context) (job mirrorJob, err error) {
	options, err := mirrorOptions(c, &job)
	if err != nil {
		return job, err
	}
	if job.source, err = clusterConfig(c, settingSources{bothAddresses: true}); err != nil {
		return job, err
	}
	target := map[string]string{}
	if c.IsSet("target-command-config") {
		if target, err = settings.ReadFile(c.String("target-command-config")); err != nil {
			return job, err
		}
	}
	if delete(target, "zookeeper.connect"); c.IsSet("target-bootstrap-server") {
		target["bootstrap.servers"] = c.String("target-bootstrap-server")
	}
	if brokers, err := route.ParseBootstrap(settings.SplitList(target["bootstrap.servers"])...); err != nil || len(brokers) == 0 {
		return job, usagef(c, "%v", cmp.Or(err, errors.New("--target-bootstrap-server is required")))
	}
	job.Mirror, err = mirror.Open(c.Context, job.source, target, options)
	return job, err
}

func mirrorOptions(c *cli.Context, job *mirrorJob) (options mirror.Options, err error) {
	job.hasGroups = slices.ContainsFunc([]string{"group", "group-pattern", "groups-file", "all-groups", "idle-for"}, c.IsSet)
	if job.hasGroups {
		job.groups, err = migrateOptions(c)
	} else {
		job.groups.Selection, err = selection(c)
	}
	if err != nil {
		return options, err
	}
	if job.groups.TopicPattern, err = wholeNames(c, "topic-pattern", c.String("topic-pattern")); err != nil {
		return options, err
	}
	options = mirror.Options{
		Selection: job.groups.Selection, ReplicationFactor: int16(c.Int("replication-factor")),
		BytesPerSecond: c.Int64("max-bytes-per-second"), AcceptGaps: c.Bool("accept-gaps"),
	}
	if options.TopicConfig, err = pairsFlag(c, "topic-config"); err != nil {
		return options, err
	}
	// A group and a file say themselves which topics they mean.
	named := c.IsSet("topic") || c.IsSet("topic-pattern")
	implied := c.Command.Name == "translate" || c.Command.Name == "cutover" && job.hasGroups
	switch {
	case named && c.Bool("all-topics"), !named && !c.Bool("all-topics") && !implied:
		return options, usagef(c, "give either --all-topics, or --topic or --topic-pattern")
	case c.IsSet("topic") && len(options.Topics) == 0:
		return options, usagef(c, "--topic cannot be empty")
	case c.Command.Name == "cutover" && !job.hasGroups && groupFlagOf(c) != "":
		return options, usagef(c, "--%s is for groups, and none is selected; without any, a cutover opens topics for good", groupFlagOf(c))
	case options.BytesPerSecond < 0 || c.Duration("quiet-period") < 0 || c.Int("replication-factor") < 0 || c.Int("replication-factor") > math.MaxInt16:
		return options, usagef(c, "--max-bytes-per-second, --quiet-period and --replication-factor cannot be negative, or beyond reason")
	}
	return options, nil
}

// groupFlagOf names a flag that is set, and has a meaning only for groups.
func groupFlagOf(c *cli.Context) string {
	for _, flag := range append(mirrorGroupFlags(), readJournalFlag(), &cli.StringFlag{Name: "exclude-group"}) {
		if name := flag.Names()[0]; c.IsSet(name) {
			return name
		}
	}
	return ""
}

// onGroups runs one of migrate's operations, with the mirror's offsets, if groups are selected.
func (job mirrorJob) onGroups(c *cli.Context, report *mirrorReport, operation func(*migrate.Migration, context.Context) (migrate.Report, error)) error {
	if !job.hasGroups {
		return nil
	}
	target, err := job.TargetConfig()
	if err != nil {
		return err
	}
	job.groups.Announce = announcer(c)
	migration, err := migrate.OpenMirrored(c.Context, job.source, target, job.NewTranslator(), job.groups)
	if err != nil {
		return err
	}
	defer migration.Close()
	groups, err := operation(migration, c.Context)
	report.Groups = &groups
	return cmp.Or(err, groups.Err())
}

func runMirrorPlan(c *cli.Context, job mirrorJob, report *mirrorReport) (err error) {
	if report.Topics, err = job.Plan(c.Context, c.Bool("read-all")); err != nil {
		report.Topics = nil
		return err
	}
	return cmp.Or(mirror.FirstObjection(report.Topics), job.onGroups(c, report, (*migrate.Migration).Preview))
}

func checkingMirror(
	onTopics func(*mirror.Mirror, context.Context) ([]mirror.Partition, error),
	onGroups func(*migrate.Migration, context.Context) (migrate.Report, error),
) func(*cli.Context, mirrorJob, *mirrorReport) error {
	return func(c *cli.Context, job mirrorJob, report *mirrorReport) error {
		partitions, err := onTopics(job.Mirror, c.Context)
		if err != nil {
			return err
		}
		report.setPartitions(partitions)
		return cmp.Or(mirror.FirstProblem(partitions), job.onGroups(c, report, onGroups))
	}
}

func runMirror(c *cli.Context, job mirrorJob, report *mirrorReport) (err error) {
	if job.hasGroups {
		fmt.Fprintln(c.App.ErrWriter, "This copies records, and moves no group; `gregor mirror cutover` does.")
	}
	if os.Getenv("GOMEMLIMIT") == "" { // Nearly all that it allocates is fetches, which are soon garbage.
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), 240<<20)))
	}
	show := showMirrorProgress(c.App.ErrWriter)
	if c.IsSet("http") {
		metrics, listenErr := serveMirrorMetrics(c)
		if listenErr != nil {
			return listenErr
		}
		defer func() { err = errors.Join(err, metrics.Close()) }()
		printLine := show
		show = func(progress mirror.Progress) { metrics.Show(progress); printLine(progress) }
	}
	progress, err := job.Run(c.Context, c.Bool("until-caught-up"), show)
	if progress.Partitions != nil {
		report.setPartitions(progress.Partitions)
	}
	return err
}

func serveMirrorMetrics(c *cli.Context) (*mirror.Metrics, error) {
	host, port, err := net.SplitHostPort(c.String("http"))
	if err != nil {
		return nil, usagef(c, "--http: %v", err)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	fmt.Fprintf(c.App.ErrWriter, "Metrics are at http://%s/metrics\n", listener.Addr())
	return mirror.ServeMetrics(listener), nil
}

func runMirrorCutover(c *cli.Context, job mirrorJob, report *mirrorReport) error {
	quietPeriod := c.Duration("quiet-period")
	if job.hasGroups {
		return job.onGroups(c, report, func(m *migrate.Migration, ctx context.Context) (migrate.Report, error) {
			return m.Follow(ctx, min(time.Second, quietPeriod/4+50*time.Millisecond), showPasses(c.App.ErrWriter, quietPeriod))
		})
	}
	announce, show := announcer(c), showMirrorProgress(c.App.ErrWriter)
	announce(fmt.Sprintf("Waiting until each topic is copied, and has taken no record for %s (--quiet-period).", quietPeriod))
	partitions, err := job.OpenTopics(c.Context, quietPeriod, announce, func(partitions []mirror.Partition) { show(mirror.Progress{Partitions: partitions}) })
	if err != nil {
		return err
	}
	report.setPartitions(partitions)
	return mirror.FirstProblem(partitions)
}

func runMirrorTranslate(c *cli.Context, job mirrorJob, _ *mirrorReport) error {
	sourceID, targetID := job.ClusterIDs()
	return migrate.TranslateFile(c.Context, c.String("file"), job.NewTranslator(), sourceID, targetID, c.App.Writer, func(why string) {
		fmt.Fprintln(c.App.ErrWriter, "Left out:", why)
	})
}
