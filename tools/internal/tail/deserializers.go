package tail

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
)

// deserializer turns a key or value into text. The nil one leaves it as it is.
type deserializer func(data []byte) []byte

// deserializers stand in for Kafka's classes of the same names.
var deserializers = map[string]deserializer{
	"StringDeserializer":    nil,
	"ByteArrayDeserializer": nil,
	"ShortDeserializer":     number[int16],
	"IntegerDeserializer":   number[int32],
	"LongDeserializer":      number[int64],
	"FloatDeserializer":     number[float32],
	"DoubleDeserializer":    number[float64],
}

func (d deserializer) apply(data []byte) []byte {
	if d == nil || data == nil {
		return data
	}
	return d(data)
}

func number[T int16 | int32 | int64 | float32 | float64](data []byte) []byte {
	var value T
	if n, err := binary.Decode(data, binary.BigEndian, &value); err != nil || n != len(data) {
		return fmt.Appendf(nil, "<not %T: %x>", value, data)
	}
	return fmt.Append(nil, value)
}

func deserializerSetting(name string, field *deserializer) settings.Setting {
	return settings.Setting{Name: name, Set: func(class string) error {
		var known bool
		if *field, known = deserializers[className(class)]; !known {
			return fmt.Errorf("want one of %s", strings.Join(slices.Sorted(maps.Keys(deserializers)), ", "))
		}
		return nil
	}}
}

// className drops a Java class's package and outer class, which differ between Kafka's releases.
func className(class string) string { return class[strings.LastIndexAny(class, ".$")+1:] }
