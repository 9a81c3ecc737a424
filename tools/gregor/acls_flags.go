package main

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/tools/internal/admin"
)

// aclPatterns reads the resources that the flags name.
func aclPatterns(c *cli.Context) (patterns []acls.Pattern, err error) {
	patternType, err := kmsg.ParseACLResourcePatternType(c.String("resource-pattern-type"))
	if err != nil {
		return nil, usagef(c, "--resource-pattern-type %q is not literal, prefixed, any or match", c.String("resource-pattern-type"))
	}
	for flag, kind := range map[string]kmsg.ACLResourceType{
		"topic": kmsg.ACLResourceTypeTopic, "group": kmsg.ACLResourceTypeGroup, "transactional-id": kmsg.ACLResourceTypeTransactionalId,
	} {
		for _, name := range c.StringSlice(flag) {
			patterns = append(patterns, acls.Pattern{Type: kind, Name: strings.TrimSpace(name), PatternType: patternType})
		}
	}
	if c.Bool("cluster") || c.Bool("idempotent") {
		patterns = append(patterns, theCluster)
	}
	return patterns, nil
}

// aclBindings gives an ACL for each resource, operation, principal and host that the flags name.
func aclBindings(c *cli.Context, patterns []acls.Pattern) (bindings []acls.Binding, err error) {
	switch byRole := c.Bool("producer") || c.Bool("consumer"); {
	case len(patterns) == 0:
		return nil, usagef(c, "give --topic, --group, --transactional-id or --cluster")
	case byRole && (c.IsSet("operation") || !c.IsSet("topic")), c.Bool("idempotent") && !c.Bool("producer"):
		return nil, usagef(c, "--producer and --consumer need --topic, and go without --operation; --idempotent needs --producer")
	case c.Bool("consumer") && !c.IsSet("group"):
		return nil, usagef(c, "--consumer needs --group")
	}
	entries, err := aclEntries(c)
	if err != nil {
		return nil, err
	}
	for _, pattern := range patterns {
		operations, err := aclOperations(c, pattern.Type)
		if err != nil {
			return nil, err
		}
		for _, operation := range operations {
			for _, entry := range entries {
				entry.Operation = operation
				bindings = append(bindings, acls.Binding{Pattern: pattern, Entry: entry})
			}
		}
	}
	return bindings, nil
}

// aclEntries gives entries that lack only their operation.
func aclEntries(c *cli.Context) (entries []acls.Entry, err error) {
	for word, permission := range map[string]kmsg.ACLPermissionType{"allow": kmsg.ACLPermissionTypeAllow, "deny": kmsg.ACLPermissionTypeDeny} {
		principals, hosts := c.StringSlice(word+"-principal"), c.StringSlice(word+"-host")
		if len(hosts) == 0 {
			hosts = []string{acls.Wildcard}
		} else if len(principals) == 0 {
			return nil, usagef(c, "--%s-host needs --%[1]s-principal", word)
		}
		for _, host := range hosts {
			if _, err := netip.ParseAddr(host); err != nil && host != acls.Wildcard && c.Bool("add") {
				return nil, usagef(c, "--%s-host %q would match no client: give an IP address", word, host)
			}
			for _, principal := range principals {
				entries = append(entries, acls.Entry{Principal: strings.TrimSpace(principal), Host: host, Permission: permission})
			}
		}
	}
	return entries, nil
}

func aclOperations(c *cli.Context, kind kmsg.ACLResourceType) (operations []kmsg.ACLOperation, err error) {
	for _, name := range c.StringSlice("operation") {
		operation, err := kmsg.ParseACLOperation(name)
		if err != nil {
			return nil, usagef(c, "--operation %q is not one of All, Read, Write, Create, Delete, Alter, Describe, "+
				"ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite", name)
		}
		operations = append(operations, operation)
	}
	if c.Bool("producer") {
		operations = append(operations, admin.ProducerOperations[kind]...)
	}
	if c.Bool("consumer") {
		operations = append(operations, admin.ConsumerOperations[kind]...)
	}
	if c.Bool("idempotent") && kind == theCluster.Type {
		operations = append(operations, kmsg.ACLOperationIdempotentWrite)
	}
	switch {
	case len(operations) > 0:
		slices.Sort(operations)
		return slices.Compact(operations), nil
	case c.Bool("producer") || c.Bool("consumer"):
		return nil, usagef(c, "that role needs nothing of a resource of type %s; give it an --operation in a command of its own", kind)
	}
	return []kmsg.ACLOperation{kmsg.ACLOperationAll}, nil
}
