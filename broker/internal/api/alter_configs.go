package api

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/zkmeta"
)

// resource is what has settings, as requests name it.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// entity finds a resource's znode. The broker with the empty name stands for all brokers.
func (r resource) entity() (zkmeta.Entity, error) {
	switch id, err := strconv.ParseUint(r.name, 10, 31); {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		return zkmeta.TopicEntity(r.name), nil
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return zkmeta.Entity{}, kafka.Refuse(kerr.InvalidRequest, "only topics and brokers have settings, not resources of type %d", r.kind)
	case r.name == "":
		return zkmeta.BrokerEntity(-1), nil
	case err != nil:
		return zkmeta.Entity{}, kafka.Refuse(kerr.InvalidRequest, "%q is not a broker id", r.name)
	default:
		return zkmeta.BrokerEntity(int32(id)), nil
	}
}

func errNullValue(name string) error {
	return kafka.Refuse(kerr.InvalidConfig, "%s is given a null value", name)
}

// alterConfigs replaces all of a resource's settings.
func (h *Handler) alterConfigs(c *call, req *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	named := func(r kmsg.AlterConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	errs := refuseDenied(req.Resources, named, c.checkResource)
	h.administerEach(c, errs, func(ctx context.Context, conn *zkmeta.Conn, i int) error {
		entity, err := named(req.Resources[i]).entity()
		if err != nil {
			return err
		}
		return topics.EditConfig(ctx, conn, entity, req.ValidateOnly, func(config map[string]string) error {
			clear(config)
			for _, setting := range req.Resources[i].Configs {
				if setting.Value == nil {
					return errNullValue(setting.Name)
				}
				config[setting.Name] = *setting.Value
			}
			return nil
		})
	})
	resp := kmsg.NewPtrAlterConfigsResponse()
	for i, r := range req.Resources {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: h.code(errs[i]), ErrorMessage: message(errs[i]),
		})
	}
	return resp
}

// incrementalAlterConfigs changes some of a resource's settings.
func (h *Handler) incrementalAlterConfigs(c *call, req *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	named := func(r kmsg.IncrementalAlterConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}
	errs := refuseDenied(req.Resources, named, c.checkResource)
	h.administerEach(c, errs, func(ctx context.Context, conn *zkmeta.Conn, i int) error {
		entity, err := named(req.Resources[i]).entity()
		if err != nil {
			return err
		}
		layers, err := h.readBrokerLayers(ctx, conn)
		if err != nil {
			return err
		}
		return topics.EditConfig(ctx, conn, entity, req.ValidateOnly, func(config map[string]string) error {
			// A list that is not overridden grows or shrinks from the value that it inherits.
			inherited := layers.brokerEntries
			if entity.Type == zkmeta.EntityTopics {
				inherited = func() []configEntry { return layers.topicEntries(nil, 0) }
			}
			return applyOperations(config, req.Resources[i].Configs, inherited)
		})
	})
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for i, r := range req.Resources {
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: h.code(errs[i]), ErrorMessage: message(errs[i]),
		})
	}
	return resp
}

func applyOperations(config map[string]string, operations []kmsg.IncrementalAlterConfigsRequestResourceConfig, inherited func() []configEntry) error {
	seen := map[string]bool{}
	for _, op := range operations {
		switch {
		case seen[op.Name]:
			return kafka.Refuse(kerr.InvalidRequest, "%s is named more than once", op.Name)
		case op.Op == kmsg.IncrementalAlterConfigOpDelete:
			delete(config, op.Name)
		case op.Value == nil:
			return errNullValue(op.Name)
		case op.Op == kmsg.IncrementalAlterConfigOpSet:
			config[op.Name] = *op.Value
		case op.Op != kmsg.IncrementalAlterConfigOpAppend && op.Op != kmsg.IncrementalAlterConfigOpSubtract:
			return kafka.Refuse(kerr.InvalidRequest, "there is no operation %d", op.Op)
		case !topicconfig.IsList(strings.TrimPrefix(op.Name, "log.")):
			return kafka.Refuse(kerr.InvalidConfig, "%s is not a list, so nothing can be appended or subtracted", op.Name)
		default:
			list, overridden := config[op.Name]
			if !overridden {
				list = valueOf(inherited(), op.Name)
			}
			items := missingFrom(*op.Value, list)
			if op.Op == kmsg.IncrementalAlterConfigOpAppend {
				items = append(settings.SplitList(list), missingFrom(list, *op.Value)...)
			}
			config[op.Name] = strings.Join(items, ",")
		}
		seen[op.Name] = true
	}
	return nil
}

// missingFrom lists the items of one comma-separated list that another lacks.
func missingFrom(other, list string) []string {
	present := map[string]bool{}
	for _, item := range settings.SplitList(other) {
		present[item] = true
	}
	return slices.DeleteFunc(settings.SplitList(list), func(item string) bool { return present[item] })
}
