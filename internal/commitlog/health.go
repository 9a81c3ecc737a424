package commitlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/commitlog/disk"
)

// healInterval is how often a failed directory is tried again.
const healInterval = time.Second

// failure is why the directory takes no writes, or nil.
func (d *logDir) failure() error {
	if failure := d.failed.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (d *logDir) fail(cause error) {
	failure := storageError(fmt.Errorf("log directory %s has failed: %v", d.path, cause)) //nolint:errorlint // Whatever the cause, clients must hear of a storage error.
	d.failed.Store(&failure)
	wait.Wake(d.store.healer)
}

// writeFailed takes the directory out of use after a write that changed nothing.
func (d *logDir) writeFailed(err error) error {
	if err != nil && !outOfDescriptors(err) {
		d.fail(err)
	}
	return storageError(err)
}

// outOfDescriptors tells a fault of the process from one of the disk.
func outOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// heal puts a failed directory back in use, if it has room and takes writes again.
func (d *logDir) heal() error {
	const room = 2 << 20 // more than the largest batch, by default
	failure, probe := d.failed.Load(), filepath.Join(d.path, ".probe"+disk.TempSuffix)
	if err := errors.Join(disk.WriteFile(d.store.disk, probe, make([]byte, room), true), d.store.disk.Remove(probe)); err != nil {
		return err
	}
	if err := errors.Join(d.eachLog((*Log).reload), d.checkpoint()); err != nil {
		return err
	}
	if !d.failed.CompareAndSwap(failure, nil) {
		return d.failure()
	}
	return nil
}

// healUntilDone tries the failed directories again until all of them work.
func (s *Store) healUntilDone() {
	for s.reportFailures() {
		select {
		case <-s.stop:
			return
		case <-time.After(healInterval):
			s.healDirs()
		}
	}
}

// reportFailures tells of newly failed directories, and reports whether any is failed.
func (s *Store) reportFailures() (failed bool) {
	for _, d := range s.dirs {
		failure := d.failure()
		if failure != nil && !d.reported {
			s.logger.WithError(failure).Error("Refusing writes to a log directory until it works again")
			s.announce(d, failure)
			s.enforceRetention() // the disk may be full of what is due to go
		}
		failed = failed || failure != nil
	}
	return failed
}

func (s *Store) healDirs() {
	for _, d := range s.dirs {
		if !d.reported {
			continue
		}
		if err := d.heal(); err != nil {
			s.logger.WithError(err).Debugf("Log directory %s is still failing", d.path)
			continue
		}
		s.logger.Infof("Log directory %s works again", d.path)
		s.announce(d, nil)
	}
}

func (s *Store) announce(d *logDir, failure error) {
	d.reported = failure != nil
	if s.onDirChange != nil {
		s.onDirChange(d.path, failure)
	}
}
