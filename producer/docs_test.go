package producer

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestTheManualHasTheLoopThatIsTested(t *testing.T) {
	manual, err := os.ReadFile("../docs/transactions.md")
	testenv.Must(t, err)
	source, err := os.ReadFile("example_transactions_test.go")
	testenv.Must(t, err)
	_, loop, found := strings.Cut(string(source), "// shout copies")
	if !found || !strings.Contains(string(manual), loop+"```") {
		t.Errorf("docs/transactions.md should have:\n%s", loop)
	}
}

func TestTheManualListsEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../docs/producer.md")
	testenv.Must(t, err)
	config := DefaultConfig()
	var rows strings.Builder
	for _, setting := range config.ownSettings() {
		fmt.Fprintf(&rows, "| `%s` | %s | %s |\n", setting.Name, setting.Get(), setting.Doc)
	}
	if !strings.Contains(string(manual), "|---|\n"+rows.String()) {
		t.Errorf("the table in docs/producer.md should read:\n%s", &rows)
	}
}
