package trace

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// What one exchange may hold.
const (
	maxText   = 512
	maxTopics = 32
	// maxFields is the size in bytes at which the lists of a request or a response are cut short.
	maxFields = 4 << 10
	// maxBrief is how many items of a list a summary names.
	maxBrief = 3
)

// clip makes a peer's text short, and safe to print.
func clip(text string) string {
	if len(text) > maxText {
		text = strings.ToValidUTF8(text[:maxText], "") + "…"
	}
	return kafka.Printable(text)
}

// withheld stands in for what the trace must not hold.
func withheld(size int) string { return fmt.Sprintf("(%d bytes)", size) }

// brief joins the first few items.
func brief(items []string) string {
	if more := len(items) - maxBrief; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxBrief], ", "), more)
	}
	return strings.Join(items, ", ")
}

func (e *Exchange) addTopic(topic string) {
	if len(e.Topics) < maxTopics && kafka.ValidateTopic(topic) == nil && !slices.Contains(e.Topics, topic) {
		e.Topics = append(e.Topics, strings.Clone(topic))
	}
}

// document writes JSON whose fields stay in the order given, and whose lists end when it is full.
type document struct{ text []byte }

// put writes a value that cannot fail to encode.
func put[T string | bool | int32 | int64 | uint64](d *document, value T) {
	text, _ := json.Marshal(value)
	d.text = append(d.text, text...)
}

func field[T string | bool | int32 | int64](d *document, name string, value T) {
	d.key(name)
	put(d, value)
}

func (d *document) raw(text string) { d.text = append(d.text, text...) }

// separate writes the comma that all but the first member of an object or a list needs.
func (d *document) separate() {
	if last := d.text[len(d.text)-1]; last != '{' && last != '[' {
		d.raw(",")
	}
}

func (d *document) key(name string) {
	d.separate()
	put(d, name)
	d.raw(":")
}

func (d *document) object(fill func()) {
	d.raw("{")
	fill()
	d.raw("}")
}

func (d *document) list(length int, item func(i int)) {
	d.raw("[")
	for i := range length {
		d.separate()
		if len(d.text) > maxFields {
			put(d, fmt.Sprintf("(%d more)", length-i))
			break
		}
		item(i)
	}
	d.raw("]")
}

// object returns what fill writes, or nil if that is nothing.
func object(fill func(*document)) json.RawMessage {
	var d document
	d.object(func() { fill(&d) })
	if string(d.text) == "{}" {
		return nil
	}
	return slices.Clip(d.text)
}
