package network

import (
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// directSocket does what net.Conn cannot: wait for input without a buffer, hold a header back
// for the bytes that follow it, and sendfile from a position.
//
// The attempts are kept as fields, and take their arguments from fields, because a closure made
// for each call would be allocated. Each reports whether it is finished or must wait for the socket.
type directSocket struct {
	conn *Conn
	raw  syscall.RawConn

	attemptRead func(fd uintptr) bool
	readErr     error

	attemptWrite, attemptSendFile func(fd uintptr) bool
	unsent                        []byte
	flags                         int
	file                          splice // what is left of it
	fileFD                        int
	useFile                       func(*os.File) error
	writeErr                      error
}

func newDirectSocket(c *Conn) *directSocket {
	socket, ok := c.socket.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil // The socket is already broken, as its first use will report.
	}
	d := &directSocket{conn: c, raw: raw}
	d.attemptRead, d.attemptWrite, d.attemptSendFile = d.tryRead, d.tryWrite, d.trySendFile
	d.useFile = d.sendOpenFile
	return d
}

func (d *directSocket) read() error {
	if err := d.raw.Read(d.attemptRead); err != nil {
		return err
	}
	return d.readErr
}

func (d *directSocket) tryRead(fd uintptr) bool {
	in := &d.conn.in
	if in.buffer == nil {
		d.conn.openInbox()
	}
	for {
		n, err := syscall.Read(int(fd), in.room())
		switch {
		case err == syscall.EINTR:
			continue
		case err == syscall.EAGAIN:
			d.conn.shrinkInbox(growth)
			return false
		case err != nil:
			d.readErr = os.NewSyscallError("read", err)
		case n == 0:
			d.readErr = io.EOF
		default:
			in.end += n
		}
		return true
	}
}

func (d *directSocket) write(bytes []byte, more bool) error {
	d.unsent, d.flags = bytes, unix.MSG_NOSIGNAL
	if more {
		d.flags |= unix.MSG_MORE
	}
	err := d.raw.Write(d.attemptWrite)
	if d.unsent = nil; err != nil {
		return err
	}
	return d.writeErr
}

func (d *directSocket) tryWrite(fd uintptr) bool {
	for len(d.unsent) > 0 {
		n, err := syscall.SendmsgN(int(fd), d.unsent, nil, nil, d.flags)
		switch err {
		case nil:
			d.unsent = d.unsent[n:]
		case syscall.EINTR:
		case syscall.EAGAIN:
			return false
		default:
			d.writeErr = os.NewSyscallError("sendmsg", err)
			return true
		}
	}
	return true
}

func (d *directSocket) sendFile(s *splice) error {
	d.file = *s
	err := s.source.WithFile(d.useFile)
	if d.file = (splice{}); err != nil {
		return err
	}
	return d.writeErr
}

func (d *directSocket) sendOpenFile(file *os.File) error {
	if file == nil {
		return errNoFile
	}
	d.fileFD = int(file.Fd())
	return d.raw.Write(d.attemptSendFile)
}

func (d *directSocket) trySendFile(fd uintptr) bool {
	for d.file.source.Valid() {
		if d.file.size == 0 {
			return true
		}
		n, err := syscall.Sendfile(int(fd), d.fileFD, &d.file.position, d.file.size)
		switch {
		case err == syscall.EINTR:
		case err == syscall.EAGAIN:
			return false
		case err != nil:
			d.writeErr = os.NewSyscallError("sendfile", err)
			return true
		case n == 0:
			d.writeErr = errTruncated
			return true
		default:
			d.file.size -= n
			d.conn.wrote(n)
			d.conn.server.counters.sentFromFiles.Add(uint64(n))
		}
	}
	d.writeErr = errTruncated
	return true
}
