package image

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/base/textfile"
)

// Bitnami's variables for logins. Each may instead name a file, under its own name and _FILE.
const (
	clientUsers, clientPasswords = "KAFKA_CLIENT_USERS", "KAFKA_CLIENT_PASSWORDS"
	brokerUser, brokerPassword   = "KAFKA_INTER_BROKER_USER", "KAFKA_INTER_BROKER_PASSWORD"
)

var jaasEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// AddUsers turns Bitnami's variables for logins into sasl.jaas.config, in a container or outside one.
// That image's default user and password are known to all, so they are not assumed. No error quotes a password.
func (c Container) AddUsers(values map[string]string) (warnings []string, err error) {
	if protocol := c.Getenv("KAFKA_ZOOKEEPER_PROTOCOL"); protocol != "" && !strings.EqualFold(protocol, "PLAINTEXT") {
		return nil, fmt.Errorf("KAFKA_ZOOKEEPER_PROTOCOL=%s cannot be obeyed, as ZooKeeper is reached with neither TLS nor SASL: remove it, and give any login in KAFKA_CFG_ZOOKEEPER_DIGEST", protocol)
	}
	given := map[string]string{}
	for _, name := range []string{clientUsers, clientPasswords, brokerUser, brokerPassword} {
		if given[name], err = c.variableOrFile(name); err != nil {
			return nil, err
		}
	}
	const source = clientUsers + " and " + brokerUser
	switch options, err := loginOptions(given); {
	case err != nil || options == "":
		return nil, err
	case !namesSASL(values):
		return []string{source + " have no effect: no listener uses SASL, so no client has to log in"}, nil
	case values["sasl.jaas.config"] != "" || values[settings.JAASProperty] != "":
		return nil, errors.New("users are given both in " + source + ", and in sasl.jaas.config or a JAAS file: keep to one way")
	default:
		values["sasl.jaas.config"] = "PlainLoginModule required" + options + ";"
		values["sasl.enabled.mechanisms"] = cmp.Or(values["sasl.enabled.mechanisms"], "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
		return nil, nil
	}
}

func (c Container) variableOrFile(name string) (string, error) {
	path := c.Getenv(name + "_FILE")
	if path == "" {
		return c.Getenv(name), nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("%s_FILE: %w", name, err)
	}
	return strings.TrimRight(text, "\r\n"), nil
}

func namesSASL(values map[string]string) bool {
	return strings.Contains(strings.ToUpper(values["listeners"]+values["advertised.listeners"]+values["listener.security.protocol.map"]), "SASL_")
}

// loginOptions gives those of a login module, each after a space.
func loginOptions(given map[string]string) (options string, _ error) {
	option := func(name, value string) string {
		return fmt.Sprintf(` "%s"="%s"`, jaasEscapes.Replace(name), jaasEscapes.Replace(value))
	}
	users, passwords := splitLogins(given[clientUsers]), splitLogins(given[clientPasswords])
	if len(users) != len(passwords) {
		return "", fmt.Errorf("%s has %d names and %s has %d passwords: give as many of each, with no comma, semicolon or space in any",
			clientUsers, len(users), clientPasswords, len(passwords))
	}
	if (given[brokerUser] == "") != (given[brokerPassword] == "") {
		return "", fmt.Errorf("give both %s and %s: neither has a default here", brokerUser, brokerPassword)
	}
	for i, user := range users {
		if user == given[brokerUser] && passwords[i] != given[brokerPassword] {
			return "", fmt.Errorf("%s and %s give %q two passwords: name the brokers' user otherwise", clientUsers, brokerUser, user)
		}
		options += option("user_"+user, passwords[i])
	}
	if given[brokerUser] != "" {
		options += option("username", given[brokerUser]) + option("password", given[brokerPassword])
	}
	return options, nil
}

func splitLogins(list string) []string {
	return strings.Fields(strings.NewReplacer(",", " ", ";", " ").Replace(list))
}
