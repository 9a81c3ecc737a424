package liveconfig

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/zkmeta"
)

// follower keeps a cache up to date within one ZooKeeper session.
type follower struct {
	cache    *Cache
	conn     *zkmeta.Conn
	brokerID int32
	target   Target
}

// Load reads everything afresh, since notices may have been purged while there was no session.
func (c *Cache) Load(ctx context.Context, conn *zkmeta.Conn, brokerID int32, target Target) error {
	f := follower{cache: c, conn: conn, brokerID: brokerID, target: target}
	if _, err := f.readHold(ctx, conn.Reader); err != nil {
		return err
	}
	if err := f.readQuotas(ctx); err != nil {
		return err
	}
	entities, err := f.allEntities(ctx)
	if err != nil {
		return err
	}
	return f.apply(ctx, entities)
}

// Follow applies the notices that ZooKeeper has, and then each new one, until the session or ctx ends.
// It calls witness first, so that a ZooKeeper that goes back to older settings is noticed.
func (c *Cache) Follow(ctx context.Context, conn *zkmeta.Conn, brokerID int32, target Target, witness func() error) error {
	f := follower{cache: c, conn: conn, brokerID: brokerID, target: target}
	watcher := conn.Watch()
	defer watcher.Close()
	for applied := int64(-1); ; {
		changed, last, err := watcher.ConfigChanges(ctx, applied)
		if errors.Is(err, zkmeta.ErrMalformed) {
			c.log.Warnf("skipping a notice of changed settings: %v", err)
		} else if err != nil {
			return err
		}
		switch holdChanged, err := f.readHold(ctx, watcher.Reader); {
		case errors.Is(err, zkmeta.ErrMalformed):
			c.log.Warnf("keeping the formats as they are: %v", err)
		case err != nil:
			return err
		case holdChanged:
			changed = append(changed, zkmeta.BrokerEntity(allBrokers))
		}
		if len(changed) > 0 {
			if err := witness(); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(changed, func(e zkmeta.Entity) bool { return e.Type == clients.TypeUsers || e.Type == clients.TypeClients }) {
			if err := f.readQuotas(ctx); err != nil {
				return err
			}
		}
		if err := f.apply(ctx, changed); err != nil {
			return err
		}
		applied = last
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-watcher.Changed():
		}
	}
}

func (f *follower) readHold(ctx context.Context, r zkmeta.Reader) (changed bool, err error) {
	held, err := hold.Read(ctx, r)
	if err != nil {
		return false, err
	}
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	changed, c.hold = held != c.hold, held
	return changed, nil
}

func (f *follower) readQuotas(ctx context.Context) error {
	configs, err := clients.ReadAll(ctx, f.conn.Reader)
	if errs.IsAny(err, zkmeta.ErrMalformed, zkmeta.ErrNoAuth) {
		f.cache.log.Warnf("skipping quotas: %v", err)
	} else if err != nil {
		return err
	}
	if ignored := f.cache.quotas.Set(configs); len(ignored) > 0 {
		f.cache.log.Warnf("%d quotas have no effect in Gregor, such as %s", len(ignored), slices.Min(ignored))
	}
	return nil
}

func (f *follower) apply(ctx context.Context, changed []zkmeta.Entity) error {
	changed, err := f.reread(ctx, changed)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(changed, func(e zkmeta.Entity) bool { return e.Type == zkmeta.EntityBrokers }) {
		f.target.SetThrottles(f.cache.layBroker(f.brokerID))
		f.target.Reconfigure("")
		return nil
	}
	for _, entity := range changed {
		if entity.Type == zkmeta.EntityTopics {
			f.target.Reconfigure(entity.Name)
		}
	}
	return nil
}

func (f *follower) allEntities(ctx context.Context) ([]zkmeta.Entity, error) {
	c := f.cache
	entities := []zkmeta.Entity{zkmeta.BrokerEntity(allBrokers), zkmeta.BrokerEntity(f.brokerID)}
	present := map[string]bool{}
	if c.withUsers {
		users, err := f.conn.Children(ctx, "/config/"+entityUsers)
		if err != nil && !errors.Is(err, zkmeta.ErrNoNode) {
			return nil, err
		}
		for _, user := range users {
			entities = append(entities, zkmeta.Entity{Type: entityUsers, Name: user})
			present[clients.NameOfNode(user).Text] = true
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entities, func(e zkmeta.Entity, _ map[string]string) bool { return e.Type == entityUsers && !present[e.Name] })
	for topic := range c.topicIDs {
		entities = append(entities, zkmeta.TopicEntity(topic))
	}
	return entities, nil
}

// reread reads the entities that concern this broker, and returns those.
func (f *follower) reread(ctx context.Context, entities []zkmeta.Entity) ([]zkmeta.Entity, error) {
	c := f.cache
	c.reading.Lock()
	defer c.reading.Unlock()
	entities = slices.DeleteFunc(entities, func(e zkmeta.Entity) bool { return !f.concerns(e) })
	return entities, c.read(ctx, f.conn, entities)
}

func (f *follower) concerns(entity zkmeta.Entity) bool {
	switch entity.Type {
	case zkmeta.EntityTopics:
		f.cache.mu.RLock()
		defer f.cache.mu.RUnlock()
		_, held := f.cache.topicIDs[entity.Name]
		return held
	case entityUsers:
		return f.cache.withUsers
	}
	return entity == zkmeta.BrokerEntity(allBrokers) || entity == zkmeta.BrokerEntity(f.brokerID)
}
