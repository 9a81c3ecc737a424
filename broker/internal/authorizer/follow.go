package authorizer

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/zkmeta"
)

// Load reads every ACL.
func (a *Authorizer) Load(ctx context.Context, conn *zkmeta.Conn) error {
	return a.reload(ctx, conn.Reader, map[string]bool{})
}

// Follow applies each change of an ACL's znode, until the session or ctx ends.
func (a *Authorizer) Follow(ctx context.Context, conn *zkmeta.Conn) error {
	watcher := conn.Watch()
	defer watcher.Close()
	purge := time.NewTicker(5 * time.Minute)
	defer purge.Stop()
	watched := map[string]bool{}
	for {
		for _, change := range watcher.Take() {
			delete(watched, change.Path)
		}
		if err := a.reload(ctx, watcher.Reader, watched); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-watcher.Changed():
		case now := <-purge.C:
			if err := acls.PurgeNotices(ctx, conn, now); err != nil {
				return err
			}
		}
	}
}

// reload lists the patterns, and reads those whose paths are not known to be unchanged. It adds these to the known.
func (a *Authorizer) reload(ctx context.Context, r zkmeta.Reader, unchanged map[string]bool) error {
	a.reading.Lock()
	defer a.reading.Unlock()
	listed, err := acls.Patterns(ctx, r)
	if err != nil {
		return err
	}
	before, kept := a.rules.Load().set, acls.Set{}
	var stale []acls.Pattern
	for _, pattern := range listed {
		if entries, known := before[pattern]; known && unchanged[pattern.Path()] {
			kept[pattern] = entries
		} else {
			stale = append(stale, pattern)
			unchanged[pattern.Path()] = true
		}
	}
	return a.readOver(ctx, r, kept, stale)
}

// Refresh puts a change that this broker has made in force here, without waiting for Follow.
func (a *Authorizer) Refresh(ctx context.Context, conn *zkmeta.Conn, patterns []acls.Pattern) error {
	a.reading.Lock()
	defer a.reading.Unlock()
	return a.readOver(ctx, conn.Reader, maps.Clone(a.rules.Load().set), patterns)
}

// readOver puts a set in force, with some patterns as ZooKeeper has them. The caller holds a.reading.
func (a *Authorizer) readOver(ctx context.Context, r zkmeta.Reader, set acls.Set, patterns []acls.Pattern) error {
	read, err := acls.Read(ctx, r, patterns)
	if errors.Is(err, zkmeta.ErrMalformed) {
		a.log.Errorf("only super.users may use the resources of these ACLs until they are repaired: %v", err)
	} else if err != nil {
		return err
	}
	maps.Copy(set, read)
	a.rules.Store(newRules(set, a.config.OpenByDefault))
	return nil
}
