package tail

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// Format lays out a record as Kafka's DefaultMessageFormatter does.
type Format struct {
	timestamp, topic, partition, offset, headers, key, value bool

	fieldSeparator, lineSeparator, headerSeparator, null string

	decodeKey, decodeValue deserializer
	// entries, if set, picks the records of __consumer_offsets to print decoded.
	entries *offsetlog.Kind
}

// ParseFormat reads --formatter and the values of --property.
func ParseFormat(formatter string, properties map[string]string) (Format, error) {
	f := Format{value: true, fieldSeparator: "\t", lineSeparator: "\n", headerSeparator: ",", null: "null"}
	switch className(formatter) {
	case "", "DefaultMessageFormatter":
	case "OffsetsMessageFormatter":
		f.entries = new(offsetlog.KindOffset)
	case "GroupMetadataMessageFormatter":
		f.entries = new(offsetlog.KindGroup)
	default:
		return f, fmt.Errorf("--formatter %q is not DefaultMessageFormatter, OffsetsMessageFormatter or GroupMetadataMessageFormatter", formatter)
	}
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
		deserializerSetting("key.deserializer", &f.decodeKey),
		deserializerSetting("value.deserializer", &f.decodeValue),
	}
	for name, field := range texts {
		// The table trims what it is given, and a separator may well be a space.
		table = append(table, settings.Setting{Name: name, Set: func(string) error { *field = properties[name]; return nil }})
	}
	unknown, err := table.Apply(properties)
	if len(unknown) > 0 {
		err = errors.New(unknown[0].String())
	}
	if err != nil {
		return f, fmt.Errorf("--property: %w", err)
	}
	return f, nil
}

// Append adds one record's line to text.
func (f Format) Append(text []byte, record consumer.Record) []byte {
	if f.entries != nil {
		return f.appendEntry(text, record)
	}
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
		text = f.appendBytes(text, f.decodeKey.apply(record.Key))
	}
	if f.value {
		field("")
		text = f.appendBytes(text, f.decodeValue.apply(record.Value))
	}
	return append(text, f.lineSeparator...)
}

func (f Format) appendEntry(text []byte, record consumer.Record) []byte {
	switch entry, err := offsetlog.Decode(record.Key, record.Value); {
	case err != nil:
		return fmt.Appendf(text, "<%s at %d: %v>%s", record.TopicPartition(), record.Offset, err, f.lineSeparator)
	case entry.Key.Kind == *f.entries:
		return append(text, entry.String()+f.lineSeparator...)
	}
	return text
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
