// Package dumplog prints the files of a log directory as Kafka's DumpLogSegments does: batches
// as in 2.4, and the messages of older formats as in 0.8. It only reads.
package dumplog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/gregor/gregor/internal/commitlog/format"
)

// Options says how much to print.
type Options struct {
	Records bool // each record, not only each batch
	Data    bool // keys and values too; implies Records
	Offsets bool // decode them as those of __consumer_offsets; implies Data
	// SanityCheck checks indexes against their segment without listing their entries.
	SanityCheck bool
}

type dumper struct {
	Options
	out io.Writer
}

// Dump prints a file, or each file of a partition's directory. It prints all that it can, and
// returns what it found wrong.
func Dump(out io.Writer, path string, options Options) error {
	options.Data = options.Data || options.Offsets
	options.Records = options.Records || options.Data
	buffered := bufio.NewWriter(out)
	d := dumper{options, buffered}
	return errors.Join(d.path(path), buffered.Flush())
}

func (d dumper) path(path string) error {
	if info, err := os.Stat(path); err != nil {
		return err
	} else if !info.IsDir() {
		return d.file(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	var problems []error
	for _, entry := range entries {
		if _, dump := d.printer(entry.Name()); dump != nil {
			problems = append(problems, d.file(filepath.Join(path, entry.Name())))
		}
	}
	if len(problems) == 0 {
		return fmt.Errorf("%s holds no segment; name a partition's directory, such as haha-0", path)
	}
	return errors.Join(problems...)
}

func (d dumper) file(path string) error {
	base, dump := d.printer(filepath.Base(path))
	if dump == nil {
		return fmt.Errorf("%s: want a name of 20 digits and .log, .index, .timeindex, .txnindex or .snapshot", path)
	}
	fmt.Fprintln(d.out, "Dumping", path)
	if err := dump(path, base); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (d dumper) printer(name string) (base int64, dump func(path string, base int64) error) {
	base, suffix, ok := format.ParseFileName(name)
	if !ok {
		return 0, nil
	}
	switch suffix {
	case format.Log:
		return base, d.segment
	case format.OffsetIndex, format.TimeIndex:
		return base, d.index
	case format.TxnIndex:
		return base, d.txnIndex
	case format.Snapshot:
		return base, d.snapshot
	}
	return 0, nil
}

func (d dumper) txnIndex(path string, _ int64) error {
	data, err := os.ReadFile(path)
	for position := 0; position < len(data); position += format.AbortedTxnSize {
		txn, ok := format.DecodeAbortedTxn(data[position:])
		if !ok {
			return fmt.Errorf("position %d holds no aborted transaction", position)
		}
		fmt.Fprintf(d.out, "version: 0 producerId: %d firstOffset: %d lastOffset: %d lastStableOffset: %d\n",
			txn.ProducerID, txn.FirstOffset, txn.LastOffset, txn.LastStableOffset)
	}
	return err
}

func (d dumper) snapshot(path string, _ int64) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	entries, err := format.DecodeSnapshot(data)
	for _, e := range entries {
		transaction := "None"
		if e.InTransaction() {
			transaction = fmt.Sprintf("Some(%d)", e.TxnFirstOffset)
		}
		fmt.Fprintf(d.out, "producerId: %d producerEpoch: %d coordinatorEpoch: %d currentTxnFirstOffset: %s "+
			"firstSequence: %d lastSequence: %d lastOffset: %d offsetDelta: %d timestamp: %d\n",
			e.ProducerID, e.Epoch, e.CoordinatorEpoch, transaction,
			(e.LastSequence-e.OffsetDelta)&math.MaxInt32, e.LastSequence, e.LastOffset, e.OffsetDelta, e.Timestamp)
	}
	return err
}

// findings keeps the first thing wrong with a file, and counts the rest.
type findings struct {
	first error
	more  int
}

func (f *findings) add(err error) {
	if f.first == nil {
		f.first = err
	} else if err != nil {
		f.more++
	}
}

func (f *findings) err() error {
	if f.more > 0 {
		return fmt.Errorf("%w (and %d more)", f.first, f.more)
	}
	return f.first
}
