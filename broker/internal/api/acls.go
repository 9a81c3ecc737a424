package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// Version 0 of these requests knows only literal patterns, which is what kmsg then fills in.

func (c *call) checkACLRequest() error {
	if c.acls == nil {
		return kafka.Refuse(kerr.SecurityDisabled, "this broker has no authorizer; set authorizer.class.name")
	}
	return c.checkCluster()
}

// describeACLs lists the ACLs that are in force on this broker.
func (h *Handler) describeACLs(c *call, req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	filter := acls.Filter{
		Type: req.ResourceType, Name: req.ResourceName, PatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	}
	resp := kmsg.NewPtrDescribeACLsResponse()
	if err := cmp.Or(c.checkACLRequest(), filter.Validate()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.code(err), message(err)
		return resp
	}
	selected := c.acls.Select(filter)
	for i, acl := range selected {
		if i == 0 || acl.Pattern != selected[i-1].Pattern {
			resp.Resources = append(resp.Resources,
				kmsg.DescribeACLsResponseResource{ResourceType: acl.Type, ResourceName: acl.Name, ResourcePatternType: acl.PatternType})
		}
		resource := &resp.Resources[len(resp.Resources)-1]
		resource.ACLs = append(resource.ACLs,
			kmsg.DescribeACLsResponseResourceACL{Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission})
	}
	return resp
}

// changeACLs makes each of a request's changes, and has them in force on this broker before the answer.
func (h *Handler) changeACLs(c *call, count int, change func(ctx context.Context, conn *zkmeta.Conn, i int) ([]acls.Binding, error)) []error {
	errs := slices.Repeat([]error{c.checkACLRequest()}, count)
	changed := onceEach[acls.Pattern]{}
	var patterns []acls.Pattern
	h.administerEach(c, errs, func(ctx context.Context, conn *zkmeta.Conn, i int) error {
		bindings, err := change(ctx, conn, i)
		for _, acl := range bindings {
			if changed.isNew(acl.Pattern) {
				patterns = append(patterns, acl.Pattern)
			}
		}
		return err
	})
	if len(patterns) == 0 {
		return errs
	}
	err := h.administer(c, func(ctx context.Context, conn *zkmeta.Conn) error { return c.acls.Refresh(ctx, conn, patterns) })
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}

func (h *Handler) createACLs(c *call, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	errs := h.changeACLs(c, len(req.Creations), func(ctx context.Context, conn *zkmeta.Conn, i int) ([]acls.Binding, error) {
		asked := req.Creations[i]
		acl := acls.Binding{
			Pattern: acls.Pattern{Type: asked.ResourceType, Name: asked.ResourceName, PatternType: asked.ResourcePatternType},
			Entry:   acls.Entry{Principal: asked.Principal, Host: asked.Host, Operation: asked.Operation, Permission: asked.PermissionType},
		}
		if err := acls.Add(ctx, conn, acl); err != nil {
			return nil, err
		}
		return []acls.Binding{acl}, nil
	})
	resp := kmsg.NewPtrCreateACLsResponse()
	for _, err := range errs {
		resp.Results = append(resp.Results, kmsg.CreateACLsResponseResult{ErrorCode: h.code(err), ErrorMessage: message(err)})
	}
	return resp
}

func (h *Handler) deleteACLs(c *call, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	resp := kmsg.NewPtrDeleteACLsResponse()
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	errs := h.changeACLs(c, len(req.Filters), func(ctx context.Context, conn *zkmeta.Conn, i int) ([]acls.Binding, error) {
		asked := req.Filters[i]
		removed, err := acls.Remove(ctx, conn, acls.Filter{
			Type: asked.ResourceType, Name: asked.ResourceName, PatternType: asked.ResourcePatternType,
			Principal: asked.Principal, Host: asked.Host, Operation: asked.Operation, Permission: asked.PermissionType,
		})
		for _, acl := range removed {
			resp.Results[i].MatchingACLs = append(resp.Results[i].MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: acl.Type, ResourceName: acl.Name, ResourcePatternType: acl.PatternType,
				Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
			})
		}
		return removed, err
	})
	for i, err := range errs {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = h.code(err), message(err)
	}
	return resp
}
