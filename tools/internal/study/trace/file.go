package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sirupsen/logrus"
)

const (
	// formatVersion is the field "trace" of every line.
	formatVersion = 1
	linePrefix    = `{"trace":`
	// maxFileBytes is what one run may write.
	maxFileBytes = 256 << 20
	queueLength  = 4096
)

// line is an exchange, or the count of those that are missing at its place.
type line struct {
	Version int `json:"trace"`
	*Exchange
	Dropped int64 `json:"dropped,omitempty"`
}

// File writes a JSON object for each exchange. A slow disk loses exchanges, and holds up no traffic.
type File struct {
	out   io.WriteCloser
	log   logrus.FieldLogger
	queue chan Exchange
	done  chan struct{}
	// offered is the Seq of the last exchange that add was given.
	offered int64

	// These belong to the writing goroutine until done is closed.
	room             int
	written, dropped int64 // written is the Seq that the file accounts for.
	err              error
}

// OpenFile adds to an earlier trace, and refuses a file that holds anything else.
func OpenFile(path string, log logrus.FieldLogger) (*File, error) {
	// A pipe that was open for reading too would never report that its reader has gone.
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the trace: %w", err)
	}
	if err := prepareToAppend(out); err != nil {
		return nil, errors.Join(err, out.Close())
	}
	return newFile(out, maxFileBytes, log), nil
}

func prepareToAppend(out *os.File) error {
	info, err := out.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return err
	}
	earlier, err := os.Open(out.Name())
	if err != nil {
		return err
	}
	defer func() { _ = earlier.Close() }() // It was only read.
	start, end := make([]byte, min(int64(len(linePrefix)), info.Size())), make([]byte, 1)
	if _, err := earlier.ReadAt(start, 0); err != nil {
		return err
	}
	if string(start) != linePrefix {
		return fmt.Errorf("%s exists, and is not a trace: choose another file", out.Name())
	}
	if _, err := earlier.ReadAt(end, info.Size()-1); err != nil || end[0] == '\n' {
		return err
	}
	_, err = out.WriteString("\n") // A full disk cut the last line short.
	return err
}

func newFile(out io.WriteCloser, room int, log logrus.FieldLogger) *File {
	f := &File{out: out, log: log, room: room, queue: make(chan Exchange, queueLength), done: make(chan struct{})}
	go func() {
		defer close(f.done)
		for e := range f.queue {
			f.write(e)
		}
	}()
	return f
}

// add is called in the order of Seq, by one goroutine at a time.
func (f *File) add(e Exchange) {
	f.offered = e.Seq
	select {
	case f.queue <- e:
	default: // The writer will see the gap in Seq.
	}
}

func (f *File) write(e Exchange) {
	if f.room <= 0 || f.err != nil {
		return
	}
	f.noteDropped(e.Seq - 1)
	f.writeLine(line{Exchange: &e})
	f.written = e.Seq
	switch {
	case f.err != nil:
		f.log.Warnf("The trace file ends here: %v", f.err)
	case f.room <= 0:
		f.log.Warn("The trace file has reached its limit; from here on it only counts exchanges")
	}
}

// noteDropped accounts for the exchanges up to seq that were not written.
func (f *File) noteDropped(seq int64) {
	if missing := seq - f.written; missing > 0 {
		f.dropped += missing
		f.writeLine(line{Dropped: missing})
	}
}

func (f *File) writeLine(l line) {
	l.Version = formatVersion
	text, err := json.Marshal(l)
	if err == nil && f.err == nil {
		_, err = f.out.Write(append(text, '\n'))
	}
	f.room -= len(text) + 1
	f.err = errors.Join(f.err, err)
}

// Close writes what is left. Close the Recorder first.
func (f *File) Close() error {
	close(f.queue)
	<-f.done
	f.noteDropped(f.offered)
	if f.dropped > 0 {
		f.log.Warnf("The trace file lacks %d of %d exchanges", f.dropped, f.offered)
	}
	if err := errors.Join(f.err, f.out.Close()); err != nil {
		return fmt.Errorf("write the trace: %w", err)
	}
	return nil
}
