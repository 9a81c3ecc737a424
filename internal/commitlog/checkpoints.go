package commitlog

import (
	"bytes"
	"fmt"
	"maps"
	"math/bits"
	"path/filepath"
	"sync/atomic"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
)

const checkpointFiles = 4

// Places in checkpoints.
const startOffsets, highWatermarks = 0, 2

// checkpoints are the files at the top of a log directory that hold one offset for each log.
var checkpoints = [checkpointFiles]struct {
	file string
	of   func(*Log) *atomic.Int64
}{
	{format.StartOffsetsFile, func(l *Log) *atomic.Int64 { return &l.start }},
	{format.CleanerFile, func(l *Log) *atomic.Int64 { return &l.compactedTo }},
	{format.HighWatermarksFile, func(l *Log) *atomic.Int64 { return &l.highWatermark }},
	{format.RecoveryPointsFile, func(l *Log) *atomic.Int64 { return &l.recoveryPoint }},
}

// readCheckpoints does without a damaged file, which costs a longer recovery. Only the start offsets
// cannot be guessed: one too low brings back deleted records, and one too high deletes others.
func (d *logDir) readCheckpoints() error {
	for i, checkpoint := range checkpoints {
		path := filepath.Join(d.path, checkpoint.file)
		data, err := disk.ReadFile(d.store.disk, path)
		if err != nil {
			return err
		}
		if len(data) == 0 { // Kafka creates them empty
			continue
		}
		if i == startOffsets {
			if data, err = d.correctByCopy(data); err != nil {
				return err
			}
		}
		if d.stored[i], err = format.DecodeOffsets(data); err != nil && i == startOffsets {
			return fmt.Errorf("%s: %w; mend the file, or remove it to start without it", path, err)
		} else if err != nil {
			d.store.logger.WithError(err).Errorf("%s is damaged, and will be written anew", path)
			d.unsure[i] = true
		}
	}
	return nil
}

// correctByCopy undoes a flipped bit in the start offsets. If the copy differs by more, Kafka has
// written the file since, or a crash came between the two writes.
func (d *logDir) correctByCopy(data []byte) ([]byte, error) {
	stored, err := disk.ReadFile(d.store.disk, filepath.Join(d.path, format.StartOffsetsCopyFile))
	if err != nil || stored == nil {
		return data, err
	}
	copied, sound := format.DecodeCopy(stored)
	d.unsure[startOffsets] = !sound
	d.wroteStartOffsets = sound && bytes.Equal(copied, data)
	if !sound || len(copied) != len(data) {
		return data, nil
	}
	flipped := 0
	for i := range data {
		flipped += bits.OnesCount8(data[i] ^ copied[i])
	}
	if flipped != 1 {
		return data, nil
	}
	d.store.logger.Warnf("%s in %s differs from its copy by one bit; using the copy", format.StartOffsetsFile, d.path)
	d.unsure[startOffsets] = true
	return copied, nil
}

// checkpoint writes the files whose offsets have changed. Zero goes without saying, so that
// empty logs cause no write.
func (d *logDir) checkpoint() error {
	d.checkpointing.Lock()
	defer d.checkpointing.Unlock()
	logs := d.all()
	for i, checkpoint := range checkpoints {
		offsets := format.Offsets{}
		for _, l := range logs {
			offset := checkpoint.of(l).Load()
			if l.LostData() { // so that the next start finds the loss too
				offset = max(offset, d.stored[i][l.tp])
			}
			if offset > 0 {
				offsets[l.tp] = offset
			}
		}
		if !d.unsure[i] && maps.Equal(offsets, d.stored[i]) {
			continue
		}
		if err := d.writeCheckpoint(i, offsets); err != nil {
			return err
		}
	}
	return nil
}

// writeCheckpoint needs checkpointing.
func (d *logDir) writeCheckpoint(i int, offsets format.Offsets) error {
	d.unsure[i] = true
	data := offsets.Encode()
	if i == startOffsets {
		if err := disk.Replace(d.store.disk, filepath.Join(d.path, format.StartOffsetsCopyFile), format.EncodeCopy(data)); err != nil {
			return err
		}
	}
	if err := disk.Replace(d.store.disk, filepath.Join(d.path, checkpoints[i].file), data); err != nil {
		return err
	}
	d.stored[i], d.unsure[i] = offsets, false
	return nil
}

// checkpointIfAhead writes the files if they may claim more for one of the logs than it has.
func (d *logDir) checkpointIfAhead(logs ...*Log) error {
	ahead := false
	d.checkpointing.Lock()
	for i, checkpoint := range checkpoints {
		for _, l := range logs {
			ahead = ahead || d.unsure[i] || d.stored[i][l.tp] > checkpoint.of(l).Load()
		}
	}
	d.checkpointing.Unlock()
	if !ahead {
		return nil
	}
	return d.checkpoint()
}

// rememberLoss makes the stored high watermark of a log that has lost data at least an offset.
func (l *Log) rememberLoss(reached int64) error {
	d := l.dir
	d.checkpointing.Lock()
	defer d.checkpointing.Unlock()
	offsets := format.Offsets{}
	maps.Copy(offsets, d.stored[highWatermarks])
	offsets[l.tp] = max(offsets[l.tp], reached)
	return d.writeCheckpoint(highWatermarks, offsets)
}

// Checkpoint writes the checkpoint files of the log's directory now.
func (l *Log) Checkpoint() error {
	if err := l.dir.failure(); err != nil {
		return err
	}
	return l.dir.writeFailed(l.dir.checkpoint())
}
