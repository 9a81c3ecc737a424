package quorum

import (
	"context"
	"fmt"
	"strconv"

	"github.com/gregor/gregor/internal/base/wait"
)

// A voter stops at an entry of a format that it cannot read. So none is proposed until every voter
// has been seen to read it. Each voter notes that on its disk, to go on while another is down.

const (
	agreedKey   = "gregor.agreed_format"
	firstFormat = 1
)

// AllRead tells whether every voter is known to read a format. It asks them, since one may have
// gone back a release.
func (n *Node) AllRead(ctx context.Context, format int32) bool {
	n.probeAll(ctx)
	return n.store.agreed.Load() >= format
}

// agreeOnFormat finds out while all voters are up, ahead of any need.
func (n *Node) agreeOnFormat() {
	for n.store.agreed.Load() < n.config.Format && wait.Sleep(n.ctx, n.config.ElectionTimeout) {
		n.probeAll(n.ctx)
	}
}

// commonFormat is the least that the voters read. One that is silent is taken to read what any
// other has seen all to read.
func commonFormat(probes []probe, seen int32) int32 {
	for _, p := range probes {
		if p.err == nil {
			seen = max(seen, p.Agreed)
		}
	}
	var common int32
	for i, p := range probes {
		reads := p.Format
		if p.err != nil {
			reads = seen
		}
		if i == 0 || reads < common {
			common = reads
		}
	}
	return max(common, firstFormat)
}

func (n *Node) noteFormats(probes []probe) {
	s := n.store
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.agreed.Load()
	common := commonFormat(probes, known)
	if common == known {
		return
	}
	s.agreed.Store(common)
	if err := s.stable.Set([]byte(agreedKey), fmt.Append(nil, common)); err != nil {
		n.config.Logger.WithError(err).Warn("The format that all voters read was not noted on disk")
	}
}

func (s *store) loadAgreed() error {
	s.agreed.Store(firstFormat)
	stored, err := s.get(agreedKey)
	if err != nil || len(stored) == 0 {
		return err
	}
	format, err := strconv.ParseInt(string(stored), 10, 32)
	if err != nil {
		return fmt.Errorf("read %s: %w", agreedKey, err)
	}
	s.agreed.Store(int32(format))
	return nil
}
