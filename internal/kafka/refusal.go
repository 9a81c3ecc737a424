package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// refusal reads as one plain sentence, and matches its protocol error.
type refusal struct {
	code *kerr.Error
	why  string
}

func (r refusal) Error() string { return r.why }
func (r refusal) Unwrap() error { return r.code }

// Refuse returns an error that matches code, with only the given words for its text.
func Refuse(code *kerr.Error, format string, args ...any) error {
	return refusal{code, fmt.Sprintf(format, args...)}
}

// ErrorFor turns a response's error code into an error, or nil. It keeps the broker's own words,
// which may name the setting to change.
func ErrorFor(code int16, message *string) error {
	switch err := kerr.TypedErrorForCode(code); {
	case err == nil:
		return nil
	case message == nil || *message == "":
		return err
	default:
		return refusal{err, Printable(*message)}
	}
}
