package migrate

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// Format is a way of writing offsets to a file. Reading tells them apart by content.
type Format string

// The values of Format.
const (
	// FormatZnodes is that of Kafka's ExportZkOffsets: /consumers/<group>/offsets/<topic>/<partition>:<offset>.
	FormatZnodes Format = "zk"
	// FormatCSV is that of --reset-offsets: topic,partition,offset, perhaps after the group.
	FormatCSV  Format = "csv"
	FormatJSON Format = "json"
)

const exportVersion = 1

// FormatFor is the format that a file's name suggests.
func FormatFor(path string) Format {
	if format := Format(strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))); format == FormatCSV || format == FormatJSON {
		return format
	}
	return FormatZnodes
}

type exportedOffset struct {
	Group string `json:"group"`
	kafka.TopicPartition
	Offset int64 `json:"offset"`
}

// exportHeader is what a JSON export has beside its offsets.
type exportHeader struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster,omitempty"`
	// Records has one for each partition, by which an import into another cluster finds offsets that are shifted.
	Records []fingerprint `json:"records,omitempty"`
}

// rowSource hands out rows, some at a time.
type rowSource func(add func([]groups.Row) error) error

// write leaves out the header unless the format has room. In CSV, rows without a group have three columns.
func (f Format) write(w io.Writer, header exportHeader, each rowSource) error {
	switch f {
	case FormatCSV:
		return each(func(rows []groups.Row) error { return groups.WriteCSV(w, rows) })
	case FormatJSON:
		header.Version = exportVersion
		return writeJSONWithList(w, header, "offsets", func(add func(exportedOffset) error) error {
			return each(func(rows []groups.Row) (err error) {
				for _, row := range rows {
					err = errors.Join(err, add(exportedOffset{row.Group, row.TopicPartition, row.Offset}))
				}
				return err
			})
		})
	default:
		lines := bufio.NewWriter(w)
		err := each(func(rows []groups.Row) error {
			for _, row := range rows {
				if strings.ContainsAny(row.Group, "/\r\n") {
					return fmt.Errorf("group %q cannot be part of a znode's path; export it as csv or json", row.Group)
				}
				fmt.Fprintf(lines, "/consumers/%s/offsets/%s/%d:%d\n", row.Group, row.Topic, row.Partition, row.Offset)
			}
			return nil
		})
		return errors.Join(err, lines.Flush())
	}
}

// parseOffsets reads any of the formats. If one line is bad, the error names it.
func parseOffsets(text string) (rows []groups.Row, header exportHeader, err error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	switch formatOf(text) {
	case FormatJSON:
		rows, header, err = parseJSON(text)
	case FormatZnodes:
		rows, err = parseZnodes(text)
	default:
		rows, err = groups.ParseCSV(text)
	}
	if err == nil && len(rows) == 0 {
		err = errors.New("it holds no offsets")
	}
	return rows, header, err
}

func formatOf(text string) Format {
	switch {
	case strings.HasPrefix(strings.TrimSpace(text), "{"):
		return FormatJSON
	case startsWithZnode.MatchString(text):
		return FormatZnodes
	}
	return FormatCSV
}

var (
	startsWithZnode = regexp.MustCompile(`(^|[\r\n])\s*/consumers/`)
	znodeLine       = regexp.MustCompile(`^/consumers/([^/]+)/offsets/([^/]+)/(\d+)\s*:\s*(\d+)$`)
)

func parseZnodes(text string) (rows []groups.Row, err error) {
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		row, err := parseZnodeLine(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		row.Line = i + 1
		rows = append(rows, row)
	}
	return rows, nil
}

func parseZnodeLine(line string) (groups.Row, error) {
	if parts := znodeLine.FindStringSubmatch(line); parts != nil {
		partition, badPartition := strconv.ParseInt(parts[3], 10, 32)
		offset, badOffset := strconv.ParseInt(parts[4], 10, 64)
		if badPartition == nil && badOffset == nil {
			tp := kafka.TopicPartition{Topic: parts[2], Partition: int32(partition)}
			return groups.Row{Group: parts[1], TopicPartition: tp, Offset: offset}, kafka.ValidateTopic(tp.Topic)
		}
	}
	return groups.Row{}, fmt.Errorf("%.120q is not /consumers/<group>/offsets/<topic>/<partition>:<offset>", line)
}

func parseJSON(text string) (rows []groups.Row, header exportHeader, err error) {
	var file struct {
		exportHeader
		Version json.Number       `json:"version"`
		Offsets []json.RawMessage `json:"offsets"`
		Records []struct {
			Topic, Before, After string
			Partition, Offset    json.Number
		} `json:"records"`
	}
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, header, fmt.Errorf("line %d: %w", 1+strings.Count(text[:syntax.Offset], "\n"), err)
		}
		return nil, header, fmt.Errorf(`want {"version": 1, "offsets": [...]}: %w`, err)
	}
	if version, err := file.Version.Float64(); err == nil && version > exportVersion {
		return nil, header, fmt.Errorf("it has version %s, and this gregor reads version %d", file.Version, exportVersion)
	}
	for _, r := range file.Records {
		at, err := groups.NewRow("", r.Topic, r.Partition.String(), r.Offset.String())
		if err != nil {
			return nil, header, fmt.Errorf("records: %w", err)
		}
		file.exportHeader.Records = append(file.exportHeader.Records, fingerprint{at.TopicPartition, at.Offset, r.Before, r.After})
	}
	line, rest := 1, text
	for _, raw := range file.Offsets {
		before, after, _ := strings.Cut(rest, string(raw))
		line += strings.Count(before, "\n")
		row, err := parseJSONEntry(raw)
		if err != nil {
			return nil, header, fmt.Errorf("line %d: %w", line, err)
		}
		row.Line = line
		rows = append(rows, row)
		line, rest = line+strings.Count(string(raw), "\n"), after
	}
	return rows, file.exportHeader, nil
}

// parseJSONEntry takes numbers in quotes too.
func parseJSONEntry(raw json.RawMessage) (groups.Row, error) {
	var entry struct {
		Group, Topic      string
		Partition, Offset json.Number
	}
	if err := json.Unmarshal(raw, &entry); err != nil {
		return groups.Row{}, fmt.Errorf("want a group, a topic, a partition and an offset: %w", err)
	}
	return groups.NewRow(entry.Group, entry.Topic, entry.Partition.String(), entry.Offset.String())
}
