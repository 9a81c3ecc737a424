// Package quorum finds out how the keeper's voters are doing, for the command line and the console.
package quorum

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta/keeper"
)

const patience = 8 * time.Second

// Describe asks every server of a connect string at once, and returns the first answer that
// names a leader, or else any answer. The chroot is ignored, and security may be nil.
// Against Apache ZooKeeper the error is keeper.ErrNotKeeper.
func Describe(ctx context.Context, connect string, security *tls.Config) (keeper.Status, error) {
	type answer struct {
		status keeper.Status
		err    error
	}
	servers, _, err := znode.ParseConnect(connect)
	if err != nil {
		return keeper.Status{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answers := make(chan answer, len(servers))
	for _, server := range servers {
		go func() {
			status, err := keeper.QueryStatus(ctx, server, security)
			answers <- answer{status, err}
		}()
	}

	var leaderless keeper.Status
	var failures error
	for range servers {
		switch a := <-answers; {
		case a.err != nil:
			failures = errors.Join(failures, a.err)
		case a.status.Leader >= 0:
			return a.status, nil
		default:
			leaderless = a.status
		}
	}
	if leaderless.Voters == nil {
		return keeper.Status{}, fmt.Errorf("no voter answered: %w", failures)
	}
	return leaderless, nil
}

// TLS reads security.protocol and the ssl settings among values. It returns nil for plaintext.
func TLS(values map[string]string) (*tls.Config, error) {
	config := security.DefaultConfig()
	if _, err := config.Settings().Apply(values); err != nil {
		return nil, err
	}
	client, err := config.Load()
	if err != nil {
		return nil, err
	}
	return client.TLS(""), nil // Each dial fills in its own host.
}
