package network

import (
	"fmt"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gregor/gregor/test/testenv"
)

// pass lets time go by on the fake clock.
func pass(duration time.Duration) {
	<-time.After(duration)
	synctest.Wait()
}

func (r *rig) expectConnections(want int) {
	r.t.Helper()
	if synctest.Wait(); r.server.Stats().Connections != want {
		r.t.Fatalf("%d connections are open, want %d", r.server.Stats().Connections, want)
	}
}

func TestTimeouts(t *testing.T) {
	limits := DefaultLimits()
	for name, test := range map[string]struct {
		after      time.Duration
		needsLogin bool
		act        func(client)
	}{
		"never used":          {after: limits.MaxIdle, act: func(client) {}},
		"idle":                {after: limits.MaxIdle, act: func(c client) { c.exchange([]byte("e")) }},
		"stalled in a length": {after: limits.MaxStall, act: func(c client) { c.send([]byte{0, 0}) }},
		"stalled in a frame":  {after: limits.MaxStall, act: func(c client) { c.send(framed(filled(echo, 100))[:50]) }},
		"not reading":         {after: limits.MaxStall, act: func(c client) { c.send(framed([]byte("e"))) }},
		"not logging in":      {after: limits.MaxStall, needsLogin: true, act: func(c client) { c.exchange([]byte("e")) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, limits)
				r.needsLogin = test.needsLogin
				test.act(r.onPipes(false).connect())
				pass(test.after - time.Second)
				r.expectConnections(1)
				pass(2 * time.Second)
				r.expectConnections(0)
			})
		})
	}
}

func TestNeitherALongWaitNorASlowSenderIsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := DefaultLimits()
		r := newRig(t, limits).onPipes(false)
		r.custom = func(c *Conn) error {
			<-time.After(2 * limits.MaxIdle)
			c.NewReply().Send()
			return nil
		}
		c := r.connect()
		for _, b := range framed([]byte("x....")) {
			pass(limits.MaxStall / 2)
			c.send([]byte{b})
		}
		pass(2 * limits.MaxIdle)
		c.expect([]byte{})
		pass(time.Minute)
		c.exchange([]byte("e"))
	})
}

func TestAFullServerDisplacesOnlyTheUseless(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := DefaultLimits()
		limits.MaxConnections = 4
		r := newRig(t, limits).onPipes(false)
		healthy, broker, silent, stalled := r.connect(), r.connect(), r.connect(), r.connect()
		healthy.exchange([]byte("e"))
		broker.exchange([]byte("b"))
		stalled.send([]byte{0})
		r.connect().expectHangUp()

		pass(2 * grace)
		r.connect().exchange([]byte("e"))
		r.connect().exchange([]byte("e"))
		silent.expectHangUp()
		stalled.expectHangUp()
		r.connect().expectHangUp()

		pass(idleGrace - grace)
		r.connect().exchange([]byte("e"))
		healthy.expectHangUp()
		broker.exchange([]byte("b"))
		r.onPipes(true).connect().exchange([]byte("e"))
	})
}

func TestConnectionsFromOneAddress(t *testing.T) {
	limits := DefaultLimits()
	limits.MaxConnectionsPerHost = 1
	r := newRig(t, limits).onLoopback()
	first := r.connect()
	first.exchange([]byte("e"))
	r.connect().expectHangUp()
	first.Close()
	testenv.Eventually(t, "the place to be free", func() error {
		if open := r.server.Stats().Connections; open > 0 {
			return fmt.Errorf("%d are open", open)
		}
		return nil
	})
	r.connect().exchange([]byte("e"))
}

func TestHoardersNeitherPassTheBudgetNorStarveOthers(t *testing.T) {
	const budget = 4 << 20
	for name, hoard := range map[string]func(client){
		"unfinished requests": func(c client) { _, _ = c.Write(framed(filled(echo, 1<<20))[:1<<20-1]) },
		"unread replies":      func(c client) { _, _ = c.Write(framed([]byte("x"))) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limits := DefaultLimits()
				limits.QueuedRequestBytes, limits.QueuedResponseBytes = budget, budget
				r := newRig(t, limits).onPipes(false)
				r.custom = replyWithAMegabyte
				for range 30 {
					go hoard(r.connect())
				}
				synctest.Wait()
				if held := r.server.Stats().BufferedBytes; held > budget || held < budget/2 {
					t.Fatalf("%d bytes are held, want most of the budget of %d", held, budget)
				}

				began := time.Now()
				r.connect().exchange(filled(echo, 1000))
				r.connect().exchange(filled(asBroker, 1<<20))
				if waited := time.Since(began); waited > 0 {
					t.Errorf("a small request and a broker's waited %v", waited)
				}
				large := r.connect()
				large.exchange(filled(echo, 1<<20))
				large.send(framed([]byte("x")))
				large.expect(make([]byte, 1<<20-lengthSize))
				if waited := time.Since(began); waited > limits.MaxStall/2 {
					t.Errorf("large requests waited %v", waited)
				}
			})
		})
	}
}

