package consumer

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/serde"
)

func configOf(pairs string) (Config, error) {
	config := DefaultConfig()
	values, err := settings.ParsePairs(strings.Fields(pairs))
	if err == nil {
		err = config.Apply(values)
	}
	if config = config.withEra(); err == nil {
		err = config.validate()
	}
	return config, err
}

func TestSettingsOfBothEras(t *testing.T) {
	const old, current = "zookeeper.connect=z:1 ", "bootstrap.servers=b:1 "
	for pairs, want := range map[string]string{
		old:           "zookeeper zookeeper range no-skip",
		current:       "coordinator kafka range no-skip",
		old + current: "coordinator kafka range no-skip",
		old + current + "offsets.storage=zookeeper":                                                           "coordinator zookeeper range no-skip",
		old + "group.membership=coordinator":                                                                  "coordinator kafka range no-skip",
		old + "offsets.storage=kafka auto.offset.reset=smallest":                                              "zookeeper kafka range earliest",
		old + "offsets.storage=kafka dual.commit.enabled=true":                                                "zookeeper dual range no-skip",
		old + "offsets.storage=zookeeper dual.commit.enabled=true":                                            "zookeeper zookeeper range no-skip",
		old + "partition.assignment.strategy=org.apache.kafka.clients.consumer.RoundRobinAssignor":            "zookeeper zookeeper roundrobin no-skip",
		current + "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor": "coordinator kafka cooperative-sticky no-skip",
	} {
		c, err := configOf(pairs)
		if got := fmt.Sprintf("%s %s %s %s", c.Membership, c.Storage, c.Strategy, c.Reset); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", pairs, got, err, want)
		}
	}
	for pairs, want := range map[string]string{
		"group.id=g":                                 "no cluster is named",
		old + "auto.offset.reset=oldest":             "earliest, latest, none",
		old + "partition.assignment.strategy=sticky": "range or roundrobin",
		old + "group.id=a/b":                         "a/b",
		old + "group.id=g consumer.id=a/b":           "a/b",
		old + "group.instance.id=i":                  "needs a coordinator",
		current + "rebalance.protocol=kafka-0.8":     "needs group.membership=zookeeper",
		current + "dual.commit.enabled=true":         "need zookeeper.connect",
		current + "session.timeout.ms=1000":          "must be below",
		current + "max.poll.interval.ms=2147483648":  "1 to 2147483647",
		current + "isolation.level=committed":        "read_committed",
	} {
		if _, err := configOf(pairs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", pairs, err, want)
		}
	}
	if c, err := configOf(old + "auto.ofset.reset=earliest"); err != nil || !strings.Contains(fmt.Sprint(c.unknown), "did you mean auto.offset.reset") {
		t.Errorf("a misspelt key gave %v, %v", c.unknown, err)
	}
}

func TestFieldsAreCheckedLikeSettings(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"DefaultConfig":    func(c *Config) { *c = Config{ZooKeeper: "z:1"} },
		"max.poll.records": func(c *Config) { c.MaxPollRecords = 0 },
		"auto.commit":      func(c *Config) { c.AutoCommitInterval = -1 },
		`reset="smallest"`: func(c *Config) { c.Reset = "smallest" },
		`storage="Kafka"`:  func(c *Config) { c.Storage = "Kafka" },
	} {
		config := DefaultConfig()
		spoil(&config)
		if _, err := New(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestTheManualHasEverySettingWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile("../docs/consumer.md")
	if err != nil {
		t.Fatal(err)
	}
	config := DefaultConfig()
	rows := strings.Split(string(manual), "\n")
	for _, setting := range config.ownSettings() {
		if !slices.ContainsFunc(rows, func(row string) bool {
			return strings.HasPrefix(row, "| `") && strings.Contains(row, "`"+setting.Name+"`") && strings.Contains(row, "| "+setting.Get())
		}) {
			t.Errorf("no row for %s with the default %q", setting.Name, setting.Get())
		}
	}
}

func TestPatterns(t *testing.T) {
	all := func() ([]string, error) { return []string{"__consumer_offsets", "a", "ab", "b"}, nil }
	for want, subscription := range map[string]Subscription{
		"[a b]":    {Whitelist: `"a, b"`},
		"[a ab b]": {Whitelist: ".*"},
		"[ab b]":   {Blacklist: "a"},
		"[x y]":    {Topics: []string{"y", "x", "y"}},
	} {
		filter, err := subscription.filter()
		if got, _ := filter.resolve(all, true); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%+v matches %v, %v; want %s", subscription, got, err, want)
		}
	}
	for _, bad := range []Subscription{{}, {Whitelist: "a", Blacklist: "b"}, {Topics: []string{"a"}, Whitelist: "b"}, {Topics: []string{".."}}, {Whitelist: "a)(b"}} {
		if bad.Validate() == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func TestDecoderNamesABadRecordAndPassesNulls(t *testing.T) {
	decoder := Decoder[string, []int]{Key: serde.String{}, Value: serde.JSON[[]int]{}}
	if key, value, err := decoder.Decode(Record{Key: []byte("k")}); key != "k" || value != nil || err != nil {
		t.Errorf("a tombstone gave %q, %v, %v", key, value, err)
	}
	if _, value, err := decoder.Decode(Record{Value: []byte("[1,2]")}); !slices.Equal(value, []int{1, 2}) || err != nil {
		t.Errorf("got %v, %v", value, err)
	}
	if _, _, err := decoder.Decode(Record{Topic: "t", Offset: 4, Value: []byte("[")}); err == nil || !strings.Contains(err.Error(), "value of t-0 at offset 4") {
		t.Errorf("bad JSON gave %v", err)
	}
}
