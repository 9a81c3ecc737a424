package released

import (
	"os/exec"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The programs that the manual links to are run. The code on its pages has fixed addresses, so it is only compiled.
func TestTheReleasedManualsGoCodeWorks(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds programs of its own")
	}
	output, err := exec.CommandContext(testenv.Context(t), "go", "test", "-count=1", "./testdata/a640f29/...").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	testenv.WantPhrases(t, string(output), "/consumer\t", "/pages\t", "/producer\t", "/sqloffsets\t", "/zkmeta\t")
}
