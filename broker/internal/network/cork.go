package network

import (
	"net"
	"sync"
)

// corkedBytes bounds the buffers of all corked sockets. One that finds it used up does without.
const corkedBytes = 8 << 20

// corkedSocket lies under TLS, which writes each record of 16 KiB by a call of its own. While it is
// corked, it joins them into writes of up to writeSize.
type corkedSocket struct {
	net.Conn

	// mu is for the reading side of TLS, which writes too.
	mu     sync.Mutex
	buffer *buffer // nil unless it is corked
	held   int
}

func (s *corkedSocket) Write(bytes []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held+len(bytes) > writeSize {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	if s.buffer == nil || len(bytes) > writeSize {
		return s.Conn.Write(bytes)
	}
	s.held += copy(s.buffer.bytes[s.held:], bytes)
	return len(bytes), nil
}

func (s *corkedSocket) flush() error {
	if s.held == 0 {
		return nil
	}
	_, err := s.Conn.Write(s.buffer.bytes[:s.held])
	s.held = 0
	return err
}

func (s *corkedSocket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffer = getBuffer(writeSize)
}

func (s *corkedSocket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.flush()
	s.buffer.recycle()
	s.buffer = nil
	return err
}
