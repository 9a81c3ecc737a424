package broker

import (
	"slices"
	"strings"
)

// launcherVariables start the KAFKA_* variables that steer Kafka's scripts and its JVM, or that
// images and Kubernetes set, and that are no settings.
var launcherVariables = []string{
	"OPTS", "HEAP_OPTS", "JVM_", "JMX_", "GC_LOG_OPTS", "LOG4J_", "TOOLS_LOG4J_", "DEBUG", "HOME", "VERSION", "SERVICE_", "PORT_",
}

// keySpelling is how the common images write in a variable's name what it cannot hold.
var keySpelling = strings.NewReplacer("___", "-", "__", "_", "_", ".")

// fromEnvironment reads KAFKA_LOG_DIRS, or Bitnami's KAFKA_CFG_LOG_DIRS, as log.dirs.
func fromEnvironment(environment []string) map[string]string {
	values := map[string]string{}
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		name, isKafkas := strings.CutPrefix(name, "KAFKA_")
		isLaunchers := slices.ContainsFunc(launcherVariables, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		// Kubernetes sets KAFKA_PORT=tcp://... beside any service that is called kafka.
		isServiceLink := name == "PORT" && strings.Contains(value, "://")
		if isKafkas && name != "" && !isLaunchers && !isServiceLink {
			values[keySpelling.Replace(strings.ToLower(strings.TrimPrefix(name, "CFG_")))] = value
		}
	}
	return values
}
