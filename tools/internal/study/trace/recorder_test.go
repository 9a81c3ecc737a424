package trace

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/test/testenv"
)

func recordMany(r *Recorder, count int, e Exchange, from string) {
	for range count {
		r.record(e, Party{Name: from, Kind: ClientKind}, brokerParty(1))
	}
}

func TestTheTailIsBoundedAndSaysWhatItDropped(t *testing.T) {
	r := newRecorder(t, Config{Observers: []string{"console"}})
	recordMany(r, 1, Exchange{Name: "Produce"}, "console")
	recordMany(r, 5, Exchange{Name: "Heartbeat", Routine: true}, "gone")
	recordMany(r, tailLength, Exchange{Name: "Metadata"}, "console")
	tail := r.Since(0)
	testenv.WantEqual(t, "kept, dropped and last", []int64{int64(len(tail.Exchanges)), tail.Dropped, tail.Last}, []int64{tailLength + 1, 5, tailLength + 6})
	testenv.WantEqual(t, "the oldest", tail.Exchanges[0].Name, "Produce")
	testenv.WantEqual(t, "parties", tail.Parties, []Party{brokerParty(1), {Name: "console", Kind: ClientKind}})
	testenv.WantEqual(t, "dropped since 4", r.Since(4).Dropped, 2)
	testenv.WantEqual(t, "after the last", len(r.Since(tail.Last).Exchanges), 0)
}

// disk is a file that can hang, or fail.
type disk struct {
	testenv.Buffer
	ready chan struct{}
	err   error
}

func (d *disk) Close() error { return nil }

func (d *disk) Write(p []byte) (int, error) {
	<-d.ready
	if d.err != nil {
		return 0, d.err
	}
	return d.Buffer.Write(p)
}

func TestTheFileAccountsForEveryExchange(t *testing.T) {
	const total = 2 * queueLength
	for what, room := range map[string]int{"a disk that hangs": maxFileBytes, "a file at its limit": 1000} {
		out := &disk{ready: make(chan struct{})}
		file := newFile(out, room, logging.Silent())
		recordMany(newRecorder(t, Config{File: file}), total, Exchange{Name: "Produce"}, "app")
		close(out.ready)
		testenv.Must(t, file.Close())
		var written, dropped int64
		for text := range strings.Lines(out.String()) {
			var l struct{ Trace, Seq, Dropped int64 }
			testenv.Must(t, json.Unmarshal([]byte(text), &l))
			testenv.WantEqual(t, "version", l.Trace, 1)
			written, dropped = written+min(l.Seq, 1), dropped+l.Dropped
		}
		if written == 0 || dropped == 0 || written+dropped != total || len(out.String()) > room+500 {
			t.Errorf("%s: %d written and %d dropped of %d, in %d bytes", what, written, dropped, total, len(out.String()))
		}
	}
}

func TestAFailedWriteIsAnError(t *testing.T) {
	out := &disk{ready: make(chan struct{}), err: errors.New("disk full")}
	close(out.ready)
	file := newFile(out, maxFileBytes, logging.Silent())
	recordMany(newRecorder(t, Config{File: file}), 2, Exchange{}, "app")
	testenv.WantError(t, file.Close(), "disk full")
}

func TestAPipeWhoseReaderHasGoneEndsTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	testenv.Must(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	testenv.Must(t, err)
	file, err := OpenFile(path, logging.Silent())
	testenv.Must(t, err)
	testenv.Must(t, reader.Close())
	recordMany(newRecorder(t, Config{File: file}), 1, Exchange{}, "app")
	testenv.WantErrorIs(t, file.Close(), syscall.EPIPE)
}

func TestOnlyATraceIsAddedTo(t *testing.T) {
	for before, isTrace := range map[string]bool{"": true, `{"trace":1}` + "\n": true, `{"trace":1,"se`: true, `{"version":1}`: false, "x": false} {
		path := testenv.WriteFile(t, "file", before)
		file, err := OpenFile(path, logging.Silent())
		want := before
		if isTrace {
			testenv.Must(t, err)
			recordMany(newRecorder(t, Config{File: file}), 1, Exchange{}, "app")
			testenv.Must(t, file.Close())
			want = strings.TrimLeft(strings.TrimSpace(before)+"\n", "\n") + `{"trace":1,"seq":1,`
		} else {
			testenv.WantError(t, err, "is not a trace")
		}
		after, err := os.ReadFile(path)
		testenv.Must(t, err)
		if !strings.HasPrefix(string(after), want) || !isTrace && string(after) != before {
			t.Errorf("%q became %q", before, after)
		}
	}
}
