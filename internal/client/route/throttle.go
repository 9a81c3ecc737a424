package route

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// throttle follows a broker's quota on one connection. Since Kafka 2.0 a broker answers a client
// that is over its quota at once, and then reads nothing from it for throttle_time_ms (KIP-219).
type throttle struct {
	mu    sync.Mutex
	until time.Time
}

func (t *throttle) note(response kmsg.Response) {
	throttled, can := response.(kmsg.ThrottleResponse)
	if !can {
		return
	}
	if length, afterResponse := throttled.Throttle(); afterResponse && length > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.until = time.Now().Add(millis(length))
	}
}

// Throttled returns how much longer the broker leaves this connection unread.
func (c *Conn) Throttled() time.Duration {
	c.throttle.mu.Lock()
	defer c.throttle.mu.Unlock()
	return max(0, time.Until(c.throttle.until))
}
