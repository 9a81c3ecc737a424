package feed

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/producer"
)

// Format says how a line becomes a record. With everything on, a line is
//
//	name:value,name:value<tab>key<tab>value
type Format struct {
	parseKey     bool
	keySeparator string

	parseHeaders                                            bool
	headersDelimiter, headersSeparator, headersKeySeparator string

	// nullMarker, if not empty, is the text that stands for null.
	nullMarker string
	// ignoreError takes a part whose separator is missing as absent.
	ignoreError bool
}

// NewFormat reads the properties of Kafka's console producer.
func NewFormat(properties map[string]string) (Format, error) {
	f := Format{keySeparator: "\t", headersDelimiter: "\t", headersSeparator: ",", headersKeySeparator: ":"}
	texts := map[string]*string{
		"key.separator": &f.keySeparator, "null.marker": &f.nullMarker, "headers.delimiter": &f.headersDelimiter,
		"headers.separator": &f.headersSeparator, "headers.key.separator": &f.headersKeySeparator,
	}
	table := settings.Table{
		settings.Bool("parse.key", &f.parseKey, ""),
		settings.Bool("parse.headers", &f.parseHeaders, ""),
		settings.Bool("ignore.error", &f.ignoreError, ""),
	}
	for name, field := range texts {
		// The table would trim the value, and a space is a fine separator.
		table = append(table, settings.Setting{Name: name, Set: func(string) error {
			if *field = properties[name]; *field == "" {
				return errors.New("it cannot be empty")
			}
			return nil
		}})
	}
	unknown, err := table.Apply(properties)
	if len(unknown) > 0 {
		err = errors.New(unknown[0].String())
	}
	return f, err
}

// Parse returns a record that refers to the line's bytes.
func (f Format) Parse(line []byte) (record producer.Record, err error) {
	if f.parseHeaders {
		if headers, rest, found := bytes.Cut(line, []byte(f.headersDelimiter)); found {
			if record.Headers, err = f.parseHeaderList(headers); err != nil {
				return record, err
			}
			line = rest
		} else if !f.ignoreError {
			return record, missing("headers.delimiter", f.headersDelimiter)
		}
	}
	if f.parseKey {
		if key, rest, found := bytes.Cut(line, []byte(f.keySeparator)); found {
			record.Key, line = f.nullable(key), rest
		} else if !f.ignoreError {
			return record, missing("key.separator", f.keySeparator)
		}
	}
	record.Value = f.nullable(line)
	return record, nil
}

func (f Format) parseHeaderList(text []byte) (headers []producer.Header, err error) {
	if len(text) == 0 || f.nullable(text) == nil {
		return nil, nil
	}
	for header := range bytes.SplitSeq(text, []byte(f.headersSeparator)) {
		name, value, found := bytes.Cut(header, []byte(f.headersKeySeparator))
		switch {
		case found:
			value = f.nullable(value)
		case !f.ignoreError:
			return nil, missing("headers.key.separator", f.headersKeySeparator)
		}
		headers = append(headers, producer.Header{Key: string(name), Value: value})
	}
	return headers, nil
}

func (f Format) nullable(text []byte) []byte {
	switch {
	case len(text) == 0:
		return []byte{}
	case string(text) == f.nullMarker:
		return nil
	}
	return text
}

func missing(property, separator string) error {
	return fmt.Errorf("it lacks the %s %q", property, separator)
}
