package trace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// message is a request or a response.
type message interface {
	GetVersion() int16
	SetVersion(int16)
	AppendTo([]byte) []byte
	ReadFrom([]byte) error
}

// shownTexts are the fields whose strings the trace holds. Of other strings, and of all bytes, it has
// the size: that covers records, logins, the values of settings, and error messages, which may quote those.
var shownTexts = []string{
	"ClientHost", "ClientID", "ClientSoftwareName", "ClientSoftwareVersion", "ClusterID", "ConfigNames", "CoordinatorKey",
	"CoordinatorKeys", "Dir", "Group", "GroupState", "Groups", "Host", "InstanceID", "Key", "LeaderID", "ListenerName",
	"Mechanism", "MemberID", "Name", "Protocol", "ProtocolType", "Rack", "ResourceName", "State", "SupportedMechanisms",
	"Topic", "TopicNames",
}

// unsent are the tagged fields of a Fetch that only KRaft's own nodes send. kmsg fills them in at every version.
var unsent = []string{"ReplicaState", "ReplicaDirectoryID", "SnapshotID"}

// describe gives a message's fields, and notes the topics, the group and the first error among them.
func (e *Exchange) describe(m message) json.RawMessage {
	value := reflect.ValueOf(m).Elem()
	e.note("", value)
	return object(func(d *document) {
		field(d, "Version", int32(m.GetVersion()))
		d.fields(value, sampleOf(m))
	})
}

// note looks at all of a message, even what is too much to show.
func (e *Exchange) note(name string, v reflect.Value) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.Name != "UnknownTags" {
				e.note(f.Name, value)
			}
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			e.note(name, v.Index(i))
		}
	case reflect.String:
		switch name {
		case "Topic", "TopicNames":
			e.addTopic(v.String())
		case "Group", "Groups", "CoordinatorKey", "CoordinatorKeys":
			e.Group = cmp.Or(e.Group, clip(v.String()))
		}
	case reflect.Int16:
		if name == "ErrorCode" && v.Int() != 0 && e.Error == "" {
			e.Error = errorName(int16(v.Int()))
		}
	default:
	}
}

func errorName(code int16) string {
	if known := kerr.TypedErrorForCode(code); known.Code == code {
		return known.Message
	}
	return fmt.Sprintf("error %d", code)
}

// fields writes those of a struct that the sample has too.
func (d *document) fields(v, sample reflect.Value) {
	for f, value := range v.Fields() {
		sampled := sample.FieldByIndex(f.Index)
		absent := slices.Contains(unsent, f.Name) || f.Name == "HighWatermark" && value.Int() == math.MaxInt64
		if f.Name != "Version" && marked(sampled) && !absent {
			d.key(f.Name)
			d.value(f.Name, value, sampled)
		}
	}
}

func (d *document) value(name string, v, sample reflect.Value) {
	v, sample = reflect.Indirect(v), reflect.Indirect(sample)
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		d.object(func() { d.fields(v, sample) })
	case kind == reflect.String && slices.Contains(shownTexts, name):
		put(d, clip(v.String()))
	case kind == reflect.String, kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		put(d, withheld(v.Len()))
	case kind == reflect.Slice:
		d.list(v.Len(), func(i int) { d.value(name, v.Index(i), sample.Index(0)) })
	case kind == reflect.Array && name == "TopicID":
		put(d, fmt.Sprintf("%x", v.Interface()))
	case kind == reflect.Bool:
		put(d, v.Bool())
	case v.CanInt():
		put(d, v.Int())
	case v.CanUint():
		put(d, v.Uint())
	default:
		d.raw("null")
	}
}

// kmsg has one struct for all versions of a message, and does not say which fields a version has. A
// sample does: it is a message with a mark in every field, after a trip through that version's encoding.
var samples sync.Map // From sampleKey to reflect.Value.

type sampleKey struct {
	message reflect.Type
	version int16
}

// mark is a number that is no field's default.
const mark = 7

func sampleOf(m message) reflect.Value {
	key := sampleKey{reflect.TypeOf(m).Elem(), m.GetVersion()}
	if sample, known := samples.Load(key); known {
		return sample.(reflect.Value)
	}
	full, sample := reflect.New(key.message), reflect.New(key.message)
	setMarks(full.Elem())
	sent, received := full.Interface().(message), sample.Interface().(message)
	sent.SetVersion(key.version)
	received.SetVersion(key.version)
	_ = received.ReadFrom(sent.AppendTo(nil)) // A test shows that it reads for every message and version.
	samples.Store(key, sample.Elem())
	return sample.Elem()
}

func setMarks(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
	case kind == reflect.Struct:
		for _, value := range v.Fields() {
			setMarks(value)
		}
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		setMarks(v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		setMarks(v.Index(0))
	case kind == reflect.Array:
		setMarks(v.Index(0))
	case kind == reflect.String:
		v.SetString("mark")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(mark)
	case v.CanUint():
		v.SetUint(mark)
	}
}

func marked(v reflect.Value) bool {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
		return false
	case kind == reflect.Struct:
		for _, value := range v.Fields() {
			if marked(value) {
				return true
			}
		}
		return false
	case v.CanInt():
		return v.Int() == mark
	default:
		return !v.IsZero()
	}
}
