package feed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestLinesBecomeRecords(t *testing.T) {
	type properties = map[string]string
	all := properties{"parse.key": "true", "parse.headers": "TRUE", "null.marker": "~"}
	for _, c := range []struct {
		properties properties
		line       string
		want       producer.Record
		refusal    string
	}{
		{nil, "", producer.Record{Value: []byte{}}, ""},
		{nil, "a\tb", producer.Record{Value: []byte("a\tb")}, ""},
		{properties{"parse.key": "true"}, "\ta\tb", producer.Record{Key: []byte{}, Value: []byte("a\tb")}, ""},
		{properties{"parse.key": "true", "key.separator": " "}, "k v w", producer.Record{Key: []byte("k"), Value: []byte("v w")}, ""},
		{properties{"parse.key": "true", "ignore.error": "true"}, "v", producer.Record{Value: []byte("v")}, ""},
		{all, "a:1:2,b:~\tk\t~", producer.Record{Key: []byte("k"), Headers: []producer.Header{{Key: "a", Value: []byte("1:2")}, {Key: "b"}}}, ""},
		{all, "~\t~\tv", producer.Record{Value: []byte("v")}, ""},
		{all, "v", producer.Record{}, "headers.delimiter"},
		{all, "a\tk\tv", producer.Record{}, "headers.key.separator"},
		{all, "a:1\tv", producer.Record{}, `key.separator "\t"`},
		{properties{"key.separator": ""}, "", producer.Record{}, "cannot be empty"},
		{properties{"parse.key": "yes"}, "", producer.Record{}, "true or false"},
		{properties{"parse.keys": "true"}, "", producer.Record{}, "did you mean parse.key?"},
	} {
		var got producer.Record
		format, err := NewFormat(c.properties)
		if err == nil {
			got, err = format.Parse([]byte(c.line))
		}
		if (err != nil) != (c.refusal != "") || !strings.Contains(fmt.Sprint(err), c.refusal) || err == nil && !cmp.Equal(got, c.want) {
			t.Errorf("%q with %v gave %+v, %v", c.line, c.properties, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("a:1,b:2\tkey\tvalue"))
	f.Add([]byte("\t\t\t"))
	format, err := NewFormat(map[string]string{"parse.key": "true", "parse.headers": "true"})
	testenv.Must(f, err)
	f.Fuzz(func(t *testing.T, line []byte) {
		record, err := format.Parse(line)
		var headers []string
		for _, header := range record.Headers {
			headers = append(headers, header.Key+":"+string(header.Value))
		}
		if again := fmt.Appendf(nil, "%s\t%s\t%s", strings.Join(headers, ","), record.Key, record.Value); err == nil && !bytes.Equal(again, line) {
			t.Errorf("%q was read as %q", line, again)
		}
	})
}

func newJob(c *testcluster.Cluster, input io.Reader) Job {
	job := Job{Config: producer.DefaultConfig(), Topic: "t", Input: input}
	job.Config.ZooKeeper = c.ZooKeeper
	return job
}

func TestAnInterruptionIsAFailureUnlessSomeoneIsTyping(t *testing.T) {
	c := testcluster.Start(t, 1, nil)
	for _, typing := range []bool{false, true} {
		input, keyboard := io.Pipe()
		job := newJob(c, input)
		if typing {
			job.Prompt = func() {}
		}
		ctx, interrupt := context.WithCancel(testenv.Context(t))
		go func() {
			defer interrupt()
			fmt.Fprint(keyboard, "whole\n")
			fmt.Fprint(keyboard, "unfinished") // Returns once the first line has been sent.
		}()
		err := job.Run(ctx)
		if typing != (err == nil) || !typing && !strings.Contains(err.Error(), "before the end of the input (1 delivered)") {
			t.Errorf("typing=%v: %v", typing, err)
		}
		testenv.Must(t, keyboard.Close())
	}
}

func TestALineCutOffByAReadErrorIsNotSent(t *testing.T) {
	input := io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(errors.New("bad sector")))
	err := newJob(testcluster.Start(t, 1, nil), input).Run(testenv.Context(t))
	testenv.WantError(t, err, "read line 2: bad sector (1 delivered)")
}

func TestALeaderThatCannotBeDialledIsNamed(t *testing.T) {
	c, ctx, nowhere := testcluster.Start(t, 0, nil), testenv.Context(t), testenv.FreeAddr(t)
	_, port, _ := strings.Cut(nowhere, ":")
	testenv.Must(t, errors.Join(
		c.ZK.Put(ctx, "/brokers/ids/1", []byte(`{"version":1,"host":"127.0.0.1","port":`+port+`}`)),
		c.ZK.Put(ctx, "/brokers/topics/t", []byte(`{"version":1,"partitions":{"0":[1]}}`)),
		c.ZK.Put(ctx, "/brokers/topics/t/partitions/0/state", []byte(`{"version":1,"leader":1,"leader_epoch":0,"isr":[1],"controller_epoch":1}`)),
	))
	// Too short a limit may end before the first dial, so it grows until it is not.
	job := newJob(c, nil)
	testenv.Eventually(t, "the address in the error", func() error {
		job.Input, job.FirstWithin = strings.NewReader("a\nb\n"), 2*job.FirstWithin+50*time.Millisecond
		if got := fmt.Sprint(job.Run(ctx)); !strings.Contains(got, nowhere) || !strings.Contains(got, "(0 delivered, 1 failed)") {
			return errors.New(got)
		}
		return nil
	})
}
