package process

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestLastLinesReadsOnlyTheEndOfALongLog(t *testing.T) {
	log := testenv.WriteFile(t, "log", strings.Repeat("an earlier run\n", maxTailBytes/4))
	child, err := Start(exec.Command("echo", "this run"), log)
	testenv.Must(t, err)
	<-child.Exited()
	if got := child.LastLines(2); got != "an earlier run\nthis run" {
		t.Errorf("the last two lines are %q", got)
	}
	if got := len(child.LastLines(maxTailBytes)); got > maxTailBytes {
		t.Errorf("it read %d bytes", got)
	}
}
