package main

import (
	"errors"
	"flag"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) {
	cli.HelpFlag, cli.VersionFlag = unshared{cli.HelpFlag.(*cli.BoolFlag)}, unshared{cli.VersionFlag.(*cli.BoolFlag)}
	testenv.Main(m)
}

// unshared lets tests run commands at once: the library writes to its global flags as it parses.
type unshared struct{ *cli.BoolFlag }

func (f unshared) Apply(set *flag.FlagSet) error { return new(*f.BoolFlag).Apply(set) }

func TestWrongUsageExitsTwoWithOneLine(t *testing.T) {
	for args, want := range map[string]string{
		"":                                 "give a command",
		"help topcis":                      `no help on "topcis"`,
		"topcis":                           `unknown command "topcis"`,
		"--frobnicate":                     "-frobnicate",
		"completion":                       "name a shell",
		"completion bash --frobnicate":     "`gregor completion --help`",
		"completion bash --log-level":      "needs a value",
		"completion bash --log-level loud": `"loud"`,
		"topics --list":                    "--zookeeper or --bootstrap-server",
		"topics --list --describe":         "exactly one",
		"topics --list haha":               `unexpected argument "haha"`,
		"topics --create":                  "needs --topic",
		"topics --create --topic t --partitions 0":                     "--partitions",
		"topics --create --topic t --config x":                         "key=value",
		"configs --alter --broker one":                                 "not a broker id",
		"reassign-partitions --execute":                                "--reassignment-json-file",
		"reassign-partitions --execute=false":                          "exactly one",
		"reassign-partitions --cancel":                                 "give --bootstrap-server",
		"topics --describe --under-min-isr-partitions":                 "give --bootstrap-server",
		"topics --delete --topic .* --unavailable-partitions":          "does not go with --delete",
		"topics --delete --topic t --delete-config a":                  "does not go with --delete",
		"topics --alter --topic t --config a=1 --replica-assignment 1": "as --partitions",
		"configs --describe --topic t --add-config a=1":                "does not go with --describe",
		"configs --alter --topic t --entity-name u":                    "does not go with --topic",
		"rebuild-zookeeper dir --execute":                              "needs --zookeeper",
		"topics --list --zookeeper 127.0.0.1:port":                     "host:port",
		"topics --list --bootstrap-server 127.0.0.1":                   "host:port",
		"produce --topic t --broker-list 127.0.0.1:99999":              "host:port",
		"reassign-partitions --list --bootstrap-server 127.0.0.1:port": "host:port",
		"zk ls / --zookeeper 127.0.0.1:1/a,127.0.0.1:2/a":              "chroot once",
		"quorum --zookeeper=":                                          "names no server",
		"demo --zookeeper 127.0.0.1:port":                              "host:port",
		"zk get brokers":                                               "one path",
		"up --brokers 0":                                               "--brokers",
		"kafka-topics.sh --list":                                       "`gregor topics`",
		"topics --delete --topic a --topic b":                          "--topic is given twice",
		"topics --list --bootstrap-servers x":                          "did you mean --bootstrap-server?",
		"topics --create --replica 1":                                  "--replication-factor or --replica-assignment",
		"topics --create --partitions 0x10":                            "not a whole number",
		"consume --topic t --group --from-beginning":                   "--group needs a value",
		"consume --topic t --group=":                                   "--group is empty",
		"consume --topic t --formatter my.Own":                         "OffsetsMessageFormatter",
		"migrate":                                                      "plan, apply",
		"migrate plan":                                                 "--all-groups",
		"migrate apply --all-groups --to disk":                         "kafka, zookeeper",
		"migrate apply --quiet-period 30":                              "30s",
		"migrate rollback":                                             "--journal",
	} {
		got := gregor(t, "", strings.Fields(args)...)
		got.wantFailure(t, exitUsage, want)
		if got.stdout != "" || strings.Count(got.stderr, "\n") != 1 {
			t.Errorf("gregor %s: want one line on stderr alone, got %+v", args, got)
		}
	}
}

func TestArgumentsReadAsInKafkasScripts(t *testing.T) {
	commands := []*cli.Command{{Name: "zk", Subcommands: []*cli.Command{{
		Name: "get",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "from"}, &cli.BoolFlag{Name: "all"},
			&cli.IntFlag{Name: "partitions"}, &cli.StringFlag{Name: "compression-codec"},
		},
	}}}}
	for args, want := range map[string]string{
		"zk get /a --from x --all /b":      "zk get --from=x --all -- /a /b",
		"zk get /a --from=x -from -1":      "zk get --from=x --from=-1 -- /a",
		"zk get /a -- --all":               "zk get -- /a --all",
		"zk put /a --all":                  "zk put /a --all",
		"zk get --partition 010":           "zk get --partitions=10 --",
		"zk get --compression-codec --all": "zk get --compression-codec=gzip --all --",
	} {
		if got, err := tidyArguments("gregor", commands, strings.Fields(args)); err != nil || !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s became %q, %v; want %s", args, got, err, want)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestLostOutputFailsTheRun(t *testing.T) {
	if code := run(t.Context(), []string{"completion", "bash"}, nil, fullDisk{}, io.Discard); code != exitFailed {
		t.Errorf("exit %d, want %d", code, exitFailed)
	}
}

func TestBashCompletesCommandsAndFlags(t *testing.T) {
	script := mustGregor(t, "completion", "bash")
	for typed, want := range map[string]string{"compl": "completion", "completion --log": "--log-level"} {
		press := `COMP_WORDS=(gregor ` + typed + `); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _gregor; echo "${COMPREPLY[@]}"`
		got, err := exec.Command("bash", "-c", script+press).CombinedOutput()
		if err != nil || strings.TrimSpace(string(got)) != want {
			t.Errorf("%q completes to %q, %v; want %q", typed, got, err, want)
		}
	}
}
