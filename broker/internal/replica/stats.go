package replica

// Stats are a Manager's gauges and counters.
type Stats struct {
	Partitions, Leaders          int
	UnderReplicated, UnderMinISR int
	// Failed counts the replicas whose disk has failed, or that cannot follow their leader.
	Failed int
	// Damaged counts the replicas with damage that is not mended yet.
	Damaged       int
	FetchSessions int
	// LastStableOffsetLag is the most offsets that a transaction holds back in one led partition.
	LastStableOffsetLag int64

	ISRShrinks, ISRExpands, Truncations, ReplicationBytesIn uint64
}

// Stats counts over all partitions.
func (m *Manager) Stats() Stats {
	stats := Stats{
		FetchSessions: m.consumerSessions.count() + m.followerSessions.count(),
		ISRShrinks:    m.isrShrinks.Load(), ISRExpands: m.isrExpands.Load(),
		Truncations: m.truncations.Load(), ReplicationBytesIn: m.bytesReplicated.Load(),
	}
	for _, p := range m.all() {
		p.addTo(&stats)
	}
	return stats
}

func (p *partition) addTo(stats *Stats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats.Partitions++
	if p.diskFailed || p.setback.cause != "" {
		stats.Failed++
	}
	if p.log.Damaged() {
		stats.Damaged++
	}
	if !p.role.Leads() {
		return
	}
	stats.Leaders++
	watermark := p.log.HighWatermark()
	stats.LastStableOffsetLag = max(stats.LastStableOffsetLag, watermark-p.log.StableBelow(watermark))
	if p.role.UnderReplicated() {
		stats.UnderReplicated++
	}
	if len(p.role.ISR()) < int(p.minISR()) {
		stats.UnderMinISR++
	}
}
