package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
)

func aclsCommand() *cli.Command {
	return &cli.Command{
		Name:     "acls",
		Category: categoryManage,
		Usage:    "list, add and remove ACLs, which say who may do what",
		Flags: withClusterFlags(
			&cli.BoolFlag{Name: "list", Usage: "show the ACLs of the given resources, or all"},
			&cli.BoolFlag{Name: "add", Usage: "add an ACL for each resource, principal, host and operation"},
			&cli.BoolFlag{Name: "remove", Usage: "remove those ACLs; with --force and no principal, all of the resources'"},
			&cli.StringSliceFlag{Name: "topic", Usage: "a topic's `NAME`, or * for all"},
			&cli.StringSliceFlag{Name: "group", Usage: "a group's `NAME`, or * for all"},
			&cli.StringSliceFlag{Name: "transactional-id", Usage: "a transactional `ID`, or * for all"},
			&cli.BoolFlag{Name: "cluster", Usage: "the cluster itself"},
			&cli.StringFlag{Name: "resource-pattern-type", Value: "literal", Usage: "`TYPE` of the names: literal or prefixed; to list or remove, also any, or match for all that apply to a name"},
			&cli.StringSliceFlag{Name: "allow-principal", Usage: "a `PRINCIPAL` to allow, such as User:alice, or User:* for all"},
			&cli.StringSliceFlag{Name: "deny-principal", Usage: "a `PRINCIPAL` to deny, whatever else allows it"},
			&cli.StringSliceFlag{Name: "allow-host", Usage: "an IP `ADDRESS` that the allowed must come from; without it, any"},
			&cli.StringSliceFlag{Name: "deny-host", Usage: "an IP `ADDRESS` that the denial is for; without it, all"},
			&cli.StringSliceFlag{Name: "operation", Usage: "an `OPERATION`, such as Read, Write, Describe or Alter; without it, All"},
			&cli.BoolFlag{Name: "producer", Usage: "in place of --operation: Write, Describe and Create on --topic"},
			&cli.BoolFlag{Name: "consumer", Usage: "in place of --operation: Read and Describe on --topic, and Read on --group"},
			&cli.BoolFlag{Name: "idempotent", Usage: "with --producer, also IdempotentWrite on the cluster, which Kafka before 2.8 asks for"},
			&cli.StringSliceFlag{Name: "principal", Usage: "with --list, show only the ACLs of this `PRINCIPAL`"},
			&cli.BoolFlag{Name: "force", Usage: "let --remove take every ACL of a resource"},
			outputFlag(),
		),
		Action: runACLs,
	}
}

func runACLs(c *cli.Context) error {
	entryFlags := []string{"allow-principal", "deny-principal", "allow-host", "deny-host", "operation", "producer", "consumer", "idempotent", "force"}
	action, err := actionFlags{"list": {"principal"}, "add": entryFlags, "remove": entryFlags}.chosen(c)
	if err != nil {
		return err
	}
	patterns, err := aclPatterns(c)
	if err != nil {
		return err
	}
	if action == "list" {
		return listACLs(c, patterns)
	}
	bindings, err := aclBindings(c, patterns)
	switch {
	case err != nil:
		return err
	case action == "remove":
		return removeACLs(c, patterns, bindings)
	case len(bindings) == 0:
		return usagef(c, "--add needs --allow-principal or --deny-principal")
	}
	return withACLs(c, "Added ACLs for", bindings, func(client admin.Client, acl acls.Binding) ([]acls.Binding, error) {
		if err := client.AddACL(c.Context, acl); err != nil {
			return nil, err
		}
		return []acls.Binding{acl}, nil
	})
}

func patternFilters(patterns []acls.Pattern) (filters []acls.Filter) {
	for _, pattern := range patterns {
		filters = append(filters, pattern.Filter())
	}
	return filters
}

func listACLs(c *cli.Context, patterns []acls.Pattern) error {
	filters, principals := patternFilters(patterns), c.StringSlice("principal")
	if len(filters) == 0 {
		filters = []acls.Filter{acls.Everything}
	}
	return withACLs(c, "Current ACLs for", filters, func(client admin.Client, filter acls.Filter) ([]acls.Binding, error) {
		found, err := client.ACLs(c.Context, filter)
		return slices.DeleteFunc(found, func(acl acls.Binding) bool { return len(principals) > 0 && !slices.Contains(principals, acl.Principal) }), err
	})
}

// removeACLs fails if nothing matches, so that a slip of the pen cannot pass for a revoked right.
func removeACLs(c *cli.Context, patterns []acls.Pattern, bindings []acls.Binding) error {
	var filters []acls.Filter
	for _, acl := range bindings {
		filters = append(filters, acl.Filter())
	}
	if len(bindings) == 0 {
		if !c.Bool("force") || slices.ContainsFunc([]string{"operation", "producer", "consumer"}, c.IsSet) {
			return usagef(c, "give --allow-principal or --deny-principal; or only resources and --force, to remove all their ACLs")
		}
		filters = patternFilters(patterns)
	}
	count := 0
	err := withACLs(c, "Removed ACLs for", filters, func(client admin.Client, filter acls.Filter) ([]acls.Binding, error) {
		removed, err := client.RemoveACLs(c.Context, filter)
		count += len(removed)
		return removed, err
	})
	if err == nil && count == 0 {
		return errors.New("no such ACL; --list shows what there is")
	}
	return err
}

// withACLs does one step for each item until one fails, and prints the ACLs that the steps gave.
func withACLs[T acls.Binding | acls.Filter](c *cli.Context, heading string, items []T, step func(admin.Client, T) ([]acls.Binding, error)) error {
	return withAdmin(c, func(client admin.Client) (err error) {
		set := acls.Set{}
		for i := 0; i < len(items) && err == nil; i++ {
			var done []acls.Binding
			done, err = step(client, items[i])
			for _, acl := range done {
				if !slices.Contains(set[acl.Pattern], acl.Entry) {
					set[acl.Pattern] = append(set[acl.Pattern], acl.Entry)
				}
			}
		}
		return errors.Join(err, printACLs(c, heading, append([]acls.Binding{}, set.Select(acls.Everything)...)))
	})
}

func printACLs(c *cli.Context, heading string, list []acls.Binding) error {
	return printResult(c, list, func(w io.Writer) {
		for i, acl := range list {
			if i == 0 || acl.Pattern != list[i-1].Pattern {
				fmt.Fprintf(w, "%s resource `ResourcePattern(resourceType=%s, name=%s, patternType=%s)`:\n", heading, acl.Type, kafka.Printable(acl.Name), acl.PatternType)
			}
			fmt.Fprintf(w, "\t(principal=%s, host=%s, operation=%s, permissionType=%s)\n", kafka.Printable(acl.Principal), kafka.Printable(acl.Host), acl.Operation, acl.Permission)
		}
	})
}

var theCluster = acls.Literal(kmsg.ACLResourceTypeCluster, acls.ClusterName)
