package dumplog

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

func (d dumper) index(path string, base int64) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	layout := format.IndexLayout{BaseOffset: base, ByTime: strings.HasSuffix(path, format.TimeIndex)}
	entries := layout.Rising(data)
	if !d.SanityCheck {
		line := "offset: %d position: %d\n"
		if layout.ByTime {
			line = "timestamp: %d offset: %d\n"
		}
		for _, entry := range entries {
			fmt.Fprintf(d.out, line, entry.Key, entry.Value)
		}
	}
	if rest := data[len(entries)*layout.EntrySize():]; len(rest)%layout.EntrySize() != 0 || len(bytes.Trim(rest, "\x00")) > 0 {
		return fmt.Errorf("entry %d is cut short or out of order; a broker rebuilds an index that is removed", len(entries)+1)
	}
	segment := strings.TrimSuffix(path, filepath.Ext(path)) + format.Log
	if err := compare(entries, layout, segment); err != nil {
		return err
	}
	if d.SanityCheck {
		fmt.Fprintln(d.out, path, "passed sanity check.")
	}
	return nil
}

// compare checks that each entry describes a batch of the segment.
func compare(entries []format.IndexEntry, layout format.IndexLayout, segment string) error {
	err := eachBatch(segment, func(batch record.Batch, position int64) {
		if len(entries) == 0 {
			return
		}
		entry := entries[0]
		// An offset entry may name a later batch of the same write, or an earlier message of the same wrapper.
		if layout.ByTime && entry.Key == batch.MaxTimestamp() && entry.Value <= batch.LastOffset() ||
			!layout.ByTime && entry.Value == position && (entry.Key >= batch.BaseOffset() || batch.Legacy()) {
			entries = entries[1:]
		}
	})
	switch _, unreadable := errors.AsType[*fs.PathError](err); {
	case unreadable:
		return fmt.Errorf("cannot compare it with its segment: %w", err)
	case err != nil: // The segment's own dump says how, so a directory's would say it three times.
		return errors.New("its segment is damaged")
	case len(entries) > 0:
		return fmt.Errorf("the entry for offset %d matches no batch; a broker rebuilds an index that is removed", layout.Offset(entries[0]))
	}
	return nil
}
