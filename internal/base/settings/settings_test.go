package settings

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
)

type config struct {
	retention time.Duration
	replicas  int16
	ratio     float64
	create    bool
	reset     string
	dirs      []string
	pin       int
}

func (c *config) table() Table {
	return Table{
		Duration("log.retention.hours", &c.retention, time.Hour, -1, ""),
		Millis("log.retention.ms", &c.retention, -1, ""),
		Int("replicas", &c.replicas, 1, 100, ""),
		Float("ratio", &c.ratio, 0, 1, ""),
		Bool("create", &c.create, ""),
		Choice("reset", &c.reset, []string{"earliest", "latest"}, ""),
		List("dirs", &c.dirs, ""),
		Int("pin", &c.pin, 0, 9999, "").AsSecret(),
	}
}

func TestValuesReadBackInKafkasSpelling(t *testing.T) {
	for _, test := range []struct{ given, name, want string }{
		{"log.retention.hours=2", "log.retention.ms", "7200000"},
		{"log.retention.ms=5\nlog.retention.hours=2", "log.retention.ms", "5"},
		{"log.retention.hours=-1", "log.retention.ms", "-1"},
		{"log.retention.hours=2147483647", "log.retention.ms", "9223372036854775807"},
		{"replicas=3 ", "replicas", "3"},
		{"ratio=.5", "ratio", "0.5"},
		{"create=TRUE", "create", "true"},
		{"reset=Latest", "reset", "latest"},
		{"dirs=/a, /b,", "dirs", "/a,/b"},
	} {
		table := new(config).table()
		values, err := Parse(test.given)
		testenv.Must(t, err)
		_, err = table.Apply(values)
		testenv.Must(t, err)
		if setting, _ := table.Lookup(test.name); setting.Get() != test.want {
			t.Errorf("after %q, %s is %s, want %s", test.given, test.name, setting.Get(), test.want)
		}
	}
}

func TestBadValueNamesKeyValueAndRange(t *testing.T) {
	for pair, want := range map[string]string{
		"replicas=65537":      `replicas="65537": want 1 to 100`,
		"log.retention.ms=-2": `log.retention.ms="-2": want -1 or more`,
		"ratio=NaN":           `ratio="NaN": want 0 to 1`,
		"create=yes":          `create="yes": want true or false`,
		"reset=first":         `reset="first": want one of earliest, latest`,
		"pin=hunter2":         `pin: want 0 to 9999`,
	} {
		values, err := ParsePairs([]string{pair})
		testenv.Must(t, err)
		if _, err := new(config).table().Apply(values); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", pair, err, want)
		}
	}
}

func TestUnknownKeySuggestsTheNearest(t *testing.T) {
	unknown, err := new(config).table().Apply(map[string]string{"log.retension.hour": "1", "zebra.stripes": "7"})
	testenv.Must(t, err)
	if len(unknown) != 2 || unknown[0].Nearest != "log.retention.hours" || unknown[1].Nearest != "" {
		t.Errorf("got %v", unknown)
	}
}

func TestFilesReadTheSameHoweverSaved(t *testing.T) {
	const plain = "broker.id=1\nlog.dirs=/a,\\\n  /b\nodd=${HOME}\n"
	want := map[string]string{"broker.id": "1", "log.dirs": "/a,/b", "odd": "${HOME}"}
	for name, text := range map[string]string{
		"plain":           plain,
		"byte-order mark": "\ufeff" + plain,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"spaces":          "  " + strings.ReplaceAll(plain, "=", " = "),
		"colons":          strings.ReplaceAll(plain, "=", ": "),
		"comments":        "# 日志目录\n! caf\xe9\n\n" + plain,
	} {
		got, err := ReadFile(testenv.WriteFile(t, "server.properties", text))
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestAKeyPastedOverSeveralLinesIsNotTakenForSettings(t *testing.T) {
	const pasted = "ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----"
	if values, err := Parse(pasted); err == nil || !strings.Contains(err.Error(), "backslash") || strings.Contains(err.Error(), "c2VjcmV0") {
		t.Errorf("got %v, %v", values, err)
	}
	if values, err := Parse(strings.ReplaceAll(pasted, "\n", " \\\n")); err != nil || len(values) != 1 {
		t.Errorf("with backslashes: got %v, %v", values, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a=b", "a\\", "a=\\u12", "=\n:\\\r\n", "replicas 3\nratio:1e400"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		values, err := Parse(text)
		if err != nil {
			return
		}
		var parsed config
		if _, err := parsed.table().Apply(values); err == nil && (parsed.replicas < 0 || parsed.replicas > 100) {
			t.Errorf("replicas=%d was accepted", parsed.replicas)
		}
	})
}
