// Package process runs a server as a child process that can be stopped, killed or paused.
package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
)

const maxTailBytes = 1 << 20

// Process is a running or ended child.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	exitErr error // Set before exited closes.
}

// Start runs cmd with its output appended to the file at logPath. The child is in a process
// group of its own, so Ctrl-C reaches only the parent, which stops its children in order.
func Start(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = ChildAttributes()
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	p := &Process{cmd: cmd, logPath: logPath, exited: make(chan struct{})}
	go func() {
		p.exitErr = errors.Join(cmd.Wait(), log.Close())
		close(p.exited)
	}()
	return p, nil
}

// PID is the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited closes when the child has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Running reports whether the child has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Kill ends the child as kill -9 does, and waits for it.
func (p *Process) Kill() error {
	if err := p.signal(syscall.SIGKILL); err != nil {
		return err
	}
	<-p.exited
	return nil
}

// Stop asks the child to end, and returns how it ended. After patience it kills it.
// Stopping a child that has already ended is no error.
func (p *Process) Stop(patience time.Duration) error {
	if !p.Running() {
		return nil
	}
	if err := errors.Join(p.signal(syscall.SIGTERM), p.Resume()); err != nil {
		return err
	}
	select {
	case <-p.exited:
		return p.exitErr
	case <-time.After(patience):
		return errors.Join(fmt.Errorf("killed after ignoring SIGTERM for %s", patience), p.Kill())
	}
}

// Pause freezes the child, as a long garbage collection would.
func (p *Process) Pause() error { return p.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.signal(syscall.SIGCONT) }

func (p *Process) signal(signal syscall.Signal) error {
	return errs.Unless(p.cmd.Process.Signal(signal), os.ErrProcessDone)
}

// LastLines returns the end of the child's output, for explaining a failure.
func (p *Process) LastLines(count int) string {
	output, err := readEnd(p.logPath)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}

// readEnd reads at most maxTailBytes, since a log that every restart appends to has no limit.
func readEnd(path string) (end []byte, err error) {
	log, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(log, max(0, info.Size()-maxTailBytes), maxTailBytes))
}
