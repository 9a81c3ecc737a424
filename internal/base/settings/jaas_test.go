package settings_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/test/testenv"
)

func TestJAASFileIn(t *testing.T) {
	const option = "-Djava.security.auth.login.config"
	for options, want := range map[string]string{
		"-Xmx1G":                           "",
		"-Da=b " + option + "=/a.conf -Dc": "/a.conf",
		option + `="/a.conf"`:              "/a.conf",
		option + "==file:///a.conf":        "/a.conf",
		option + "=a " + option + "=b":     "b",
	} {
		if got := settings.JAASFileIn(options); got != want {
			t.Errorf("%s names %q, want %q", options, got, want)
		}
	}
}

func TestReadJAASFile(t *testing.T) {
	text := "\ufeff// It's the broker's {own}.\r\nKafkaServer{\r\n a.PlainLoginModule required /* ; */ user_a=\"};//\\\"\";\r\n" +
		"b.ScramLoginModule required;};\r\nClient { c required };"
	got, err := settings.ReadJAASFile(testenv.WriteFile(t, "jaas.conf", text))
	testenv.Must(t, err)
	plain, scram := `a.PlainLoginModule required   user_a="};//\"";`, "b.ScramLoginModule required;"
	if want := map[string][]string{"KafkaServer": {plain, scram}, "Client": {"c required;"}}; !reflect.DeepEqual(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	for mechanism, want := range map[string]string{"PLAIN": plain, "SCRAM-SHA-512": scram, "OAUTHBEARER": ""} {
		if module := settings.LoginModuleFor(mechanism, got["KafkaServer"]); module != want {
			t.Errorf("%s is served by %q, want %q", mechanism, module, want)
		}
	}
	for _, bad := range []string{`m required password="secret";`, `A { m required password="secret";`, "A { B { secret }; };", "{ secret; };", "secret"} {
		_, err := settings.ReadJAASFile(testenv.WriteFile(t, "jaas.conf", bad))
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v", bad, err)
		}
	}
}
