package groups

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/base/textfile"
	"github.com/gregor/gregor/internal/kafka"
)

// Row is one line of the CSV of Kafka's --reset-offsets: [group,]topic,partition,offset.
type Row struct {
	// Group is empty in a file of three columns.
	Group string
	kafka.TopicPartition
	Offset int64
	// Line counts from 1, in a row that was read.
	Line int
}

// WriteCSV writes rows as Kafka reads them, with no header. Rows without a group have three columns.
func WriteCSV(w io.Writer, rows []Row) error {
	var text strings.Builder
	for _, row := range rows {
		switch {
		case row.Group == "":
		case strings.ContainsAny(row.Group, ",;\t\"\r\n") || row.Group != strings.TrimSpace(row.Group):
			text.WriteString(`"` + strings.ReplaceAll(row.Group, `"`, `""`) + `",`)
		default:
			text.WriteString(row.Group + ",")
		}
		fmt.Fprintf(&text, "%s,%d,%d\n", row.Topic, row.Partition, row.Offset)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// ReadCSV reads a file with ParseCSV.
func ReadCSV(path string) ([]Row, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	rows, err := ParseCSV(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rows, nil
}

// ParseCSV reads rows as editors and spreadsheets save them: parted by commas, semicolons or
// tabs, with any line ending, blank lines, spaces, and perhaps a header that names the columns
// in any order. If one line is bad, the error names it and no rows are returned.
func ParseCSV(text string) ([]Row, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if hint, rest, _ := strings.Cut(text, "\n"); len(hint) == len("sep=;") && strings.HasPrefix(hint, "sep=") {
		text = "\n" + rest // Excel's note of the separator.
	}
	p := csvParser{lines: strings.Split(text, "\n"), seen: map[Row]Row{}}
	reader := newCSVReader(text, separatorOf(text))
	for {
		fields, err := reader.Read()
		if bad, is := errors.AsType[*csv.ParseError](err); is {
			return nil, fmt.Errorf("line %d: %w", bad.StartLine, bad.Err)
		}
		if err != nil { // Reading a string can only end.
			break
		}
		line, _ := reader.FieldPos(0)
		if err := p.take(line, p.trimmed(reader, fields)); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
	if len(p.rows) == 0 {
		return nil, errors.New("it holds no offsets; want lines of topic,partition,offset")
	}
	return p.rows, nil
}

func newCSVReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// separatorOf picks the separator that parts the first line into enough fields.
func separatorOf(text string) rune {
	for _, separator := range ",;\t" {
		if fields, err := newCSVReader(strings.TrimSpace(text), separator).Read(); err == nil && len(fields) >= 3 {
			return separator
		}
	}
	return ','
}

type csvParser struct {
	lines []string
	// columns names the fields of every line. The first line decides it.
	columns []string
	rows    []Row
	// seen finds a row by its group and partition.
	seen map[Row]Row
}

// trimmed drops the spaces around unquoted fields, and the empty fields that end a line.
func (p *csvParser) trimmed(reader *csv.Reader, fields []string) []string {
	for i := range fields {
		line, column := reader.FieldPos(i)
		if text := p.lines[line-1]; column > len(text) || text[column-1] != '"' {
			fields[i] = strings.TrimSpace(fields[i])
		}
	}
	for len(fields) > 0 && fields[len(fields)-1] == "" {
		fields = fields[:len(fields)-1]
	}
	return fields
}

var csvColumns = []string{"group", "topic", "partition", "offset"}

func (p *csvParser) take(line int, fields []string) error {
	if len(fields) == 0 {
		return nil
	}
	if p.columns == nil {
		var err error
		if p.columns, err = headerColumns(fields); p.columns != nil || err != nil {
			return err
		}
		if p.columns = csvColumns; len(fields) < len(csvColumns) {
			p.columns = csvColumns[1:]
		}
	}
	// The columns that are passed over may be empty, and so missing from the end of the line.
	if len(fields) > len(p.columns) || slices.ContainsFunc(p.columns[len(fields):], func(name string) bool { return name != "" }) {
		return fmt.Errorf("it has %d fields; want %s", len(fields), strings.Join(p.columns, ","))
	}
	row := Row{Line: line}
	for i, field := range fields {
		if err := row.set(p.columns[i], field); err != nil {
			return err
		}
	}
	key := Row{Group: row.Group, TopicPartition: row.TopicPartition}
	switch earlier, repeated := p.seen[key]; {
	case !repeated:
		p.seen[key], p.rows = row, append(p.rows, row)
	case earlier.Offset != row.Offset:
		return fmt.Errorf("it gives %s offset %d, and line %d gave it %d", row.TopicPartition, row.Offset, earlier.Line, earlier.Offset)
	}
	return nil
}

// headerColumns returns the columns that a header names, as in "Topic;Partition ID;NEW-OFFSET;Notes",
// with "" for those to pass over. It returns nil if the line is not such a header.
func headerColumns(fields []string) ([]string, error) {
	columns := make([]string, len(fields))
	if slices.ContainsFunc(fields, func(field string) bool { _, err := strconv.ParseInt(field, 10, 64); return err == nil }) {
		return nil, nil
	}
	for _, name := range slices.Backward(csvColumns) {
		var mentions, plain []int
		for i, field := range fields {
			if field = strings.ToLower(field); columns[i] == "" && strings.Contains(field, name) {
				mentions = append(mentions, i)
				if slices.Contains([]string{"", "new", "current"}, strings.Trim(strings.TrimSuffix(field, name), " -_")) {
					plain = append(plain, i)
				}
			}
		}
		if len(plain) == 1 {
			mentions = plain
		}
		switch {
		case len(mentions) > 1:
			return nil, fmt.Errorf("both %q and %q may be the %s; rename one", fields[mentions[0]], fields[mentions[1]], name)
		case len(mentions) == 1:
			columns[mentions[0]] = name
		case name != "group":
			return nil, nil
		}
	}
	return columns, nil
}

func (r *Row) set(column, field string) error {
	switch column {
	case "":
	case "group":
		if r.Group = field; field == "" {
			return errors.New("its group is empty")
		}
	case "topic":
		r.Topic = field
		return kafka.ValidateTopic(field)
	case "partition":
		partition, err := wholeNumber(column, field, 32)
		r.Partition = int32(partition)
		return err
	default:
		offset, err := wholeNumber(column, field, 64)
		r.Offset = offset
		return err
	}
	return nil
}

// spreadsheetNumber is 40.0 or 4.0E+01. In 1.000, the point may stand between thousands.
var spreadsheetNumber = regexp.MustCompile(`^(?:(\d+)\.00?|(\d)(?:\.(\d+))?[eE]\+?(\d\d?))$`)

// wholeNumber takes an exponent only if no digit can have been rounded away. Spreadsheets keep at least three.
func wholeNumber(column, field string, bits int) (int64, error) {
	digits := field
	if parts := spreadsheetNumber.FindStringSubmatch(field); parts != nil {
		exponent, _ := strconv.Atoi(parts[4]) // It is digits, or empty.
		if exponent > max(2, len(parts[3])) {
			return 0, fmt.Errorf("%s %q may have been rounded; save the column as text", column, field)
		}
		if fraction := parts[3] + "00"; strings.Trim(fraction[exponent:], "0") == "" {
			digits = parts[1] + parts[2] + fraction[:exponent]
		}
	}
	number, err := strconv.ParseInt(digits, 10, bits)
	if err != nil || number < 0 {
		return 0, fmt.Errorf("%s %q is not a whole number, 0 or more", column, field)
	}
	return number, nil
}

// NewRow checks the parts of a row that was read from some other kind of file.
func NewRow(group, topic, partition, offset string) (Row, error) {
	row := Row{Group: group}
	err := cmp.Or(row.set("topic", topic), row.set("partition", partition), row.set("offset", offset))
	return row, err
}
