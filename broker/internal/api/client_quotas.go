package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// readClients reads ZooKeeper, so that it shows a change as soon as that was answered. A malformed
// znode is not in force either.
func (h *Handler) readClients(c *call) (configs clients.Configs, err error) {
	if err := c.checkCluster(); err != nil {
		return nil, err
	}
	err = h.administer(c, func(ctx context.Context, conn *zkmeta.Conn) (err error) {
		configs, err = clients.ReadAll(ctx, conn.Reader)
		return errs.Unless(err, zkmeta.ErrMalformed)
	})
	return configs, err
}

func (h *Handler) describeClientQuotas(c *call, req *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	resp := kmsg.NewPtrDescribeClientQuotasResponse()
	configs, err := h.readClients(c)
	if err = cmp.Or(err, checkQuotaFilter(req.Components)); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.code(err), message(err)
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // Null would mean an error.
	for _, entity := range configs.Entities() {
		quotas := clients.Quotas(configs[entity])
		if len(quotas) == 0 || !passesQuotaFilter(entity.Components(), req) {
			continue
		}
		var entry kmsg.DescribeClientQuotasResponseEntry
		for _, component := range entity.Components() {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: component.Type, Name: component.Name})
		}
		for _, key := range slices.Sorted(maps.Keys(quotas)) {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: quotas[key]})
		}
		resp.Entries = append(resp.Entries, entry)
	}
	return resp
}

func checkQuotaFilter(filter []kmsg.DescribeClientQuotasRequestComponent) error {
	const ipComponent = "ip" // Tools ask for these too. None is ever in force.
	seen := onceEach[string]{}
	for _, wanted := range filter {
		switch {
		case !slices.Contains([]string{clients.UserComponent, clients.ClientComponent, ipComponent}, wanted.EntityType):
			return kafka.Refuse(kerr.UnsupportedVersion, "there are no quotas for entities of type %q", wanted.EntityType)
		case !seen.isNew(wanted.EntityType):
			return errRepeated
		case wanted.MatchType < kmsg.QuotasMatchTypeExact || wanted.MatchType > kmsg.QuotasMatchTypeAny:
			return kafka.Refuse(kerr.InvalidRequest, "there is no match of type %d", wanted.MatchType)
		}
	}
	return nil
}

func passesQuotaFilter(entity []clients.Component, req *kmsg.DescribeClientQuotasRequest) bool {
	for _, wanted := range req.Components {
		i := slices.IndexFunc(entity, func(c clients.Component) bool { return c.Type == wanted.EntityType })
		switch {
		case i < 0:
			return false
		case wanted.MatchType == kmsg.QuotasMatchTypeDefault && entity[i].Name != nil:
			return false
		case wanted.MatchType == kmsg.QuotasMatchTypeExact && (entity[i].Name == nil || *entity[i].Name != emptyIfNull(wanted.Match)):
			return false
		}
	}
	return !req.Strict || len(entity) == len(req.Components)
}

func (h *Handler) alterClientQuotas(c *call, req *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	failures := slices.Repeat([]error{c.checkCluster()}, len(req.Entries))
	h.administerEach(c, failures, func(ctx context.Context, conn *zkmeta.Conn, i int) error {
		var components []clients.Component
		for _, part := range req.Entries[i].Entity {
			components = append(components, clients.Component{Type: part.Type, Name: part.Name})
		}
		entity, err := clients.EntityOf(components)
		edit := func(config map[string]string) error { return applyQuotaOperations(config, req.Entries[i].Ops) }
		if err = cmp.Or(err, edit(map[string]string{})); err != nil || req.ValidateOnly {
			return err
		}
		return clients.Edit(ctx, conn, entity, edit)
	})
	resp := kmsg.NewPtrAlterClientQuotasResponse()
	for i, asked := range req.Entries {
		entry := kmsg.AlterClientQuotasResponseEntry{ErrorCode: h.code(failures[i]), ErrorMessage: message(failures[i])}
		for _, part := range asked.Entity {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		resp.Entries = append(resp.Entries, entry)
	}
	return resp
}

// applyQuotaOperations can remove a quota that is not enforced, but never a user's credential, which lies beside them.
func applyQuotaOperations(config map[string]string, operations []kmsg.AlterClientQuotasRequestEntryOp) (err error) {
	quotas, seen := clients.Quotas(config), onceEach[string]{}
	for _, op := range operations {
		switch _, isQuota := quotas[op.Key]; {
		case !seen.isNew(op.Key):
			return errRepeated
		case op.Remove && isQuota:
			delete(config, op.Key)
		case !op.Remove:
			if config[op.Key], err = clients.FormatQuota(op.Key, op.Value); err != nil {
				return err
			}
		}
	}
	return nil
}
