package commitlog

import (
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka/record"
)

// Origin is what a leader knows of a transactional batch besides its bytes.
type Origin struct {
	// FromCoordinator marks a batch of a group's offsets, which has no sequence.
	FromCoordinator bool
	// Verified lets the batch begin a transaction.
	Verified Verification
}

// Verification says that a coordinator has vouched for a transaction at some time after a log ended at an offset.
type Verification struct {
	given       bool
	leaderEpoch int32
	endOffset   int64
}

// Unverified refuses a batch that would begin a transaction. If it came late, no marker would ever
// end that (KIP-890). The caller asks the coordinator, and then appends it again with Verification.
type Unverified struct {
	ProducerID    int64
	ProducerEpoch int16
	// CoordinatorEpoch is that of the producer's last marker, or -1. An earlier coordinator's word is out of date.
	CoordinatorEpoch int32
	Verification     Verification
	// Synced means that the topic syncs every write.
	Synced bool
}

func (e *Unverified) Error() string {
	return fmt.Sprintf("the partition is not known to be in a transaction of producer %d", e.ProducerID)
}

// Unwrap gives the error that a client is told.
func (e *Unverified) Unwrap() error { return kerr.InvalidTxnState }

// firstTry is the earliest batch that was refused as Unverified, of a producer whose sequence is unknown.
type firstTry struct {
	epoch     int16
	sequence  int32
	timestamp int64
}

// checkTransaction needs mu.
func (l *Log) checkTransaction(batch record.Batch, leaderEpoch int32, origin Origin, now time.Time) error {
	if err := l.transactions.checkBatch(batch); err != nil {
		return err
	}
	id := batch.ProducerID()
	p := l.transactions.producers[id]
	if l.isInDoubt(p) {
		return fmt.Errorf("producer %d has had a transaction open since before an unclean election, and must abort: %w", id, kerr.InvalidTxnState)
	}
	if !batch.Transactional() || p.isOpen() {
		return nil
	}
	if !origin.FromCoordinator && l.producers[id] == nil {
		if err := l.checkFirstTry(batch, now); err != nil {
			return err
		}
	}
	// A marker since the question may have ended the transaction that the answer was about.
	if v := origin.Verified; !v.given || v.leaderEpoch != leaderEpoch || p != nil && p.markerOffset >= v.endOffset {
		synced := l.settings().FlushMessages == 1 || l.settings().FlushInterval == 0
		unverified := &Unverified{id, batch.ProducerEpoch(), -1, Verification{true, leaderEpoch, l.EndOffset()}, synced}
		if p != nil {
			unverified.CoordinatorEpoch = p.coordinatorEpoch
		}
		return unverified
	}
	delete(l.firstTries, id)
	return nil
}

// checkFirstTry keeps a new producer's second batch from overtaking a first that could not be verified.
func (l *Log) checkFirstTry(batch record.Batch, now time.Time) error {
	id, sequence := batch.ProducerID(), batch.BaseSequence()
	first, tried := l.firstTries[id]
	if tried && first.epoch == batch.ProducerEpoch() && first.sequence < sequence {
		return errOutOfSequence(id, sequence, first.sequence)
	}
	if !tried && len(l.firstTries) >= maxProducers {
		return l.errTooManyProducers()
	}
	if l.firstTries == nil {
		l.firstTries = map[int64]firstTry{}
	}
	if !tried || first.epoch <= batch.ProducerEpoch() {
		l.firstTries[id] = firstTry{batch.ProducerEpoch(), sequence, now.UnixMilli()}
	}
	return nil
}

func (l *Log) expireFirstTries(now time.Time) {
	maps.DeleteFunc(l.firstTries, func(_ int64, first firstTry) bool { return first.timestamp < now.Add(-retryHorizon).UnixMilli() })
}

// AppendMarker ends a producer's transaction, as the leader. A serial, unless 0, rises with each transaction
// that a coordinator ends in one epoch: a marker that comes again must not end the producer's next.
func (l *Log) AppendMarker(marker record.Marker, serial int64, leaderEpoch int32) (Appended, error) {
	if marker.ProducerID < 0 || marker.ProducerEpoch < 0 {
		return Appended{}, fmt.Errorf("a marker of producer %d and epoch %d: %w", marker.ProducerID, marker.ProducerEpoch, kerr.InvalidRecord)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return Appended{}, err
	}
	if err := l.transactions.checkMarker(marker); err != nil {
		return Appended{}, err
	}
	config, p := l.settings(), l.transactions.producers[marker.ProducerID]
	repeated := p != nil && serial != 0 && p.coordinatorEpoch == marker.CoordinatorEpoch && serial <= p.serial
	// These logs refused the transaction's batches, and a marker would break their offsets or their format.
	if repeated || !p.isOpen() && (config.Mirrored || config.Magic() < 2) {
		return Appended{FirstOffset: l.EndOffset() - 1, LastOffset: l.EndOffset() - 1, LogAppendTime: -1, Duplicate: true}, nil
	}
	now, offset := l.store.now(), l.nextOffset()
	batch := marker.Batch(now.UnixMilli())
	batch.Stamp(offset, leaderEpoch)
	if err := l.rollAndWrite(batch, offset, nil, now, config); err != nil {
		return Appended{}, err
	}
	p = l.transactions.producers[marker.ProducerID]
	p.serial = max(p.serial, serial)
	return Appended{FirstOffset: offset, LastOffset: offset, LogAppendTime: -1, Bytes: len(batch)}, nil
}
