package main

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestLabListAndUsage(t *testing.T) {
	if list := mustGregor(t, "lab", "list"); !strings.HasPrefix(list, "write-path ") || !strings.Contains(list, "\nquorum ") {
		t.Errorf("want a line for each lab, its name first:\n%s", list)
	}
	for args, want := range map[string]string{
		"lab run":              "name one lab",
		"lab run acks isr":     "name one lab",
		"lab run acks --all":   "name one lab",
		"lab run --all --keep": "--keep",
		"lab run akcs":         "gregor lab list",
	} {
		gregor(t, "", strings.Fields(args)...).wantFailure(t, exitUsage, want)
	}
}

// labProcess has no other program to call, and must leave no file behind.
func labProcess(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	scratch := t.TempDir()
	cmd := exec.Command(testenv.Binary(t), append([]string{"lab", "run"}, args...)...)
	cmd.Dir, cmd.Env = scratch, []string{"TMPDIR=" + scratch, "PATH="}
	t.Cleanup(func() {
		if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
			t.Errorf("it left %v, %v", left, err)
		}
	})
	return cmd
}

func TestLabStepsAndKeepsItsCluster(t *testing.T) {
	t.Parallel()
	cmd := labProcess(t, "retention", "--step", "--keep")
	keyboard, err := cmd.StdinPipe()
	testenv.Must(t, err)
	server, _ := startServer(t, cmd)
	oldest := func() string {
		connect := awaitMatch(t, server, `(?s).*export ZK=(\S+).*Press Enter`) // Of the latest cluster.
		return mustGregor(t, "consume", "--zookeeper", connect, "--topic", "haha", "--from-beginning", "--max-messages", "1")
	}
	if got := oldest(); got != "order-0000\n" {
		t.Errorf("before the step that deletes, the oldest record is %q", got)
	}
	_, err = keyboard.Write([]byte("\n\n\n"))
	testenv.Must(t, err)
	awaitMatch(t, server, `(The cluster stays up)`)
	if got := oldest(); got != "order-0030\n" {
		t.Errorf("at the end, the oldest record is %q", got)
	}
}

func TestLabCleansUpAfterABrokenPipe(t *testing.T) {
	t.Parallel()
	cmd := labProcess(t, "retention", "--step")
	keyboard, err := cmd.StdinPipe()
	testenv.Must(t, err)
	output, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "export ZK=") { // The cluster is up.
			break
		}
	}
	testenv.Must(t, errors.Join(output.Close(), keyboard.Close()))
	testenv.WantError(t, cmd.Wait(), "exit status 1")
}

func TestLabCleansUpWhenItsTerminalCloses(t *testing.T) {
	t.Parallel()
	// Children inherit a signal that is ignored, as under nohup, but not one that is handled.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	cmd := labProcess(t, "retention", "--keep")
	var output testenv.Buffer
	cmd.Stderr = &output
	testenv.Must(t, cmd.Start())
	defer func() { testenv.Must(t, errors.Join(cmd.Process.Signal(syscall.SIGHUP), cmd.Wait())) }()
	awaitPhrase(t, &output, "The cluster stays up")
}
