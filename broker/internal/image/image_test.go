package image

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func container(t *testing.T, mounted ...string) Container {
	return Container{
		MountPoints: append(mounted, "/", "/etc/hosts", "/tmp", "/var/lib/kafka/data"), Root: t.TempDir(),
		Getenv: func(name string) string { return map[string]string{"HOSTNAME": "k1"}[name] },
	}
}

func put(t *testing.T, c Container, path, text string) {
	path = filepath.Join(c.Root, path)
	testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestTheLogsGoToTheVolumeThatIsMounted(t *testing.T) {
	for mounted, want := range map[string]string{
		"/bitnami": "/bitnami/kafka/data", "/bitnami/kafka": "/bitnami/kafka/data", "/kafka": "/kafka/kafka-logs",
		"/data": "/data/logs", "/kaf": "/var/lib/kafka/data", "/bitnami/kafka/config/server.properties": "/var/lib/kafka/data",
		"/tmp/kafka-logs": "/tmp/kafka-logs", "/tmp/kraft-combined-logs": "/tmp/kraft-combined-logs", "/var/lib/kafka": "/var/lib/kafka/kafka-logs",
	} {
		values := map[string]string{"zookeeper.connect": "zk"}
		warnings, err := container(t, mounted).Complete(values)
		testenv.Must(t, err)
		if !maps.Equal(values, map[string]string{"zookeeper.connect": "zk", "host.name": "0.0.0.0", "log.dirs": want}) || warnings != nil {
			t.Errorf("with %s mounted: %v, %q; want the logs in %s", mounted, values, warnings, want)
		}
	}
}

func TestTheLogsStayWhereTheyAre(t *testing.T) {
	for _, test := range []struct {
		mounted, logs string
		warnings      int
	}{
		{"/data", "/var/lib/kafka/data", 1},   // A mount was added to the file.
		{"/kafka", "/kafka/kafka-logs-k1", 0}, // Wurstmeister's image wrote them.
		{"/kafka", "/kafka/kafka-logs", 0},
	} {
		c, values := container(t, test.mounted), map[string]string{"zookeeper.connect": "zk"}
		put(t, c, test.logs+"/meta.properties", "broker.id=1001")
		warnings, err := c.Complete(values)
		if err != nil || values["log.dirs"] != test.logs || len(warnings) != test.warnings {
			t.Errorf("with %s mounted and logs in %s: %v, %q, %v", test.mounted, test.logs, values, warnings, err)
		}
	}
}

func TestLogsInTwoPlacesAreRefused(t *testing.T) {
	c := container(t, "/data")
	put(t, c, "/data/logs/__cluster_metadata-0/raft.db", "") // All that a controller node has.
	put(t, c, "/var/lib/kafka/data/meta.properties", "broker.id=1001")
	_, err := c.Complete(map[string]string{})
	testenv.WantError(t, err, "/data/logs and /var/lib/kafka/data")
	_, err = c.Complete(map[string]string{"log.dirs": "/data/logs"})
	testenv.Must(t, err)
}

func TestAMountedFileOfSettingsIsRead(t *testing.T) {
	for _, dir := range []string{"/mnt/shared/config", "/bitnami/kafka/config", "/opt/bitnami/kafka/config"} {
		c := container(t)
		put(t, c, dir+"/server.properties", "listeners=SASL_SSL://:9092\nnode.id=7\n")
		for id, values := range map[string]map[string]string{"7": {}, "8": {"node.id": "8"}} {
			_, err := c.Complete(values)
			if err != nil || values["listeners"] != "SASL_SSL://:9092" || values["node.id"] != id || values["process.roles"] != "" {
				t.Errorf("with a file in %s: %v, %v", dir, values, err)
			}
		}
	}
}

func TestWhatWasSetIsKept(t *testing.T) {
	given := map[string]string{"host.name": "kafka", "log.dirs": "/tmp/kraft-combined-logs,/opt/logs"}
	values := maps.Clone(given)
	warnings, err := container(t, "/kafka").Complete(values)
	testenv.Must(t, err)
	if !maps.Equal(values, given) || len(warnings) != 1 {
		t.Fatalf("got %v, %q", values, warnings)
	}
	testenv.WantPhrases(t, warnings[0], "/opt/logs is not on a volume")
}

func TestWithNoSettingsItRunsAlone(t *testing.T) {
	values := map[string]string{}
	_, err := container(t).Complete(values)
	if err != nil || values["process.roles"] != "broker,controller" {
		t.Errorf("got %v, %v", values, err)
	}
}

func TestShellCommandsAreRefused(t *testing.T) {
	c := container(t)
	c.Getenv = func(name string) string { return map[string]string{"HOSTNAME_COMMAND": "hostname -i"}[name] }
	_, err := c.Complete(map[string]string{})
	testenv.WantError(t, err, "write its result into KAFKA_ADVERTISED_LISTENERS")
}

func TestKeyStoresAndPasswordsComeFromTheSecretsDirectory(t *testing.T) {
	c := container(t)
	c.SecretsDir = filepath.Dir(testenv.WriteFile(t, "creds", "secret\r\n"))
	values := map[string]string{"ssl.keystore.filename": "broker.jks", "ssl.key.credentials": "creds"}
	_, err := c.Complete(values)
	testenv.Must(t, err)
	if values["ssl.keystore.location"] != filepath.Join(c.SecretsDir, "broker.jks") || values["ssl.key.password"] != "secret" || len(values) != 4 {
		t.Errorf("got %v", values)
	}
	_, err = c.Complete(map[string]string{"ssl.truststore.credentials": "absent"})
	testenv.WantError(t, err, "ssl.truststore.credentials")
}

func TestBitnamisLoginsAreNeverPassedOverInSilence(t *testing.T) {
	complete := func(values map[string]string, variables ...string) ([]string, error) {
		c := container(t)
		c.Getenv = func(name string) string {
			if i := slices.Index(variables, strings.TrimPrefix(name, "KAFKA_")); i >= 0 {
				return variables[i+1]
			}
			return ""
		}
		return c.Complete(values)
	}
	alice := []string{"CLIENT_USERS", "alice", "CLIENT_PASSWORDS", "hush"}
	for want, variables := range map[string][]string{
		"2 names and KAFKA_CLIENT_PASSWORDS has 1": {"CLIENT_USERS", "alice,bob", "CLIENT_PASSWORDS", "hush"},
		"give both KAFKA_INTER_BROKER_USER":        {"INTER_BROKER_PASSWORD", "hush"},
		"two passwords":                            append([]string{"INTER_BROKER_USER", "alice", "INTER_BROKER_PASSWORD", "other"}, alice...),
		"KAFKA_CLIENT_PASSWORDS_FILE":              {"CLIENT_PASSWORDS_FILE", filepath.Join(t.TempDir(), "absent")},
		"neither TLS nor SASL":                     {"ZOOKEEPER_PROTOCOL", "SASL"},
		"keep to one way":                          alice,
	} {
		_, err := complete(map[string]string{"listeners": "SASL_SSL://:9092", "sasl.jaas.config": "given"}, variables...)
		if testenv.WantError(t, err, want); strings.Contains(err.Error(), "hush") {
			t.Errorf("the password is shown: %v", err)
		}
	}
	warnings, err := complete(map[string]string{"listeners": "PLAINTEXT://:9092"}, alice...)
	testenv.Must(t, err)
	testenv.WantPhrases(t, strings.Join(warnings, " "), "no listener uses SASL")
}
