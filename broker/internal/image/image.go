// Package image holds what a broker assumes inside Gregor's container image, so that a compose
// file written for Confluent's, wurstmeister's, Bitnami's or Apache's image works with it.
package image

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/base/textfile"
)

const (
	// Variable is set by the Dockerfile.
	Variable = "GREGOR_IMAGE"
	// SecretsDir is where Confluent's and Apache's images look for key stores and their passwords.
	SecretsDir = "/etc/kafka/secrets"
)

// settingsFiles are where Apache's and Bitnami's images take a mounted file from.
var settingsFiles = []string{
	"/mnt/shared/config/server.properties", "/bitnami/kafka/config/server.properties", "/opt/bitnami/kafka/config/server.properties",
}

// alone is what Apache's image runs when it is given no setting at all.
var alone = map[string]string{
	"process.roles": "broker,controller", "node.id": "1", "controller.quorum.voters": "1@127.0.0.1:9093",
	"advertised.host.name": "localhost",
}

// Container is what a broker can see of the container that it runs in.
type Container struct {
	MountPoints []string
	SecretsDir  string
	// Root is where its files are looked for. It is empty but in tests.
	Root   string
	Getenv func(name string) string
}

// Complete adds the image's defaults to a broker's settings, and returns what is doubtful in them.
func (c Container) Complete(values map[string]string) (warnings []string, err error) {
	if err := c.refuseCommands(); err != nil {
		return nil, err
	}
	if err := c.readMountedSettings(values); err != nil {
		return nil, err
	}
	if len(values) == 0 {
		maps.Copy(values, alone)
	}
	// Only published ports can be reached from outside a container, and never on its loopback.
	values["host.name"] = cmp.Or(values["host.name"], "0.0.0.0")
	if values["log.dirs"] == "" && values["log.dir"] == "" {
		if values["log.dirs"], warnings, err = c.chooseLogDir(); err != nil {
			return nil, err
		}
	}
	for _, dir := range settings.SplitList(cmp.Or(values["log.dirs"], values["log.dir"])) {
		if filepath.IsAbs(dir) && !c.isOnVolume(dir) {
			warnings = append(warnings, fmt.Sprintf("log.dirs: %s is not on a volume, so its records go with the container", dir))
		}
	}
	unused, err := c.AddUsers(values)
	return append(warnings, unused...), cmp.Or(err, c.readSecrets(values))
}

// readMountedSettings adds what no variable has set.
func (c Container) readMountedSettings(values map[string]string) error {
	for _, path := range settingsFiles {
		if _, err := os.Stat(c.Root + path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		mounted, err := settings.ReadFile(c.Root + path)
		if err != nil {
			return err
		}
		maps.Copy(mounted, values)
		maps.Copy(values, mounted)
	}
	return nil
}

// refuseCommands is for the variables that wurstmeister's image runs in a shell.
func (c Container) refuseCommands() error {
	for _, variable := range []struct{ name, instead string }{
		{"HOSTNAME_COMMAND", "KAFKA_ADVERTISED_LISTENERS"}, {"PORT_COMMAND", "KAFKA_ADVERTISED_LISTENERS"},
		{"BROKER_ID_COMMAND", "KAFKA_BROKER_ID"}, {"RACK_COMMAND", "KAFKA_BROKER_RACK"},
	} {
		if c.Getenv(variable.name) != "" {
			return fmt.Errorf("%s cannot be run, as this image has no shell: remove it, and write its result into %s", variable.name, variable.instead)
		}
	}
	return nil
}

// readSecrets turns KAFKA_SSL_KEYSTORE_FILENAME, KAFKA_SSL_KEYSTORE_CREDENTIALS and their like into Kafka's settings.
func (c Container) readSecrets(values map[string]string) error {
	for _, prefix := range []string{"ssl.keystore.", "ssl.truststore.", "ssl.key."} {
		if name := values[prefix+"filename"]; name != "" {
			values[prefix+"location"] = filepath.Join(c.SecretsDir, name)
		}
		if name := values[prefix+"credentials"]; name != "" {
			password, err := textfile.Read(filepath.Join(c.SecretsDir, name))
			if err != nil {
				return fmt.Errorf("%scredentials: %w", prefix, err)
			}
			values[prefix+"password"] = strings.TrimSpace(password)
		}
		delete(values, prefix+"filename")
		delete(values, prefix+"credentials")
	}
	return nil
}
