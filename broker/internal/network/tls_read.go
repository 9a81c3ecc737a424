package network

import (
	"errors"
	"os"
)

// readTLS takes all that has arrived, as a read of a socket does. By itself TLS gives one record.
func (c *Conn) readTLS() error {
	if c.in.buffer != nil && c.decryptArrived() {
		return nil
	}
	if c.underTLS.failure != nil {
		return c.underTLS.failure
	}
	if c.in.buffer != nil {
		if !c.in.backlogged { // Otherwise more has probably arrived.
			c.shrinkInbox(growth)
		}
		c.underTLS.readAhead(&c.budget().spare)
		defer c.underTLS.endReadAhead()
	}
	if err := c.readStream(c.openInbox); err != nil {
		return err
	}
	c.decryptArrived()
	return nil
}

// decryptArrived adds what TLS can give without reading the socket, and reports whether there was any.
func (c *Conn) decryptArrived() (some bool) {
	in, socket := &c.in, c.underTLS
	socket.noWait = true
	for socket.failure == nil && len(in.room()) > 0 {
		n, err := c.stream.Read(in.room())
		in.end, some = in.end+n, some || n > 0
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		socket.failure = err
	}
	socket.noWait = false
	return some
}
