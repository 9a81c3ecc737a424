package commitlog

import (
	"fmt"
	"math"
	"path/filepath"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
)

// A segment that ends before the next one begins is how a missing segment shows. Our cleaner never
// leaves one so, but Kafka's does. gregor-joined-from tells the two apart: it has the offset after
// the last such segment, and how far compaction had come. If that is now further, Kafka has been at the log.
// Where no empty batch can end a segment, as in the old formats, a third number says up to where we too left gaps.

// joinsNext reports whether a sealed segment must reach the offset where its range ends.
func (l *Log) joinsNext(limit int64) bool {
	return limit > max(l.gapsTo.Load(), min(l.joinedFrom.Load(), l.compactedTo.Load()))
}

// saveJoinedFrom belongs before compactedTo is moved up, so that no checkpoint is ahead of the file.
func (l *Log) saveJoinedFrom(joinedFrom, compactedTo int64) error {
	data := format.EncodeCopy(fmt.Appendf(nil, "%d %d %d", joinedFrom, compactedTo, l.gapsTo.Load()))
	if err := disk.Replace(l.store.disk, filepath.Join(l.path, format.JoinedFile), data); err != nil {
		return l.dir.writeFailed(err)
	}
	l.joinedFrom.Store(joinedFrom)
	return nil
}

// allowGapBefore comes before a segment is replaced by one that ends short of its limit. It needs reshaping.
func (l *Log) allowGapBefore(limit int64) error {
	l.gapsTo.Store(max(limit, l.gapsTo.Load()))
	return l.saveJoinedFrom(l.joinedFrom.Load(), l.compactedTo.Load())
}

func (l *Log) loadJoinedFrom(files listing) error {
	l.joinedFrom.Store(math.MaxInt64)
	data, err := l.readSealed(files, format.JoinedFile)
	if data == nil {
		return err
	}
	var joinedFrom, compactedTo, gapsTo int64
	if _, err := fmt.Sscan(string(data), &joinedFrom, &compactedTo, &gapsTo); err != nil {
		return fmt.Errorf("%s of %s: %w", format.JoinedFile, l.path, err)
	}
	l.gapsTo.Store(gapsTo)
	if l.compactedTo.Load() <= compactedTo {
		l.joinedFrom.Store(joinedFrom)
	}
	return nil
}
