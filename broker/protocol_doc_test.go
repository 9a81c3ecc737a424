package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/testenv"
)

func TestTheManualListsExactlyTheServedVersions(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "protocol.md"))
	testenv.Must(t, err)
	listed := map[string]string{}
	for _, row := range regexp.MustCompile(`(?m)^\| (\d+) \| \w+ \| ([\d-]+) \|`).FindAllStringSubmatch(string(manual), -1) {
		listed[row[1]] = row[2]
	}
	served := ask[*kmsg.ApiVersionsResponse](dialRaw(t, startLone(t, nil).Addr()), kmsg.NewPtrApiVersionsRequest(), 3).ApiKeys
	for _, key := range served {
		want := strings.TrimSuffix(fmt.Sprintf("%d-%d", key.MinVersion, key.MaxVersion), fmt.Sprint("-", key.MinVersion))
		if got := listed[fmt.Sprint(key.ApiKey)]; got != want {
			t.Errorf("docs/protocol.md gives %s versions %q, want %q", kmsg.NameForKey(key.ApiKey), got, want)
		}
	}
	if len(listed) != len(served) {
		t.Errorf("it lists %d requests, and %d are served", len(listed), len(served))
	}
}
