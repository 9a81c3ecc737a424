package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
	"github.com/gregor/gregor/test/testenv/zktest"
)

func manualPage(t *testing.T, name string) string {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", name))
	testenv.Must(t, err)
	return string(page)
}

func TestTheManualsSecuredBrokerWorks(t *testing.T) {
	example, err := settings.Parse(regexp.MustCompile("(?s)```properties\n(.*?)```").FindStringSubmatch(manualPage(t, "security.md"))[1])
	testenv.Must(t, err)
	b := secured{authority: testcert.NewAuthority(t)}
	b.lone = startLone(t, with(example, values{
		"listeners": "CLIENTS://127.0.0.1:0,BROKERS://127.0.0.1:0", "zookeeper.connect": zktest.Connect(t), "log.dirs": t.TempDir(),
		"ssl.keystore.location": keystoreOf(t, b.authority.Issue(t, "127.0.0.1")), "ssl.truststore.location": truststoreOf(t, b.authority),
	}))
	r := dialRaw(t, b.Addr()).overTLS(b.clientTLS(nil))
	testenv.Must(t, r.logIn(credentials("SCRAM-SHA-512", "alice", "change-me"), 2))
	r.create("t").produce("t", 9, "x")
	if log := b.log.String(); strings.Contains(log, "unknown setting") {
		t.Error(log)
	}
}

func TestTheManualListsExactlyTheServedVersions(t *testing.T) {
	listed := map[string]string{}
	for _, row := range regexp.MustCompile(`(?m)^\| (\d+) \| \w+ \| ([\d-]+) \|`).FindAllStringSubmatch(manualPage(t, "protocol.md"), -1) {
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
