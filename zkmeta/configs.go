package zkmeta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// The types of Entity.
const (
	EntityTopics  = "topics"
	EntityBrokers = "brokers"
)

const configChangePrefix = "config_change_"

// Entity is something that has settings under /config.
type Entity struct{ Type, Name string }

// TopicEntity stands for one topic's settings.
func TopicEntity(name string) Entity { return Entity{EntityTopics, name} }

// BrokerEntity stands for one broker's dynamic settings, or with -1, for those of every broker.
func BrokerEntity(id int32) Entity {
	if id < 0 {
		return Entity{EntityBrokers, "<default>"}
	}
	return Entity{EntityBrokers, znode.Decimal(id)}
}

func (e Entity) path() string { return znode.EntityPath(e.Type, e.Name) }

func (e Entity) checkedPath() (string, error) {
	if err := znode.CheckStep("entity type", e.Type); err != nil {
		return "", err
	}
	name := e.Name
	if user, client, both := strings.Cut(name, "/clients/"); both && e.Type == "users" { // The quotas of one user's client id.
		if err := znode.CheckStep("entity", client); err != nil {
			return "", err
		}
		name = user
	}
	return e.path(), znode.CheckStep("entity", name)
}

type configNode struct {
	Version int               `json:"version"`
	Config  map[string]string `json:"config"`
}

func encodeConfig(config map[string]string) []byte {
	if config == nil {
		config = map[string]string{}
	}
	return znode.Encode(configNode{Version: 1, Config: config})
}

func decodeConfig(from Node) (map[string]string, error) {
	config := map[string]string{}
	if len(from.Data) == 0 {
		return config, nil
	}
	node, err := znode.DecodeObject[configNode](from.Data)
	if err != nil || node.Config == nil {
		return config, err
	}
	return node.Config, nil
}

// Config reads an entity's settings. Without a znode there are none.
func (r Reader) Config(ctx context.Context, entity Entity) (map[string]string, error) {
	configs, err := r.Configs(ctx, []Entity{entity})
	return configs[entity], err
}

// Configs reads the settings of many entities. Only those with a malformed znode are left out.
func (r Reader) Configs(ctx context.Context, entities []Entity) (map[Entity]map[string]string, error) {
	configs := make(map[Entity]map[string]string, len(entities))
	for _, entity := range entities {
		configs[entity] = map[string]string{}
	}
	err := decodeEach(ctx, r, entities, Entity.checkedPath, func(entity Entity, node Node) (err error) {
		if configs[entity], err = decodeConfig(node); err != nil {
			delete(configs, entity)
		}
		if err != nil && entity.Type != EntityTopics {
			return errSecretContent
		}
		return err
	})
	if errs.Unless(err, ErrMalformed) != nil {
		return nil, err
	}
	return configs, err
}

// UpdateConfig changes an entity's settings and notifies the brokers. It calls edit with the
// present settings, and again if they change meanwhile or an answer is lost, so an edit must be
// safe to repeat. An error from edit writes nothing.
// A malformed znode counts as empty, so that it can be repaired. A topic must exist (ErrNoNode).
func (c *Conn) UpdateConfig(ctx context.Context, entity Entity, edit func(config map[string]string) error) error {
	path, err := entity.checkedPath()
	if err != nil {
		return err
	}
	notice, err := c.configChangeOp(ctx, entity)
	if err != nil {
		return err
	}
	for {
		node, err := c.optionalNode(ctx, path)
		if err != nil {
			return err
		}
		config, err := decodeConfig(node)
		if err != nil {
			c.log.Warnf("Replacing the malformed znode %s", path)
		}
		if err := edit(config); err != nil {
			return err
		}
		ops := []Op{node.ReplaceOp(znode.Overlay(node.Data, encodeConfig(config))), notice}
		if entity.Type == EntityTopics {
			ops = append(ops, CheckOp(znode.TopicPath(entity.Name), AnyVersion))
		}
		if err := c.multiWithParents(ctx, ops...); !errs.IsAny(err, ErrBadVersion, ErrNodeExists, ErrUnknownOutcome) {
			return err
		}
	}
}

type configChangeNode struct {
	Version int    `json:"version"`
	Type    string `json:"entity_type,omitempty"`
	Name    string `json:"entity_name,omitempty"`
	Path    string `json:"entity_path,omitempty"`
}

// configChangeOp words a notice so that the cluster's brokers understand it. Kafka 0.8, known by
// its lack of /config/clients, reads only a bare name; 0.9 and 0.10.0 read only version 1.
func (c *Conn) configChangeOp(ctx context.Context, entity Entity) (Op, error) {
	data := znode.Encode(configChangeNode{Version: 2, Path: entity.Type + "/" + entity.Name})
	if entity.Type == EntityTopics {
		data = znode.Encode(configChangeNode{Version: 1, Type: entity.Type, Name: entity.Name})
		if _, err := c.Stat(ctx, znode.ClientConfigsPath); errors.Is(err, ErrNoNode) {
			data = znode.Encode(entity.Name)
		} else if err != nil {
			return Op{}, err
		}
	}
	return SequentialOp(znode.Child(znode.ConfigChangesPath, configChangePrefix), data), nil
}

func decodeConfigChange(from Node) (Entity, error) {
	var entity Entity
	if json.Unmarshal(from.Data, &entity.Name) == nil {
		entity.Type = EntityTopics
	} else if node, err := znode.DecodeObject[configChangeNode](from.Data); err != nil {
		return Entity{}, err
	} else if node.Path != "" {
		entity.Type, entity.Name, _ = strings.Cut(node.Path, "/")
		entity.Name, _, _ = strings.Cut(entity.Name, "/") // users/<user>/clients/<client>
	} else {
		entity = Entity{node.Type, node.Name}
	}
	_, err := entity.checkedPath()
	return entity, err
}

// ConfigChanges lists the entities named by notices numbered above after, and the number of the
// last notice. Start from -1. Notices are removed after 15 minutes, so on a new session read
// every entity again.
func (r Reader) ConfigChanges(ctx context.Context, after int64) (changed []Entity, last int64, err error) {
	names, err := r.optionalChildren(ctx, znode.ConfigChangesPath)
	if err != nil {
		return nil, after, err
	}
	var fresh []string
	last = after
	for _, name := range names {
		if number, err := strconv.ParseInt(strings.TrimPrefix(name, configChangePrefix), 10, 64); err == nil && number > after {
			fresh = append(fresh, name)
			last = max(last, number)
		}
	}
	seen := map[Entity]bool{}
	err = decodeEach(ctx, r.unwatched(), fresh, under(znode.ConfigChangesPath), func(_ string, node Node) error {
		entity, err := decodeConfigChange(node)
		if err == nil && !seen[entity] {
			seen[entity] = true
			changed = append(changed, entity)
		}
		return err
	})
	if errs.Unless(err, ErrMalformed) != nil {
		return nil, after, fmt.Errorf("read the changes of settings: %w", err)
	}
	return changed, last, err
}
