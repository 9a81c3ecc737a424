package acls

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// Add stores an ACL, unless it is there already.
func Add(ctx context.Context, conn *zkmeta.Conn, acl Binding) error {
	if err := errors.Join(acl.Pattern.validate(), acl.Entry.validate()); err != nil {
		return err
	}
	held, err := hold.Read(ctx, conn.Reader)
	if err != nil {
		return err
	}
	if held.Active() && !acl.isKnownToKafka09() {
		return invalid("the cluster keeps the formats of Kafka %s, whose ACLs have no prefixes, and fewer resource types and operations; %s",
			held.Release, kafka.RaiseAdvice)
	}
	return edit(ctx, conn, acl.Pattern, func(entries []Entry) []Entry {
		if slices.Contains(entries, acl.Entry) {
			return entries
		}
		return append(entries, acl.Entry)
	})
}

// isKnownToKafka09 holds for Kafka 0.10 too. Those do not start with a word that they lack, and pass over a prefixed denial.
func (b Binding) isKnownToKafka09() bool {
	return !b.IsPrefixed() && b.Type <= kmsg.ACLResourceTypeCluster && b.Operation <= kmsg.ACLOperationClusterAction
}

// Remove deletes the ACLs that pass a filter, and returns them. After an error, it returns those
// that it had deleted by then.
func Remove(ctx context.Context, conn *zkmeta.Conn, filter Filter) (removed []Binding, err error) {
	patterns, err := matchingPatterns(ctx, conn.Reader, filter)
	if err != nil {
		return nil, err
	}
	var malformed error
	for _, pattern := range patterns {
		var matched []Binding
		err := edit(ctx, conn, pattern, func(entries []Entry) []Entry {
			matched = append(matched, Set{pattern: entries}.Select(filter)...)
			return slices.DeleteFunc(entries, filter.matchesEntry)
		})
		if errors.Is(err, zkmeta.ErrMalformed) { // It must not keep a right from being revoked elsewhere.
			malformed = errors.Join(malformed, err)
		} else if err != nil {
			return removed, err
		}
		slices.SortFunc(matched, compareBindings)
		removed = append(removed, slices.Compact(matched)...)
	}
	return removed, malformed
}

// edit calls change again if the znode changes meanwhile. A change either adds entries or drops some.
func edit(ctx context.Context, conn *zkmeta.Conn, pattern Pattern, change func([]Entry) []Entry) error {
	for {
		nodes, err := conn.GetAll(ctx, []string{pattern.Path()})
		if err != nil {
			return err
		}
		node := nodes[0]
		before, err := decodeEntries(node)
		if err != nil {
			return err
		}
		switch after := change(slices.Clone(before)); {
		case len(after) == len(before):
			return nil
		case !node.Exists:
			err = conn.Create(ctx, node.Path, encodeEntries(after), pattern.noticeOp())
		case len(after) == 0 && node.Stat.NumChildren == 0:
			err = conn.Multi(ctx, zkmeta.DeleteOp(node.Path, node.Stat.Version), pattern.noticeOp())
		default:
			err = conn.Multi(ctx, node.ReplaceOp(encodeEntries(after)), pattern.noticeOp())
		}
		if errors.Is(err, zkmeta.ErrTooLarge) {
			return invalid("the ACLs of %s would not fit in a znode", pattern.Name)
		}
		if !errs.IsAny(err, zkmeta.ErrBadVersion, zkmeta.ErrNodeExists, zkmeta.ErrNoNode, zkmeta.ErrUnknownOutcome) {
			return err
		}
	}
}

// PurgeNotices removes the notices that Kafka's brokers would have removed by now.
func PurgeNotices(ctx context.Context, conn *zkmeta.Conn, now time.Time) error {
	const keptFor = 15 * time.Minute
	for _, parent := range []string{znode.ACLChangesPath, znode.ExtendedACLChangesPath} {
		notices, err := conn.ChildNodes(ctx, parent)
		if errs.Unless(err, zkmeta.ErrNoNode) != nil {
			return err
		}
		var deletions []zkmeta.Op
		for _, notice := range notices {
			if now.Sub(notice.Stat.Created) > keptFor {
				deletions = append(deletions, zkmeta.DeleteOp(notice.Path, zkmeta.AnyVersion))
			}
		}
		for batch := range slices.Chunk(deletions, znode.BatchSize) {
			// Another broker may be at it too. What is left goes next time.
			if err := conn.Multi(ctx, batch...); errs.Unless(err, zkmeta.ErrNoNode, zkmeta.ErrUnknownOutcome) != nil {
				return err
			}
		}
	}
	return nil
}
