package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/zkmeta"
)

// mendPatience is how long another replica has to answer one fetch.
const mendPatience = 10 * time.Second

// HealthChanged hears that damage was found or mended. The controller is asked to send every role
// anew; the answers tell it which replicas had better not lead.
func (m *Manager) HealthChanged() {
	m.outbox.addDiskNotice()
	wait.Wake(m.mender)
}

// keepMending mends one log at a time, and tries again for as long as any is damaged.
func (m *Manager) keepMending() {
	backoff := wait.Backoff{First: 50 * time.Millisecond, Longest: 5 * time.Second}
	var retry <-chan time.Time
	for failures := 0; ; {
		select {
		case <-m.ctx.Done():
			return
		case <-retry:
		case <-m.mender:
			failures = 0
		}
		retry = nil
		for _, p := range m.all() {
			if p.log.Damaged() && !p.mend() && retry == nil {
				failures++
				retry = time.After(backoff.After(failures))
			}
		}
	}
}

// mend reports whether the log is whole again.
func (p *partition) mend() bool {
	p.mu.Lock()
	// The leader is asked first, as it is sure to have all that this log does.
	c := copier{partition: p, term: p.term.Load(), leaderEpoch: p.role.LeaderEpoch(), from: append([]int32{p.role.Leader()}, p.replicas...)}
	agrees, giveUp := p.role.AgreesWithLeader(), p.giveUpDamage && p.role.Leads()
	p.mu.Unlock()
	if !agrees { // It may yet have to cut the damaged part.
		return false
	}
	err := p.log.Mend(p.manager.ctx, c.copy, giveUp)
	p.mu.Lock()
	defer p.mu.Unlock()
	noGoodCopy := errors.Is(err, commitlog.ErrNoGoodCopy)
	if noGoodCopy && (giveUp || !p.noGoodCopy) {
		p.logger().WithError(err).Error("Cannot mend the log yet. Reads of those offsets fail, until a good replica is back or `gregor accept-loss` gives them up")
	} else if err != nil && !noGoodCopy && p.manager.ctx.Err() == nil {
		p.logger().WithError(err).Warn("Cannot mend the log; will try again")
	}
	p.noGoodCopy, p.giveUpDamage = noGoodCopy, p.giveUpDamage && (!giveUp || err != nil && !noGoodCopy)
	return err == nil
}

// copier reads from other replicas, within one term of this one.
type copier struct {
	*partition
	term        uint64
	leaderEpoch int32
	from        []int32
}

// copy is a commitlog.Copier. Where one replica fails, the next goes on.
func (c copier) copy(ctx context.Context, offset, next int64, add func(record.Batch) error) error {
	var addErr error
	take := func(batch record.Batch) bool {
		if batch.LastOffset() >= next {
			offset = next
		} else if addErr = add(batch); addErr == nil {
			offset = batch.LastOffset() + 1
		}
		return addErr == nil && offset < next
	}
	var refusals []string
	for i, id := range c.from {
		if id == c.manager.parts.BrokerID || slices.Contains(c.from[:i], id) {
			continue
		}
		err := c.read(ctx, id, offset, take)
		switch {
		case c.partition.term.Load() != c.term:
			return kerr.NotLeaderForPartition
		case addErr != nil || ctx.Err() != nil || err == nil:
			return cmp.Or(addErr, ctx.Err())
		}
		refusals = append(refusals, fmt.Sprintf("broker %d: %v", id, err))
	}
	return fmt.Errorf("%w %q", commitlog.ErrNoGoodCopy, refusals)
}

// read hands one replica's batches to take, until that wants no more.
func (c copier) read(ctx context.Context, id int32, offset int64, take func(record.Batch) bool) error {
	conn, err := c.manager.dial(ctx, id)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Most damage is in one batch, so the first answer holds only one.
	for maxBytes := int32(1); ; maxBytes = min(2*maxBytes+1<<10, 1<<20) {
		answer, err := c.fetch(ctx, conn, offset, maxBytes)
		if err != nil {
			return err
		}
		asked := offset
		for batch, err := range record.Batches(answer.RecordBatches) {
			if err == nil {
				err = batch.Verify()
			}
			if err != nil || !take(batch) {
				return err
			}
			offset = batch.LastOffset() + 1
		}
		if offset <= asked {
			return fmt.Errorf("its log ends at offset %d", offset)
		}
	}
}

func (m *Manager) dial(ctx context.Context, id int32) (*wire.Conn, error) {
	brokers := *m.brokers.Load()
	i := slices.IndexFunc(brokers, func(b zkmeta.Broker) bool { return b.ID == id })
	if i < 0 {
		return nil, errors.New("it is down")
	}
	listener, err := brokers[i].Listener("")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, mendPatience)
	defer cancel()
	return m.parts.Dialer.Dial(ctx, listener.Addr())
}

func (c copier) fetch(ctx context.Context, conn *wire.Conn, offset int64, maxBytes int32) (kmsg.FetchResponseTopicPartition, error) {
	ctx, cancel := context.WithTimeout(ctx, mendPatience)
	defer cancel()
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.CurrentLeaderEpoch, asked.FetchOffset, asked.PartitionMaxBytes = c.Partition, c.leaderEpoch, offset, maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.ReplicaID, request.MaxBytes = followerFetchVersion, DebuggingConsumer, maxBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: c.Topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	var response kmsg.FetchResponse
	err := conn.RoundTrip(ctx, request, &response)
	if err == nil && (len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1) {
		err = cmp.Or(kerr.ErrorForCode(response.ErrorCode), errors.New("the answer is not about the partition"))
	}
	if err != nil {
		return kmsg.FetchResponseTopicPartition{}, err
	}
	answer := response.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}