func replyWithAMegabyte(c *Conn) error {
	if err := c.Reserve(1 << 20); err != nil {
		return err
	}
	reply := c.NewReply()
	reply.Grow(1<<20 - lengthSize)
	reply.Bytes = append(reply.Bytes, make([]byte, 1<<20-lengthSize)...)
	reply.Send()
	return nil
}

func TestAWaitingRequestIsChargedOnlyForItsSize(t *testing.T) {
	r, waiting := newRig(t, DefaultLimits()).onLoopback(), make(chan struct{})
	r.custom = func(c *Conn) error {
		close(waiting)
		<-c.Context().Done()
		return nil
	}
	r.connect().send(framed(filled(custom, 6000)))
	<-waiting
	if held := r.server.Stats().BufferedBytes; held != 8<<10 {
		t.Errorf("%d bytes are charged, want 8 KiB", held)
	}
}

func TestARequestLargerThanTheBudgetIsServed(t *testing.T) {
	limits := DefaultLimits()
	limits.QueuedRequestBytes, limits.QueuedResponseBytes = 1<<20, 1<<20
	r := newRig(t, limits).onLoopback()
	r.connect().exchange(filled(echo, 10<<20))
	r.awaitNothingBuffered()
}

func TestWaitingConnectionsAreSmall(t *testing.T) {
	const connections, mostBytesEach = 300, 24 << 10
	inUse := func() int64 {
		runtime.GC()
		runtime.GC() // The second empties the pools.
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc + stats.StackInuse)
	}
	r, payload := newRig(t, DefaultLimits()).onLoopback(), filled(echo, 64<<10)
	before := inUse()
	for i := range connections {
		c := r.connect()
		if c.exchange(payload); i%2 == 0 {
			c.send([]byte{0x05, 0, 0, 0, echo, 0, 0, 0, 0}) // Announces 80 MiB.
		}
	}
	r.awaitNothingBuffered()
	each := (inUse() - before) / connections
	if t.Logf("%d bytes a connection, both ends", each); each > mostBytesEach {
		t.Errorf("want at most %d", mostBytesEach)
	}
}

func TestABusyBrokerDoesNotBlameItsClients(t *testing.T) {
	p := &pool{limit: 2}
	slow := &Conn{}
	slow.in.charge.force(p, 1)
	p.used++
	queue := func() { p.waiters = append(p.waiters, &waiter{bytes: 1, granted: make(chan struct{})}) }
	queue()
	for now := sweepInterval; now < busyGrace; now += sweepInterval {
		queue()
		p.adjust(-1) // Another connection finishes, and the next in the queue takes its memory.
		if len(hoarders(p, []*Conn{slow}, now)) > 0 {
			t.Fatalf("after %s it was taken for a hoarder, though the queue moved", now)
		}
	}
	if len(hoarders(p, []*Conn{slow}, busyGrace+2*grace)) != 1 {
		t.Error("it is not taken for one once the queue is stuck")
	}
}

func TestManyLargeRequestsAtOnceDoNotWaitForEachOthersMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients = 40
		limits := DefaultLimits()
		limits.QueuedRequestBytes = 8 << 20
		r, frame := newRig(t, limits).onPipes(false), framed(filled(custom, 3<<20))
		begun, served := make(chan struct{}), make(chan struct{}, clients)
		r.custom = func(*Conn) error { served <- struct{}{}; return nil }
		for range clients {
			c := r.connect()
			go func() {
				_, _ = c.Write(frame[:readSize+100])
				<-begun
				_, _ = c.Write(frame[readSize+100:])
			}()
		}
		synctest.Wait()
		close(begun)
		synctest.Wait()
		testenv.WantEqual(t, "requests served", len(served), clients)
	})
}

func TestABufferThatWasJustTakenIsNotHoarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, DefaultLimits())
		socket, _ := net.Pipe()
		c, small := newConn(r.server, socket, &Listener{}), &r.server.clients.small
		defer c.close(nil)
		time.Sleep(time.Minute)
		c.in.backlogged = true
		c.openInbox()
		c.in.end = 2 * freeSize
		c.shrinkInbox(growth)
		small.adjust(small.limit)
		testenv.WantEqual(t, "hoarders at once", len(hoarders(small, []*Conn{c}, r.server.now())), 0)
		testenv.WantEqual(t, "hoarders after the grace", len(hoarders(small, []*Conn{c}, r.server.now()+2*grace)), 1)
	})
}
