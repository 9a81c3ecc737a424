package admin

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/internal/kafka"
)

const newestACLRequest = 3

// ProducerOperations are what a producer needs, by type of resource, as in Kafka's tool.
var ProducerOperations = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
	kmsg.ACLResourceTypeTopic:           {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationCreate},
	kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
}

// ConsumerOperations are the same for a consumer.
var ConsumerOperations = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
	kmsg.ACLResourceTypeTopic: {kmsg.ACLOperationRead, kmsg.ACLOperationDescribe},
	kmsg.ACLResourceTypeGroup: {kmsg.ACLOperationRead},
}

func (z viaZooKeeper) ACLs(ctx context.Context, filter acls.Filter) ([]acls.Binding, error) {
	return acls.List(ctx, z.conn.Reader, filter)
}

func (z viaZooKeeper) AddACL(ctx context.Context, acl acls.Binding) error {
	return acls.Add(ctx, z.conn, acl)
}

func (z viaZooKeeper) RemoveACLs(ctx context.Context, filter acls.Filter) ([]acls.Binding, error) {
	return acls.Remove(ctx, z.conn, filter)
}

// askAboutACLs refuses version 0 for a pattern that is not literal, which it would take for one.
func askAboutACLs[Response kmsg.Response](ctx context.Context, b viaBrokers, request kmsg.Request, patternType kmsg.ACLResourcePatternType) (response Response, err error) {
	err = b.cluster.OnAnyBroker(ctx, func(conn *route.Conn) (err error) {
		if patternType != kmsg.ACLResourcePatternTypeLiteral && patternType != kmsg.ACLResourcePatternTypeAny {
			if _, err := conn.Version(kmsg.Key(request.Key()), 1, newestACLRequest); err != nil {
				return err
			}
		}
		response, err = ask[Response](ctx, conn, request, newestACLRequest)
		return err
	})
	return response, err
}

func (b viaBrokers) ACLs(ctx context.Context, f acls.Filter) ([]acls.Binding, error) {
	response, err := askAboutACLs[*kmsg.DescribeACLsResponse](ctx, b, &kmsg.DescribeACLsRequest{
		ResourceType: f.Type, ResourceName: f.Name, ResourcePatternType: f.PatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.Permission,
	}, f.PatternType)
	if err != nil {
		return nil, err
	}
	set := acls.Set{}
	for _, resource := range response.Resources {
		pattern := acls.Pattern{Type: resource.ResourceType, Name: resource.ResourceName, PatternType: resource.ResourcePatternType}
		for _, e := range resource.ACLs {
			set[pattern] = append(set[pattern], acls.Entry{Principal: e.Principal, Host: e.Host, Operation: e.Operation, Permission: e.PermissionType})
		}
	}
	return set.Select(acls.Everything), kafka.ErrorFor(response.ErrorCode, response.ErrorMessage)
}

func (b viaBrokers) AddACL(ctx context.Context, acl acls.Binding) error {
	response, err := askAboutACLs[*kmsg.CreateACLsResponse](ctx, b, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: acl.Type, ResourceName: acl.Name, ResourcePatternType: acl.PatternType,
		Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
	}}}, acl.PatternType)
	if err != nil {
		return err
	}
	for _, result := range response.Results {
		err = errors.Join(err, kafka.ErrorFor(result.ErrorCode, result.ErrorMessage))
	}
	return err
}

func (b viaBrokers) RemoveACLs(ctx context.Context, f acls.Filter) (removed []acls.Binding, err error) {
	response, err := askAboutACLs[*kmsg.DeleteACLsResponse](ctx, b, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: f.Type, ResourceName: f.Name, ResourcePatternType: f.PatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.Permission,
	}}}, f.PatternType)
	if err != nil {
		return nil, err
	}
	for _, result := range response.Results {
		err = errors.Join(err, kafka.ErrorFor(result.ErrorCode, result.ErrorMessage))
		for _, m := range result.MatchingACLs {
			if m.ErrorCode != 0 {
				err = errors.Join(err, kafka.ErrorFor(m.ErrorCode, m.ErrorMessage))
				continue
			}
			removed = append(removed, acls.Binding{
				Pattern: acls.Pattern{Type: m.ResourceType, Name: m.ResourceName, PatternType: m.ResourcePatternType},
				Entry:   acls.Entry{Principal: m.Principal, Host: m.Host, Operation: m.Operation, Permission: m.PermissionType},
			})
		}
	}
	return removed, err
}
