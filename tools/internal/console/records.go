package console

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

const (
	pageRecords = 50
	maxHeaders  = 10
	maxSegments = 200
)

// recordQuery picks the newest record of a page: by Time in Unix milliseconds unless that is
// negative, and otherwise by Offset.
type recordQuery struct {
	kafka.TopicPartition
	Offset, Time int64
}

type recordPage struct {
	Leader        int32 `json:"leader"`
	Start         int64 `json:"start"`
	HighWatermark int64 `json:"highWatermark"`
	// Remark says how the page differs from what was asked for.
	Remark string `json:"remark"`
	// Records and Segments are newest first. Kafka 4 does not list its segments.
	Records  []shownRecord `json:"records"`
	Segments []segment     `json:"segments"`
}

type shownRecord struct {
	Offset  int64     `json:"offset"`
	Time    time.Time `json:"time,omitzero"`
	Key     *string   `json:"key"`
	Value   *string   `json:"value"`
	Headers []string  `json:"headers,omitempty"`
	// Withheld is "aborted", "unstable" from the start of the oldest open transaction on, or else empty.
	Withheld string `json:"withheld,omitempty"`
}

type segment struct {
	Base int64  `json:"base"`
	File string `json:"file"`
	// Bytes is known for a local cluster.
	Bytes *int64 `json:"bytes,omitempty"`
}

func parseRecordQuery(values url.Values) (recordQuery, error) {
	var problem error
	number := func(name string, bits int, absent int64) int64 {
		if values.Get(name) == "" {
			return absent
		}
		n, err := strconv.ParseUint(values.Get(name), 10, bits-1)
		if err != nil {
			problem = badRequest("%s %q is not a whole number from 0 up", name, values.Get(name))
		}
		return int64(n)
	}
	query := recordQuery{Offset: number("offset", 64, math.MaxInt64), Time: number("time", 64, -1)}
	query.Topic, query.Partition = values.Get("topic"), int32(number("partition", 32, 0))
	if err := kafka.ValidateTopic(query.Topic); err != nil {
		problem = badRequest("%v", err)
	}
	return query, problem
}

func readPage(ctx context.Context, conns *connections, query recordQuery) (page recordPage, err error) {
	cluster, err := conns.cluster()
	if err != nil {
		return page, err
	}
	// The routes would follow every name that they were asked about, for ever.
	if names, err := cluster.Topics(ctx); err == nil && !slices.Contains(names, query.Topic) {
		return page, badRequest("no topic is called %s", query.Topic)
	}
	leader, err := cluster.Leader(ctx, query.TopicPartition)
	if err != nil {
		return page, err
	}
	page.Leader = leader.ID
	newest, err := page.locate(ctx, cluster, query)
	if err != nil {
		return page, err
	}
	end := min(newest, page.HighWatermark-1) + 1
	err = cluster.OnBroker(ctx, leader, func(conn *route.Conn) (err error) {
		if page.Records, err = readBackwards(ctx, conn, query.TopicPartition, page.Start, end); err == nil {
			page.Segments, err = listSegments(ctx, conn, query.TopicPartition)
		}
		return err
	})
	page.Remark = page.remarkOn(query, newest)
	return page, err
}

// remarkOn is empty if the page starts at the very record that the query names.
func (p *recordPage) remarkOn(query recordQuery, newest int64) string {
	switch byTime, found := query.Time >= 0, len(p.Records) > 0 && p.Records[0].Offset == newest; {
	case !byTime && newest == math.MaxInt64:
		return ""
	case byTime && newest >= p.HighWatermark:
		return "No record is as late as this time. Any shown are the newest."
	case byTime && (!found || p.Records[0].Time.UnixMilli() < query.Time):
		return fmt.Sprintf("For this time the broker gives offset %d, which is only near it. Before Kafka 0.10.1, brokers know only when each segment was written.", newest)
	case newest >= p.HighWatermark:
		return fmt.Sprintf("The log has not reached offset %d. Any records shown are the newest.", newest)
	case newest < p.Start:
		return fmt.Sprintf("Offset %d has been deleted: the log starts at %d.", newest, p.Start)
	case !found:
		return fmt.Sprintf("No record has offset %d: it was compacted away, or ends a transaction. Any shown come before it.", newest)
	}
	return ""
}

// locate finds the log's bounds, and the offset that the query names, which may lie outside them.
func (p *recordPage) locate(ctx context.Context, cluster *route.Cluster, query recordQuery) (newest int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lookUp := func(at int64) int64 {
		var offsets map[kafka.TopicPartition]int64
		if err == nil {
			offsets, err = cluster.ListOffsets(ctx, []kafka.TopicPartition{query.TopicPartition}, at)
		}
		return offsets[query.TopicPartition]
	}
	p.Start, p.HighWatermark = lookUp(route.Earliest), lookUp(route.Latest)
	newest = query.Offset
	if query.Time >= 0 {
		if newest = lookUp(query.Time); newest == route.NoOffset {
			newest = p.HighWatermark
		}
	}
	return newest, err
}

func showRecord(topic string, r record.Record, withheld string) shownRecord {
	shown := shownRecord{Offset: r.Offset, Key: show(r.Key), Value: show(r.Value), Withheld: withheld}
	// A producer may send any number, but JSON's years have four digits.
	if at := time.UnixMilli(r.Timestamp).UTC(); r.Timestamp >= 0 && at.Year() <= 9999 {
		shown.Time = at
	}
	for _, header := range r.Headers[:min(len(r.Headers), maxHeaders)] {
		shown.Headers = append(shown.Headers, *show(slices.Concat(header.Key, []byte("="), header.Value)))
	}
	if topic != kafka.OffsetsTopic {
		return shown
	}
	if entry, err := offsetlog.Decode(r.Key, r.Value); err == nil {
		shown.Key = new(clip(entry.Key.String()))
		if !entry.IsTombstone() {
			shown.Value = new(clip(describeEntry(entry)))
		}
	}
	return shown
}

func describeEntry(entry offsetlog.Entry) string {
	if offset := entry.Offset; offset != nil {
		if offset.Metadata != "" {
			return fmt.Sprintf("committed offset %d, with metadata %q", offset.Offset, offset.Metadata)
		}
		return fmt.Sprintf("committed offset %d", offset.Offset)
	}
	text := fmt.Sprintf("generation %d, %s", entry.Group.Generation, narrate.Count(len(entry.Group.Members), "member"))
	if len(entry.Group.Members) > 0 {
		text += fmt.Sprintf(", assigned by %s, led by %s", entry.Group.Protocol, entry.Group.Leader)
	}
	return text
}

// listSegments uses the first version of ListOffsets, which answers with where segments start.
func listSegments(ctx context.Context, conn *route.Conn, tp kafka.TopicPartition) ([]segment, error) {
	segments := []segment{}
	offsets, err := listLatest(ctx, conn, route.OffsetsRequest{Partitions: []kafka.TopicPartition{tp}, AnyReplica: true, Segments: maxSegments})
	if errors.Is(err, kerr.UnsupportedVersion) {
		return segments, nil
	}
	// The first is the log's end. Unless it is alone, nothing tells whether an empty segment starts there.
	bases := offsets[tp]
	for _, base := range last(bases, max(1, len(bases)-1)) {
		segments = append(segments, segment{Base: base, File: format.FileName(base, format.Log)})
	}
	return segments, err
}
