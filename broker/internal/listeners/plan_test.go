package listeners

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/test/testenv"
)

func resolve(t *testing.T, pairs string) *Plan {
	t.Helper()
	values, err := settings.ParsePairs(strings.Fields(pairs))
	testenv.Must(t, err)
	config := DefaultConfig()
	_, err = config.Settings().Apply(values)
	testenv.Must(t, err)
	plan, err := config.Resolve(values)
	testenv.Must(t, err)
	return plan
}

func TestAddresses(t *testing.T) {
	const boundPort = 5555
	hostname, err := os.Hostname()
	testenv.Must(t, err)
	for pairs, want := range map[string]string{
		"":                     "*PLAINTEXT PLAINTEXT 127.0.0.1:9092 as 127.0.0.1:9092",
		"host.name=::1 port=0": "*PLAINTEXT PLAINTEXT [::1]:0 as [::1]:5555",
		"host.name=a advertised.host.name=b advertised.port=2": "*PLAINTEXT PLAINTEXT a:9092 as b:2",
		"listeners=ssl://:1":              "*SSL SSL :1 as " + hostname + ":1",
		"listeners=PLAINTEXT://0.0.0.0:1": "*PLAINTEXT PLAINTEXT 0.0.0.0:1 as " + hostname + ":1",
		"listeners=PLAINTEXT://a:1,CONTROLLER://a:2 controller.listener.names=CONTROLLER": "*PLAINTEXT PLAINTEXT a:1 as a:1",
		"listeners=OUT://a:1,IN://a:2 advertised.listeners=OUT://b:3 inter.broker.listener.name=in " +
			"listener.security.protocol.map=OUT:SASL_SSL,in:plaintext": "OUT SASL_SSL a:1 as b:3, *IN PLAINTEXT a:2 as a:2",
	} {
		plan := resolve(t, pairs)
		var described []string
		for _, l := range plan.listeners {
			at, err := l.advertised.complete(boundPort)
			testenv.Must(t, err)
			mark := map[bool]string{true: "*"}[l.name == plan.interBroker]
			described = append(described, fmt.Sprintf("%s%s %s %s as %s", mark, l.name, l.protocol, l.bind, at))
		}
		if got := strings.Join(described, ", "); got != want {
			t.Errorf("%q gives\n%s, want\n%s", pairs, got, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	for _, test := range []struct {
		pairs      string
		onLoopback bool
		want       string
	}{
		{"", true, ""},
		{"advertised.host.name=192.0.2.1", true, "loopback only"},
		{"listeners=PLAINTEXT://:1", false, "no authentication"},
		{"listeners=PLAINTEXT://:1 ssl.client.auth=required", false, "no authentication"},
		{"listeners=SSL://:1 ssl.client.auth=requested", false, "no authentication"},
		{"listeners=SSL://:1 listener.name.ssl.ssl.client.auth=required", false, ""},
		{"listeners=SASL_PLAINTEXT://:1", false, "no encryption"},
		{"listeners=SASL_SSL://:1", false, ""},
	} {
		got := resolve(t, test.pairs).listeners[0].warning(test.onLoopback)
		if !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%q: got %q, want %q", test.pairs, got, test.want)
		}
	}
}
