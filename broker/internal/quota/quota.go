// Package quota counts the bytes that clients produce and fetch against their quotas, and says how
// long one that is over must wait. The clock is passed in.
package quota

import (
	"fmt"
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/internal/cluster/clients"
)

const (
	// burst is how long a client may have saved up its quota for. Kafka measures over as long.
	burst = 10 * time.Second
	// longestDebt keeps a time from overflowing.
	longestDebt = 24 * time.Hour
	// maxAccounts bounds the memory that made-up client ids can take. Further ones share an account.
	maxAccounts = 100_000
)

type limit struct {
	entity clients.Entity
	quota  string
}

// Limiter is safe for concurrent use. The zero Limiter has no quotas.
type Limiter struct {
	// rates is nil while there are none.
	rates atomic.Pointer[map[limit]float64]

	mu       sync.Mutex
	balances map[uint64]balance
	swept    time.Time
}

// balance says when all that an account has used will have been earned, at its rate.
type balance struct {
	rate      float64
	paidUntil time.Time
}

// Set replaces the quotas, and describes those that it cannot enforce.
func (l *Limiter) Set(configs clients.Configs) (ignored []string) {
	rates := map[limit]float64{}
	for entity, config := range configs {
		for quota, rate := range clients.Quotas(config) {
			if (quota == clients.ProducerByteRate || quota == clients.ConsumerByteRate) && rate > 0 {
				rates[limit{entity, quota}] = rate
			} else {
				stored := entity.Stored()
				ignored = append(ignored, fmt.Sprintf("%s=%v of /config/%s/%s", quota, rate, stored.Type, stored.Name))
			}
		}
	}
	if len(rates) == 0 {
		l.rates.Store(nil)
	} else {
		l.rates.Store(&rates)
	}
	return ignored
}

// Account is shared by all the connections that one quota counts together. The zero Account has no limit.
type Account struct {
	id   uint64
	rate float64
}

// Limited reports whether there is a quota.
func (a Account) Limited() bool { return a.rate > 0 }

// Burst is the most bytes that the account can use at once without waiting.
func (a Account) Burst() float64 { return a.rate * burst.Seconds() }

var seed = maphash.MakeSeed()

// Account finds the most specific quota, in the order of KIP-55.
func (l *Limiter) Account(quota, userName, clientID string) Account {
	rates := l.rates.Load()
	if rates == nil {
		return Account{}
	}
	own := clients.Entity{User: clients.Name{Text: userName}, Client: clients.Name{Text: clientID}}
	for _, user := range [...]clients.Name{own.User, clients.Default, {}} {
		for i, client := range [...]clients.Name{own.Client, clients.Default, {}} {
			rate, found := (*rates)[limit{clients.Entity{User: user, Client: client}, quota}]
			if !found || i == 0 && clientID == "" {
				continue
			}
			// Under a default, each user or client id has the quota for itself.
			if user.IsDefault {
				user.Text = userName
			}
			if client.IsDefault {
				client.Text = clientID
			}
			return Account{maphash.Comparable(seed, limit{clients.Entity{User: user, Client: client}, quota}), rate}
		}
	}
	return Account{}
}

// Charge counts bytes, and returns how long it will be until the account is within its quota again.
func (l *Limiter) Charge(account Account, bytes int, now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(now)
	b, known := l.balances[account.id]
	if !known && len(l.balances) >= maxAccounts {
		account.id = maphash.Comparable(seed, account.rate)
		b = l.balances[account.id]
	}
	if full := now.Add(-burst); b.rate != account.rate || b.paidUntil.Before(full) { // A new quota starts afresh.
		b = balance{account.rate, full}
	}
	owed := min(b.paidUntil.Sub(now).Seconds()+float64(bytes)/account.rate, longestDebt.Seconds())
	b.paidUntil = now.Add(time.Duration(owed * float64(time.Second)))
	l.balances[account.id] = b
	return max(0, b.paidUntil.Sub(now))
}

// sweep forgets the accounts that have saved up all that they can.
func (l *Limiter) sweep(now time.Time) {
	if l.balances == nil {
		l.balances = map[uint64]balance{}
	}
	if now.Sub(l.swept) > burst {
		l.swept = now
		maps.DeleteFunc(l.balances, func(_ uint64, b balance) bool { return now.Sub(b.paidUntil) > burst })
	}
}
