package replica

import (
	"sync"
	"time"
)

// throttle paces a flow of bytes. A batch cannot be split, so bytes go first and are paid for after.
type throttle struct {
	mu          sync.Mutex
	bytesPerSec int64 // 0 or less: no limit
	paidAt      time.Time
}

// throttleCredit is how much unused time a throttle saves up.
const throttleCredit = 100 * time.Millisecond

func (t *throttle) setRate(bytesPerSec int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if bytesPerSec != t.bytesPerSec {
		t.bytesPerSec, t.paidAt = bytesPerSec, time.Time{}
	}
}

// delay gives the time until more may flow, if some bytes were charged now.
func (t *throttle) delay(bytes int64, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(0, t.paidAfter(bytes, now).Sub(now))
}

func (t *throttle) charge(bytes int64, now time.Time) {
	if bytes > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.paidAt = t.paidAfter(bytes, now)
	}
}

func (t *throttle) paidAfter(bytes int64, now time.Time) time.Time {
	from := now.Add(-throttleCredit)
	if t.bytesPerSec <= 0 {
		return from
	}
	if t.paidAt.After(from) {
		from = t.paidAt
	}
	return from.Add(time.Duration(float64(bytes) / float64(t.bytesPerSec) * float64(time.Second)))
}
