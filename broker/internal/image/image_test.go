package image

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func container(mounted ...string) Container {
	return Container{MountPoints: append(mounted, "/", "/etc/hosts", "/tmp", "/var/lib/kafka/data"), Getenv: func(string) string { return "" }}
}

func TestTheLogsGoToTheVolumeThatIsMounted(t *testing.T) {
	for mounted, want := range map[string]string{
		"/bitnami": "/bitnami/kafka/data", "/bitnami/kafka": "/bitnami/kafka/data", "/kafka": "/kafka/kafka-logs",
		"/data": "/data/logs", "/kaf": "/var/lib/kafka/data", "/bitnami/kafka/config/server.properties": "/var/lib/kafka/data",
	} {
		values := map[string]string{"zookeeper.connect": "zk"}
		warnings, err := container(mounted).Complete(values)
		testenv.Must(t, err)
		if !maps.Equal(values, map[string]string{"zookeeper.connect": "zk", "host.name": "0.0.0.0", "log.dirs": want}) || warnings != nil {
			t.Errorf("with %s mounted: %v, %q; want the logs in %s", mounted, values, warnings, want)
		}
	}
}

func TestWhatWasSetIsKept(t *testing.T) {
	given := map[string]string{"host.name": "kafka", "log.dirs": "/tmp/kraft-combined-logs,/opt/logs"}
	values := maps.Clone(given)
	warnings, err := container("/kafka").Complete(values)
	testenv.Must(t, err)
	if !maps.Equal(values, given) || len(warnings) != 1 {
		t.Fatalf("got %v, %q", values, warnings)
	}
	testenv.WantPhrases(t, warnings[0], "/opt/logs is not on a volume")
}

func TestWithNoSettingsItRunsAlone(t *testing.T) {
	values := map[string]string{}
	_, err := container().Complete(values)
	if err != nil || values["process.roles"] != "broker,controller" {
		t.Errorf("got %v, %v", values, err)
	}
}

func TestShellCommandsAreRefused(t *testing.T) {
	c := container()
	c.Getenv = func(name string) string { return map[string]string{"HOSTNAME_COMMAND": "hostname -i"}[name] }
	_, err := c.Complete(map[string]string{})
	testenv.WantError(t, err, "write its result into KAFKA_ADVERTISED_LISTENERS")
}

func TestKeyStoresAndPasswordsComeFromTheSecretsDirectory(t *testing.T) {
	c := container()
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
