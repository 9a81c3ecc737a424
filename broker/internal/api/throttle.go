package api

import (
	"time"

	"github.com/gregor/gregor/broker/internal/quota"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/clients"
)

// longestPause bounds how long a connection sleeps on a quota that may since have been raised.
const longestPause = maxFetchWait

func (h *Handler) account(c *call, rate string) quota.Account {
	account := h.Quotas.Account(rate, c.user(), c.clientID)
	if account.Limited() && c.isBrokerAsClient() {
		return quota.Account{}
	}
	return account
}

// charge counts bytes against a quota, and returns the response's throttle time.
func (h *Handler) charge(account quota.Account, bytes int) time.Duration {
	if !account.Limited() {
		return 0
	}
	return min(h.Quotas.Charge(account, bytes, time.Now()), longestPause)
}

// throttleProducer does as KIP-219 says: the answer goes at once, and the connection is then not read for a while.
func (h *Handler) throttleProducer(c *call) time.Duration {
	pause := h.charge(h.account(c, clients.ProducerByteRate), len(c.body))
	c.conn.Pause(pause)
	return pause
}

// throttleConsumer waits until earlier fetches are paid for, on whichever connection they were. It
// keeps this one small enough that the next need not wait for long.
//
// A fetch that would wait longer than it asked to gets no records. Its client would give it up, and
// those left behind would use up the quota each time that it is earned.
func (h *Handler) throttleConsumer(c *call, req *replica.FetchRequest) (quota.Account, error) {
	const lookAgainAfter = time.Second // The quota may have been raised.
	account := h.account(c, clients.ConsumerByteRate)
	for owed := h.charge(account, 0); owed > 0; owed = h.charge(account, 0) {
		pause := min(owed, lookAgainAfter)
		if !wait.Sleep(c.ctx, pause) {
			return account, c.ctx.Err()
		}
		req.MaxWait = max(0, req.MaxWait-pause)
		if pause == owed { // All who waited for this moment have their turn, and not only the quickest.
			break
		}
		if req.MaxWait == 0 {
			req.WithoutRecords = true
			return quota.Account{}, nil
		}
		account = h.account(c, clients.ConsumerByteRate)
	}
	if account.Limited() && req.WholeFirstBatch {
		req.MaxBytes = int32(min(float64(req.MaxBytes), account.Burst()))
		req.MinBytes = min(req.MinBytes, req.MaxBytes)
	}
	return account, nil
}
