package commitlog

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

var (
	// ErrTopicIDMismatch means that a log belongs to an earlier topic of the same name.
	ErrTopicIDMismatch = fmt.Errorf("the log belongs to another topic of this name: %w", kerr.InconsistentTopicID)
	// ErrClosed means that the log was deleted or set aside, or its store closed.
	ErrClosed = fmt.Errorf("the log is closed: %w", kerr.NotLeaderForPartition)
	// ErrLostData refuses the use of a log for as long as its LostData is true.
	ErrLostData = fmt.Errorf("the log has lost records: %w", kerr.KafkaStorageError)

	// errBadIndex means that an index disagrees with its segment, and should be rebuilt.
	errBadIndex = errors.New("the index does not match the log")
)

// DamageError says where a segment holds bytes that are not a sound batch.
type DamageError struct {
	Path     string
	Position int64
	Cause    error

	// known is set once the segment has been inspected, and the damage marked.
	known bool
}

func (e *DamageError) Error() string {
	// The protocol's own description lists causes that do not apply to a file.
	cause := strings.TrimSuffix(e.Cause.Error(), ": "+kerr.CorruptMessage.Error())
	return fmt.Sprintf("%s is damaged at position %d: %s", e.Path, e.Position, cause)
}

// Unwrap gives the error that a client is told.
func (e *DamageError) Unwrap() error { return kerr.CorruptMessage }

func isDamage(err error) bool {
	_, damaged := errors.AsType[*DamageError](err)
	return damaged
}

// callsForInspection reports whether an error shows something wrong with a segment that is not marked yet.
func callsForInspection(err error) bool {
	damage, damaged := errors.AsType[*DamageError](err)
	return damaged && !damage.known || errors.Is(err, errBadIndex)
}

// storageError gives a protocol error to one from the disk, which has none.
func storageError(err error) error {
	if _, coded := errors.AsType[*kerr.Error](err); coded || err == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, kerr.KafkaStorageError)
}
