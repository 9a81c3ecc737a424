package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// principalSettings change what Kafka calls a client, unless they have one of these values. ACLs that
// were written for other names would not deny what they were meant to.
var principalSettings = map[string][]string{
	"ssl.principal.mapping.rules": {"", "DEFAULT"},
	"principal.builder.class": {
		"", "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder", "org.apache.kafka.common.security.auth.DefaultPrincipalBuilder",
	},
}

// validateAuthorizer refuses ACLs that a client could get around.
func (c *Config) validateAuthorizer(values map[string]string) error {
	switch {
	case !c.authorizer.Enabled():
		return nil
	case !c.api.Era.HasSecurity():
		return fmt.Errorf("gregor.era=%s has no ACLs: remove authorizer.class.name", c.api.Era)
	case !c.zooKeeper.SetACL:
		return errors.New("authorizer.class.name needs zookeeper.set.acl=true and zookeeper.digest=user:password on every node, " +
			"or anyone could write themselves an ACL in ZooKeeper")
	case len(c.quorum.roles) > 0 && !c.quorum.port.UsesTLS():
		return errors.New("authorizer.class.name needs the first of controller.listener.names to be an SSL listener, " +
			"or anyone could act as a voter and write themselves an ACL; see docs/keeper.md")
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for setting, harmless := range principalSettings {
			if strings.HasSuffix(name, setting) && !slices.Contains(harmless, strings.TrimSpace(values[name])) {
				return fmt.Errorf("%s cannot be obeyed: ACLs know a client by its SASL user or its certificate's whole subject; name those in them, and remove the setting", name)
			}
		}
	}
	return nil
}
