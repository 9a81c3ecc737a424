package zkmeta

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// decodeObject reads a JSON object. Unlike json.Unmarshal, it does not take null for one.
func decodeObject[T any](data []byte) (T, error) {
	var value T
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return value, errors.New("want a JSON object")
	}
	err := json.Unmarshal(data, &value)
	return value, err
}

// encode marshals one of this package's znode shapes, none of which can fail to marshal.
func encode[T any](shape T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(shape); err != nil {
		panic(fmt.Sprintf("zkmeta: encode %T: %v", shape, err))
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// overlay keeps the fields of an old object that a new one lacks.
func overlay(old, updated []byte) []byte {
	kept, oldErr := decodeObject[map[string]json.RawMessage](old)
	fields, err := decodeObject[map[string]json.RawMessage](updated)
	if oldErr != nil || err != nil {
		return updated
	}
	maps.Copy(kept, fields)
	return encode(kept)
}

// timestamp gives the time as znodes hold it: milliseconds, in a string.
func timestamp() string { return strconv.FormatInt(time.Now().UnixMilli(), 10) }

// orEmpty has a list written as [] and not as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func checkBrokerList(ids []int32) error {
	sorted := slices.Sorted(slices.Values(ids))
	if len(sorted) > 0 && sorted[0] < 0 {
		return fmt.Errorf("broker id %d is negative", sorted[0])
	}
	if len(slices.Compact(sorted)) != len(ids) {
		return errors.New("a broker is listed twice")
	}
	return nil
}

func checkReplicas(replicas []int32) error {
	if len(replicas) == 0 {
		return errors.New("no replicas are listed")
	}
	return checkBrokerList(replicas)
}
