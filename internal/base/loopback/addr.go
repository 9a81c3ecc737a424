// Package loopback has what a cluster on one machine needs: free ports, and links that can be cut.
package loopback

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"syscall"
)

// Ports come from below the kernel's range for outgoing connections. A port from that range
// could be taken by any dial in the moment between our choosing it and its server listening.
const (
	firstPort = 10_000
	portCount = 22_000
)

var ports = struct {
	sync.Mutex
	next int
}{next: rand.IntN(portCount)}

// FreeAddr returns a loopback address that nothing listens on. It stays reserved, against
// every process that uses FreeAddr, until release is called, so a server can restart on it.
func FreeAddr() (addr string, release func() error, err error) {
	ports.Lock()
	defer ports.Unlock()
	for range portCount {
		ports.next = (ports.next + 1) % portCount
		addr = net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+ports.next))
		if release, err = reserve(addr); err == nil {
			return addr, release, nil
		}
	}
	return "", nil, fmt.Errorf("no free port on loopback: %w", err)
}

// reserve holds the UDP port of the same number, which leaves the TCP port free to listen on.
func reserve(addr string) (release func() error, err error) {
	marker, err := net.ListenPacket("udp", addr)
	if err != nil {
		return nil, err
	}
	if err := CheckFree(addr); err != nil {
		return nil, errors.Join(err, marker.Close())
	}
	return marker.Close, nil
}

// CheckFree fails if something listens on an IPv4 address. It binds without listening: a process that
// is forked meanwhile inherits the socket until its exec, and a listener would keep the port taken.
func CheckFree(addr string) error {
	at, err := netip.ParseAddrPort(addr)
	if err != nil || !at.Addr().Is4() {
		return fmt.Errorf("%q is not an IPv4 address and port", addr)
	}
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	syscall.CloseOnExec(socket)
	err = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	if err == nil {
		err = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())})
	}
	if err = errors.Join(err, syscall.Close(socket)); err != nil {
		return fmt.Errorf("%s: %w", addr, err)
	}
	return nil
}
