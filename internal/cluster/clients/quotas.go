package clients

import (
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

// The quotas that brokers enforce, in bytes a second on each broker.
const (
	ProducerByteRate = "producer_byte_rate"
	ConsumerByteRate = "consumer_byte_rate"
)

// The types of entity, as requests name them.
const (
	UserComponent   = "user"
	ClientComponent = "client-id"
)

// Quotas picks the numbers among an entity's settings. Credentials are none.
func Quotas(config map[string]string) map[string]float64 {
	quotas := map[string]float64{}
	for key, text := range config {
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			quotas[key] = value
		}
	}
	return quotas
}

// FormatQuota gives the text to store, and refuses a quota that would not be enforced.
func FormatQuota(key string, value float64) (string, error) {
	const most = 1 << 63 // Java's greatest long, as a float.
	switch {
	case key != ProducerByteRate && key != ConsumerByteRate:
		return "", kafka.Refuse(kerr.InvalidRequest, "the quotas are %s and %s; %.100q would not be enforced", ProducerByteRate, ConsumerByteRate, key)
	case value == most:
		return strconv.FormatInt(math.MaxInt64, 10), nil
	case value < 1 || value > most || value != math.Trunc(value):
		return "", kafka.Refuse(kerr.InvalidRequest, "%s must be a whole number of bytes a second, from 1", key)
	}
	return strconv.FormatInt(int64(value), 10), nil
}

// Component is one part of an entity in a request. No name stands for the default.
type Component struct {
	Type string
	Name *string
}

// Components spells an entity for a request or a response.
func (e Entity) Components() []Component {
	var components []Component
	add := func(kind string, name Name) {
		if name.IsDefault {
			components = append(components, Component{Type: kind})
		} else if name.IsSet() {
			components = append(components, Component{kind, &name.Text})
		}
	}
	add(UserComponent, e.User)
	add(ClientComponent, e.Client)
	return components
}

// EntityOf undoes Components.
func EntityOf(components []Component) (Entity, error) {
	var entity Entity
	parts := map[string]*Name{UserComponent: &entity.User, ClientComponent: &entity.Client}
	for _, component := range components {
		switch part := parts[component.Type]; {
		case part == nil:
			return entity, kafka.Refuse(kerr.InvalidRequest, "quotas are for a %s, a %s or both, not for %.100q", UserComponent, ClientComponent, component.Type)
		case part.IsSet():
			return entity, kafka.Refuse(kerr.InvalidRequest, "the %s is named twice", component.Type)
		case component.Name == nil:
			*part = Default
		case *component.Name == "":
			return entity, kafka.Refuse(kerr.InvalidRequest, "the %s is empty", component.Type)
		default:
			part.Text = *component.Name
		}
	}
	return entity, entity.Validate()
}
