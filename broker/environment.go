package broker

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/gregor/gregor/broker/internal/image"
	"github.com/gregor/gregor/broker/internal/listeners"
	"github.com/gregor/gregor/internal/base/settings"
)

// launcherVariables start the KAFKA_* variables that steer Kafka's scripts and its JVM, or that
// images and Kubernetes set, and that are no settings.
var launcherVariables = []string{
	"OPTS", "HEAP_OPTS", "JVM_", "JMX_", "GC_LOG_OPTS", "LOG4J_", "TOOLS_LOG4J_", "DEBUG", "HOME", "VERSION", "SERVICE_", "PORT_",
	"CREATE_TOPICS", "ENABLE_KRAFT", "KRAFT_CLUSTER_ID", "CLUSTER_ID", "CLIENT_LISTENER_NAME",
	"CLIENT_USERS", "CLIENT_PASSWORDS", "CLIENT_SASL_MECHANISM", "INTER_BROKER_USER", "INTER_BROKER_PASSWORD", "ZOOKEEPER_PROTOCOL",
}

// keySpelling is how the common images write in a variable's name what it cannot hold.
var keySpelling = strings.NewReplacer("___", "-", "__", "_", "_", ".")

// clientAuthVariable is Bitnami's way to ask clients for a certificate, on every listener or on one.
var clientAuthVariable = regexp.MustCompile(`^TLS_(?:(.+)_)?CLIENT_AUTH$`)

// fromEnvironment reads KAFKA_LOG_DIRS, or Bitnami's KAFKA_CFG_LOG_DIRS, as log.dirs. Of two names
// for one setting the same one always wins, since the order of variables can change between starts.
func fromEnvironment(environment []string) map[string]string {
	values, plain, prefixed := map[string]string{}, map[string]string{}, map[string]string{}
	if getenv(environment, "KAFKA_CERTIFICATE_PASSWORD") != "" { // TLS as Bitnami's image has it, where this is the default.
		values["ssl.client.auth"] = "required"
	}
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		name, isKafkas := strings.CutPrefix(name, "KAFKA_")
		isLaunchers := slices.ContainsFunc(launcherVariables, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		// Kubernetes sets KAFKA_PORT=tcp://... beside any service that is called kafka.
		isServiceLink := name == "PORT" && strings.Contains(value, "://")
		name, isPrefixed := strings.CutPrefix(name, "CFG_")
		key := keySpelling.Replace(strings.ToLower(name))
		switch clientAuth := clientAuthVariable.FindStringSubmatch(name); {
		case !isKafkas || name == "" || isLaunchers || isServiceLink || clientAuth != nil && value == "":
		case clientAuth != nil && clientAuth[1] == "":
			values["ssl.client.auth"] = value
		case clientAuth != nil:
			values["listener.name."+strings.ToLower(clientAuth[1])+".ssl.client.auth"] = value
		case isPrefixed:
			prefixed[key] = value
		default:
			plain[key] = value
		}
	}
	maps.Copy(values, plain)
	for key, value := range prefixed {
		values[key] = cmp.Or(value, values[key])
	}
	if file := settings.JAASFileIn(getenv(environment, "KAFKA_OPTS")); file != "" {
		values[settings.JAASProperty] = file
	}
	if topics := getenv(environment, "KAFKA_CREATE_TOPICS"); topics != "" {
		separator := cmp.Or(getenv(environment, "KAFKA_CREATE_TOPICS_SEPARATOR"), ",")
		values[initialTopicsSetting] = strings.ReplaceAll(topics, separator, ",")
	}
	return values
}

func getenv(environment []string, name string) (value string) {
	for _, variable := range environment {
		if rest, found := strings.CutPrefix(variable, name+"="); found {
			value = rest
		}
	}
	return value
}

// listenWhereAdvertised follows Confluent's and Apache's images, where KAFKA_ADVERTISED_LISTENERS alone
// gives the listeners too. Kafka itself, and so a properties file or Bitnami's variable, has no such rule.
func listenWhereAdvertised(values map[string]string, environment []string) {
	if getenv(environment, "KAFKA_ADVERTISED_LISTENERS") != "" && values["listeners"] == "" && values["port"] == "" {
		values["listeners"] = listeners.OnHost(values["host.name"], values["advertised.listeners"])
	}
}

// completeInImage only adds Bitnami's users outside Gregor's own container image.
func completeInImage(values map[string]string, environment []string) (warnings []string, err error) {
	container := image.Container{SecretsDir: image.SecretsDir, Getenv: func(name string) string { return getenv(environment, name) }}
	if container.Getenv(image.Variable) == "" {
		return container.AddUsers(values)
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("find the container's volumes: %w", err)
	}
	for _, mount := range mounts {
		container.MountPoints = append(container.MountPoints, mount.Mountpoint)
	}
	return container.Complete(values)
}
