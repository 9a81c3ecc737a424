package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/internal/kafka"
)

// askAny sends a request that every broker answers alike.
func askAny[Response kmsg.Response](ctx context.Context, b viaBrokers, request kmsg.Request, newest int16) (response Response, err error) {
	err = b.cluster.OnAnyBroker(ctx, func(conn *route.Conn) (err error) {
		response, err = ask[Response](ctx, conn, request, newest)
		return err
	})
	return response, err
}

func (b viaBrokers) ClientConfigs(ctx context.Context) (clients.Configs, error) {
	configs, err := b.quotas(ctx)
	if err != nil {
		return nil, err
	}
	response, err := askAny[*kmsg.DescribeUserSCRAMCredentialsResponse](ctx, b, &kmsg.DescribeUserSCRAMCredentialsRequest{}, 0)
	if err != nil {
		return configs, err
	}
	for _, result := range response.Results {
		user := clients.User(result.User)
		if configs[user] == nil {
			configs[user] = map[string]string{}
		}
		for _, credential := range result.CredentialInfos {
			configs[user][string(clients.Mechanisms[credential.Mechanism])] = fmt.Sprint("iterations=", credential.Iterations)
		}
	}
	return configs, kafka.ErrorFor(response.ErrorCode, response.ErrorMessage)
}

func (b viaBrokers) quotas(ctx context.Context) (clients.Configs, error) {
	response, err := askAny[*kmsg.DescribeClientQuotasResponse](ctx, b, &kmsg.DescribeClientQuotasRequest{}, 1)
	if err != nil {
		return nil, err
	}
	configs := clients.Configs{}
	for _, entry := range response.Entries {
		var components []clients.Component
		for _, part := range entry.Entity {
			components = append(components, clients.Component{Type: part.Type, Name: part.Name})
		}
		if entity, err := clients.EntityOf(components); err == nil { // Kafka has quotas for addresses too.
			configs[entity] = map[string]string{}
			for _, quota := range entry.Values {
				configs[entity][quota.Key] = strconv.FormatFloat(quota.Value, 'f', -1, 64)
			}
		}
	}
	return configs, kafka.ErrorFor(response.ErrorCode, response.ErrorMessage)
}

func (b viaBrokers) AlterClient(ctx context.Context, change ClientChange) error {
	if err := b.alterQuotas(ctx, change); err != nil {
		return err
	}
	return b.alterPasswords(ctx, change)
}

func (b viaBrokers) alterQuotas(ctx context.Context, change ClientChange) error {
	var entry kmsg.AlterClientQuotasRequestEntry
	for _, component := range change.entity.Components() {
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: component.Type, Name: component.Name})
	}
	for key, value := range change.quotas {
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: value})
	}
	for _, key := range slices.DeleteFunc(slices.Clone(change.remove), isMechanism) {
		present, err := b.quotas(ctx)
		if err == nil {
			err = checkRemovable(key, present[change.entity])
		}
		if err != nil {
			return err
		}
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Remove: true})
	}
	if len(entry.Ops) == 0 {
		return nil
	}
	response, err := askAny[*kmsg.AlterClientQuotasResponse](ctx, b, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}, 1)
	if err != nil {
		return err
	}
	for _, result := range response.Entries {
		err = errors.Join(err, kafka.ErrorFor(result.ErrorCode, result.ErrorMessage))
	}
	return err
}

func (b viaBrokers) alterPasswords(ctx context.Context, change ClientChange) error {
	request, user := &kmsg.AlterUserSCRAMCredentialsRequest{}, change.entity.User.Text
	for number, mechanism := range clients.Mechanisms {
		if slices.Contains(change.remove, string(mechanism)) {
			request.Deletions = append(request.Deletions, kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: user, Mechanism: number})
		}
		for _, p := range change.passwords {
			if p.Mechanism == mechanism {
				request.Upsertions = append(request.Upsertions, kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
					Name: user, Mechanism: number, Iterations: int32(p.Iterations), Salt: p.Salt, SaltedPassword: p.Salted,
				})
			}
		}
	}
	if len(request.Deletions)+len(request.Upsertions) == 0 {
		return nil
	}
	return askController(ctx, b, request, 0, func(response *kmsg.AlterUserSCRAMCredentialsResponse) (err error) {
		for _, result := range response.Results {
			err = errors.Join(err, kafka.ErrorFor(result.ErrorCode, result.ErrorMessage))
		}
		return err
	})
}
