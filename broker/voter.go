package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// startVoter comes before the recovery of the logs, which may be long: the other voters need this one.
func (b *Broker) startVoter() (err error) {
	q := b.config.quorum
	if b.config.zooKeeper.TLS, err = q.port.TLS(); err != nil || !q.isVoter() {
		return err
	}
	parent := q.dir
	if parent == "" {
		parent = b.config.logs.Dirs[0]
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return fmt.Errorf("metadata.log.dir: %w", err)
	}
	const reserveBytes = 16 << 20
	b.voter, err = keeper.Start(keeper.Config{
		ReserveBytes: reserveBytes,
		ID:           b.id, Voters: q.voters, QuorumListen: q.port.Bind, Listen: q.listen, TLS: b.config.zooKeeper.TLS,
		Dir: filepath.Join(parent, kafka.MetadataDir), ElectionTimeout: q.electionTimeout, Logger: b.log,
		MaxSessionTimeout: max(time.Minute, b.config.zooKeeper.SessionTimeout),
	})
	if err != nil {
		return err
	}
	closed := make(chan struct{})
	b.closers = append(b.closers, func() error { close(closed); return b.voter.Close() })
	go func() {
		select {
		case fault := <-b.voter.Failed():
			b.fail(fault)
		case <-closed:
		}
	}()
	b.log.Infof("node %d is a voter, and serves ZooKeeper's protocol at %s", b.id, b.voter.Addr())
	return nil
}

// awaitQuorum waits as long as it takes, since a voter that gave up would keep the others waiting.
//
// It then ends the session of this node's last process. That is surely gone, as only one process can
// be this voter, so there is no need to wait for its registration to time out.
func (b *Broker) awaitQuorum(ctx context.Context) error {
	if b.voter == nil {
		return nil
	}
	const noticeAfter = 5 * time.Second
	notice := time.AfterFunc(noticeAfter, func() {
		b.log.Warn("waiting for a majority of controller.quorum.voters, or for all of them on the first start; `gregor quorum` shows which are missing")
	})
	defer notice.Stop()
	if err := b.voter.WaitReady(ctx); err != nil {
		return err
	}
	registration := path.Join("/brokers/ids", strconv.Itoa(int(b.id)))
	for _, session := range b.voter.Sessions() {
		if slices.Contains(session.Ephemerals, registration) {
			if err := b.voter.ExpireSession(ctx, session.ID); !errors.Is(err, keeper.ErrNoSession) {
				return err
			}
		}
	}
	return nil
}

// quorumIsDown spares the last nodes of a cluster that is being stopped from waiting on it.
func (b *Broker) quorumIsDown(ctx context.Context) bool {
	if b.voter == nil {
		return false
	}
	voters := b.voter.Status(ctx).Voters
	all := len(voters)
	answered := slices.DeleteFunc(voters, func(voter keeper.VoterStatus) bool { return voter.Error != "" })
	return 2*len(answered) <= all
}
