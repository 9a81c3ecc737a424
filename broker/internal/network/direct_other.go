//go:build !linux

package network

import "errors"

// directSocket is never made on this system: connections use net.Conn, and sources are copied.
type directSocket struct{}

func newDirectSocket(*Conn) *directSocket { return nil }

func (*directSocket) read() error              { return errors.ErrUnsupported }
func (*directSocket) write([]byte, bool) error { return errors.ErrUnsupported }
func (*directSocket) sendFile(*splice) error   { return errors.ErrUnsupported }
