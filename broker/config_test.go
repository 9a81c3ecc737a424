package broker

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func loadText(t *testing.T, text string, environment []string, overrides map[string]string) *Config {
	t.Helper()
	config, err := LoadConfig(testenv.WriteFile(t, "server.properties", text+"\nlog.dirs=logs"), environment, overrides)
	testenv.Must(t, err)
	return config
}

func valueOf(config *Config, name string) string {
	setting, _ := config.table().Lookup(name)
	return setting.Get()
}

func TestOverridesBeatTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	config := loadText(t, "\ufeffzookeeper.connect : file\r\nbroker.id=1\r\nbroker.rack=file\r\nnum.partitions=1\r\n",
		[]string{"KAFKA_BROKER_ID=2", "KAFKA_CFG_BROKER_RACK=a=b", "KAFKA_NUM_PARTITIONS=2"}, map[string]string{"num.partitions": "3"})
	for name, want := range map[string]string{"zookeeper.connect": "file", "broker.id": "2", "broker.rack": "a=b", "num.partitions": "3"} {
		if got := valueOf(config, name); got != want {
			t.Errorf("%s=%s, want %s", name, got, want)
		}
	}
}

func TestEnvironment(t *testing.T) {
	got := fromEnvironment([]string{
		"PATH=/bin", "KAFKA_=x", "KAFKA_HEAP_OPTS=-Xmx1G", "KAFKA_JMX_PORT=1", "KAFKA_LOG4J_LOGGERS=x",
		"KAFKA_PORT=tcp://10.0.0.1:9092", "KAFKA_PORT_9092_TCP=x", "KAFKA_SERVICE_HOST=x",
		"KAFKA_LOG_DIRS=/data", "KAFKA_LISTENER_NAME_SASL__SSL_SCRAM___SHA___256_SASL_JAAS_CONFIG=j",
	})
	if want := map[string]string{"log.dirs": "/data", "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": "j"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyKeysThatMayBeMistakesAreWarnedOf(t *testing.T) {
	config := loadText(t, `zookeeper.connect=zk
		num.io.threads=8
		listener.name.plaintext.ssl.client.auth=none
		listener.name.absent.ssl.key.password=secret
		log.retension.hours=1`, nil, nil)
	want := []string{
		`unknown setting "listener.name.absent.ssl.key.password"`,
		`unknown setting "log.retension.hours"; did you mean log.retention.hours?`,
	}
	if !slices.Equal(config.warnings, want) {
		t.Errorf("got %q, want %q", config.warnings, want)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"zookeeper.connect=":                  "zookeeper.connect is not set",
		"port=70000":                          `port="70000": want 0 to 65535`,
		"listeners=localhost:9092":            "NAME://host:port",
		"listeners=SSL://:1,ssl://:2":         "SSL is named twice",
		"listeners=INSIDE://:1":               "listener.security.protocol.map",
		"listener.security.protocol.map=A:B":  `"A:B" is not NAME:PROTOCOL`,
		"advertised.listeners=SSL://h:1":      "not in listeners",
		"listeners=SSL://:1,SASL_SSL://:2":    "set inter.broker.listener.name",
		"zookeeper.set.acl=true":              "zookeeper.digest",
		"gregor.era=0.8\nlisteners=SSL://:1":  "has no TLS or SASL",
		"gregor.era=0.7":                      "one of current, 0.8",
		"authorizer.class.name=AclAuthorizer": "kafka.security.authorizer.AclAuthorizer",
		"zookeeper.ssl.client.enable=true":    "not encrypted",
	} {
		_, err := LoadConfig(testenv.WriteFile(t, "server.properties", "zookeeper.connect=zk\nlog.dirs=logs\n"+text), nil, nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
	if _, err := Start(t.Context(), &Config{}, nil); err == nil {
		t.Error("a zero Config started a broker")
	}
}

func TestEra08ChangesTheDefaultsAndSaysSo(t *testing.T) {
	for text, want := range map[string][2]bool{
		"":               {false, false},
		"gregor.era=0.8": {true, true},
		"gregor.era=0.8\nunclean.leader.election.enable=false": {true, false},
	} {
		config := loadText(t, "zookeeper.connect=zk\n"+text, nil, nil)
		got := [2]bool{config.replica.TruncateToHighWatermark, config.topicDefaults.UncleanLeaderElection}
		if warned := strings.Contains(strings.Join(config.warnings, ""), "can lose"); got != want || warned != want[0] {
			t.Errorf("%q: truncation and unclean election are %v, warned %t; want %v", text, got, warned, want)
		}
	}
}

func TestEra08HasOneReplicaUnlessToldOtherwise(t *testing.T) {
	for text, want := range map[string]string{"": "", "gregor.era=0.8": "1", "gregor.era=0.8\ndefault.replication.factor=2\nmin.insync.replicas=2": "2"} {
		config := loadText(t, "zookeeper.connect=zk\n"+text, nil, nil)
		if factor, minISR := valueOf(config, "default.replication.factor"), valueOf(config, "min.insync.replicas"); factor != want || minISR != want {
			t.Errorf("%q: got %q replicas and %q in sync, want %q", text, factor, minISR, want)
		}
	}
}

func TestEverySettingIsListedOnceAndReadsItsOwnDefault(t *testing.T) {
	seen := map[string]bool{}
	for _, setting := range Settings() {
		if seen[setting.Name] || setting.Doc == "" || meansNothingHere(setting.Name) {
			t.Errorf("%s is listed twice, has no description, or is also passed over", setting.Name)
		}
		seen[setting.Name] = true
		if _, err := defaultConfig().table().Apply(map[string]string{setting.Name: setting.Default}); err != nil && setting.Default != "" {
			t.Error(err)
		}
	}
}

func TestWhereAdvertisedListenersAloneAreListenedOn(t *testing.T) {
	const advertised = "ADVERTISED_LISTENERS=PLAINTEXT://kafka:19092"
	for variables, want := range map[string]string{
		"KAFKA_" + advertised:                                     "PLAINTEXT://127.0.0.1:19092",
		"KAFKA_" + advertised + " GREGOR_IMAGE=1":                 "PLAINTEXT://0.0.0.0:19092",
		"KAFKA_" + advertised + " KAFKA_LISTENERS=PLAINTEXT://:1": "PLAINTEXT://:1",
		"KAFKA_" + advertised + " KAFKA_PORT=1":                   "",
		"KAFKA_CFG_" + advertised:                                 "",
	} {
		if got := valueOf(loadText(t, "zookeeper.connect=zk", strings.Fields(variables), nil), "listeners"); got != want {
			t.Errorf("%s: listeners=%s, want %s", variables, got, want)
		}
	}
}
