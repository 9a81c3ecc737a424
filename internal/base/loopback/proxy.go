package loopback

import (
	"net"
	"sync"
)

type linkState int

const (
	passing linkState = iota
	stalled
	oneWay
	cut
	closed
)

// Proxy forwards TCP connections to a target, and can fail as a network does.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	state   linkState
	conns   map[net.Conn]struct{}
}

// NewProxy listens on a free loopback port and forwards to target.
func NewProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, conns: map[net.Conn]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the address to dial in place of the target's.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut drops every connection, and hangs up on new ones until Heal.
func (p *Proxy) Cut() { p.set(cut) }

// Stall keeps connections open but passes nothing until Heal, as a dead switch would.
func (p *Proxy) Stall() { p.set(stalled) }

// StallAnswers passes what clients send, and holds back what the target does. A Cut then loses that.
func (p *Proxy) StallAnswers() { p.set(oneWay) }

// Heal passes traffic again, starting with what a stall held back.
func (p *Proxy) Heal() { p.set(passing) }

// Close drops every connection and stops listening.
func (p *Proxy) Close() {
	p.set(closed)
	p.listener.Close()
	p.running.Wait()
}

func (p *Proxy) set(state linkState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == closed {
		return
	}
	p.state = state
	if state >= cut {
		for conn := range p.conns {
			conn.Close()
		}
	}
	p.changed.Broadcast()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer p.forget(client)
	if !p.track(client) || !p.awaitPassing(false) {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return // The client sees the target's refusal as a hang-up.
	}
	defer p.forget(server)
	if p.track(server) {
		p.running.Go(func() { p.pass(server, client, false) })
		p.pass(client, server, true)
	}
}

// pass copies until either side ends, and then ends both.
func (p *Proxy) pass(to, from net.Conn, answers bool) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		if !p.awaitPassing(answers) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// awaitPassing waits out a stall, and reports whether the link then works.
func (p *Proxy) awaitPassing(answers bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.state == stalled || answers && p.state == oneWay {
		p.changed.Wait()
	}
	return p.state < cut
}

func (p *Proxy) track(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[conn] = struct{}{}
	return p.state < cut
}

func (p *Proxy) forget(conn net.Conn) {
	conn.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, conn)
}
