package producer

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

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
