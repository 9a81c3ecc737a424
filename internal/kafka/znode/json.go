package znode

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

// DecodeObject reads a JSON object. Unlike json.Unmarshal, it does not take null for one.
func DecodeObject[T any](data []byte) (T, error) {
	var value T
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return value, errors.New("want a JSON object")
	}
	err := json.Unmarshal(data, &value)
	return value, err
}

// Encode marshals the shape of a znode. Those are plain data, so a failure is a bug.
func Encode[T any](shape T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(shape); err != nil {
		panic(fmt.Sprintf("znode: encode %T: %v", shape, err))
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// Timestamp gives the time as znodes hold it: milliseconds, in a string.
func Timestamp() string { return strconv.FormatInt(time.Now().UnixMilli(), 10) }

// OrEmpty has a list written as [] and not as null.
func OrEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// CheckBrokerList refuses a negative id, and one that is listed twice.
func CheckBrokerList(ids []int32) error {
	sorted := slices.Sorted(slices.Values(ids))
	if len(sorted) > 0 && sorted[0] < 0 {
		return fmt.Errorf("broker id %d is negative", sorted[0])
	}
	if len(slices.Compact(sorted)) != len(ids) {
		return errors.New("a broker is listed twice")
	}
	return nil
}

// CheckReplicas also refuses an empty list.
func CheckReplicas(replicas []int32) error {
	if len(replicas) == 0 {
		return errors.New("no replicas are listed")
	}
	return CheckBrokerList(replicas)
}

// Overlay keeps the fields of an old object that a new one lacks, but for the dropped ones.
func Overlay(old, updated []byte, dropped ...string) []byte {
	kept, oldErr := DecodeObject[map[string]json.RawMessage](old)
	fields, err := DecodeObject[map[string]json.RawMessage](updated)
	if oldErr != nil || err != nil {
		return updated
	}
	for _, name := range dropped {
		delete(kept, name)
	}
	maps.Copy(kept, fields)
	return Encode(kept)
}
