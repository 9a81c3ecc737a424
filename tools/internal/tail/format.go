package tail

import (
	"errors"
	"strconv"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/settings"
)

// Format lays out a record as Kafka's DefaultMessageFormatter does.
type Format struct {
	timestamp, topic, partition, offset, headers, key, value bool

	fieldSeparator, lineSeparator, headerSeparator, null string
}

// ParseFormat reads the values of --property.
func ParseFormat(properties map[string]string) (Format, error) {
	f := Format{value: true, fieldSeparator: "\t", lineSeparator: "\n", headerSeparator: ",", null: "null"}
	texts := map[string]*string{
		"key.separator": &f.fieldSeparator, "line.separator": &f.lineSeparator,
		"headers.separator": &f.headerSeparator, "null.literal": &f.null,
	}
	table := settings.Table{
		settings.Bool("print.timestamp", &f.timestamp, ""),
		settings.Bool("print.topic", &f.topic, ""),
		settings.Bool("print.partition", &f.partition, ""),
		settings.Bool("print.offset", &f.offset, ""),
		settings.Bool("print.headers", &f.headers, ""),
		settings.Bool("print.key", &f.key, ""),
		settings.Bool("print.value", &f.value, ""),
	}
	for name, field := range texts {
		// The table trims what it is given, and a separator may well be a space.
		setting := settings.String(name, field, "")
		setting.Set = func(string) error { *field = properties[name]; return nil }
		table = append(table, setting)
	}
	unknown, err := table.Apply(properties)
	if len(unknown) > 0 {
		err = errors.New(unknown[0].String())
	}
	return f, err
}

// Append adds one record's line to text.
func (f Format) Append(text []byte, record consumer.Record) []byte {
	first := true
	field := func(label string) {
		if !first {
			text = append(text, f.fieldSeparator...)
		}
		text, first = append(text, label...), false
	}
	switch {
	case f.timestamp && record.Timestamp.IsZero():
		field("NO_TIMESTAMP")
	case f.timestamp && record.LogAppendTime:
		field("LogAppendTime:" + strconv.FormatInt(record.Timestamp.UnixMilli(), 10))
	case f.timestamp:
		field("CreateTime:" + strconv.FormatInt(record.Timestamp.UnixMilli(), 10))
	}
	if f.topic {
		field("Topic:" + record.Topic)
	}
	if f.partition {
		field("Partition:" + strconv.Itoa(int(record.Partition)))
	}
	if f.offset {
		field("Offset:" + strconv.FormatInt(record.Offset, 10))
	}
	if f.headers {
		field("")
		text = f.appendHeaders(text, record.Headers)
	}
	if f.key {
		field("")
		text = f.appendBytes(text, record.Key)
	}
	if f.value {
		field("")
		text = f.appendBytes(text, record.Value)
	}
	return append(text, f.lineSeparator...)
}

func (f Format) appendHeaders(text []byte, headers []consumer.Header) []byte {
	if len(headers) == 0 {
		return append(text, "NO_HEADERS"...)
	}
	for i, header := range headers {
		if i > 0 {
			text = append(text, f.headerSeparator...)
		}
		text = f.appendBytes(append(append(text, header.Key...), ':'), header.Value)
	}
	return text
}

func (f Format) appendBytes(text, data []byte) []byte {
	if data == nil {
		return append(text, f.null...)
	}
	return append(text, data...)
}
