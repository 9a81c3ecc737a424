package migrate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// fingerprint stands for the records on both sides of an offset. Their times are left out, since
// a mirror may change them.
type fingerprint struct {
	kafka.TopicPartition
	Offset int64 `json:"offset"`
	// Before is of the record just before the offset, and After of the first from it on. Each is empty if there is none.
	Before string `json:"before"`
	After  string `json:"after"`
}

func takeFingerprint(ctx context.Context, cluster *route.Cluster, tp kafka.TopicPartition, offset int64, log logRange) (fingerprint, error) {
	f := fingerprint{TopicPartition: tp, Offset: offset}
	if !log.known() {
		return f, errors.New(log.problem.Message)
	}
	err := cluster.Scan(ctx, tp, max(offset-1, int64(log.start)), func(r *record.Record) (more bool, _ error) {
		sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s%s", r.Offset, len(r.Key), r.Key, r.Value))
		if r.Offset < offset {
			f.Before = hex.EncodeToString(sum[:8])
			return true, nil
		}
		f.After = hex.EncodeToString(sum[:8])
		return false, nil
	})
	return f, err
}

// takeTellingFingerprint takes it where the records change: at the offset if they do there, or else as near
// as can be. Among identical records, a shifted copy would look the same.
func takeTellingFingerprint(ctx context.Context, cluster *route.Cluster, tp kafka.TopicPartition, offset int64, log logRange) (fingerprint, error) {
	if !log.known() {
		return fingerprint{}, errors.New(log.problem.Message)
	}
	seen := 0
	for _, reach := range []int64{2, 10_000} {
		change, last := int64(-1), record.Record{}
		seen = 0
		err := cluster.Scan(ctx, tp, max(offset-reach, int64(log.start)), func(r *record.Record) (more bool, _ error) {
			changed := seen > 0 && (!bytes.Equal(r.Key, last.Key) || !bytes.Equal(r.Value, last.Value))
			if changed {
				change = max(last.Offset+1, min(offset, r.Offset))
			}
			seen, last = seen+1, *r
			return change < offset && r.Offset < offset+reach, nil
		})
		if err != nil {
			return fingerprint{}, err
		}
		if change >= 0 {
			return takeFingerprint(ctx, cluster, tp, change, log)
		}
	}
	if seen > 1 {
		return fingerprint{}, fmt.Errorf("the %d records around offset %d are identical", seen, offset)
	}
	return takeFingerprint(ctx, cluster, tp, offset, log)
}

// sameAs reports whether the target has the source's records. If they have none in common, there
// must be none before the offset for a consumer to skip.
func (f fingerprint) sameAs(target fingerprint, targetLog logRange) bool {
	compared := false
	for _, pair := range [][2]string{{f.Before, target.Before}, {f.After, target.After}} {
		if pair[0] != "" && pair[1] != "" {
			if compared = true; pair[0] != pair[1] {
				return false
			}
		}
	}
	return compared || int64(targetLog.start) >= f.Offset
}

// origin is the cluster whose offsets are being moved to another.
type origin interface {
	// fingerprint gives that of an offset, or of another in the partition that can stand for it.
	fingerprint(ctx context.Context, tp kafka.TopicPartition, offset int64) (fingerprint, error)
}

type liveOrigin struct{ logs *logs }

func (o liveOrigin) fingerprint(ctx context.Context, tp kafka.TopicPartition, offset int64) (fingerprint, error) {
	return takeTellingFingerprint(ctx, o.logs.cluster, tp, offset, o.logs.ranges(ctx, tp.Topic).of(tp))
}

// exportedOrigin is the fingerprints in a JSON export.
type exportedOrigin map[kafka.TopicPartition]fingerprint

func (o exportedOrigin) fingerprint(_ context.Context, tp kafka.TopicPartition, _ int64) (fingerprint, error) {
	if f, found := o[tp]; found {
		return f, nil
	}
	return fingerprint{}, errors.New("the export has no record of this partition")
}

// compareRecords finds out whether an offset means the same in both clusters. A zero Problem says that it does.
func compareRecords(ctx context.Context, from origin, to *route.Cluster, tp kafka.TopicPartition, offset Offset, log logRange) Problem {
	const remedy = "; --trust-offsets copies it all the same"
	theirs, err := from.fingerprint(ctx, tp, int64(offset))
	var ours fingerprint
	if err == nil {
		ours, err = takeFingerprint(ctx, to, tp, theirs.Offset, log)
	}
	switch {
	case err != nil:
		return Problem{CodeRecordsUnknown, "the two clusters' records cannot be compared: " + err.Error() + remedy}
	case !theirs.sameAs(ours, log):
		return Problem{CodeRecordsDiffer, fmt.Sprintf("the two clusters do not hold the same records at offset %d", theirs.Offset) + remedy}
	}
	return Problem{}
}
