package metrics

import (
	"strconv"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/broker/internal/api"
	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/broker/internal/network"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/commitlog"
)

// Sources are the parts of a broker that are read at each scrape.
type Sources struct {
	Network      *network.Server
	Requests     *api.Handler
	Replicas     *replica.Manager
	Logs         *commitlog.Store
	Groups       *coordinator.Coordinator
	Transactions *coordinator.Transactions
	Metadata     *metadata.Cache
	Registered   func() bool
	// Dialer and Listener reach the other brokers, whose logs' ends the groups' lag is counted from.
	Dialer   wire.Dialer
	Listener string
}

// collector reads a broker.
type collector struct {
	Sources
	log logrus.FieldLogger
}

func (c collector) collect(out sink) {
	out.one("zookeeper_registered", "1 while this broker is sure of its registration.", truth(c.Registered()))
	out.one("live_brokers", "Brokers that the controller last listed.", float64(len(c.Metadata.View().Brokers())))
	c.collectTraffic(out)
	c.collectReplication(out)
	c.collectLogs(out)
	c.collectGroups(out)
	c.collectTransactions(out)
}

func (c collector) collectTraffic(out sink) {
	sockets, requests := c.Network.Stats(), c.Requests.Stats()
	out.one("connections", "Open connections.", float64(sockets.Connections))
	out.one("connections_accepted_total", "Connections accepted.", float64(sockets.Accepted))
	out.one("connections_dropped_total", "Connections refused, or closed for passing a limit or breaking the protocol.", float64(sockets.Dropped))
	out.one("network_buffered_bytes", "Memory held by requests and responses in flight.", float64(sockets.BufferedBytes))
	out.one("network_received_bytes_total", "Bytes read from connections.", float64(sockets.BytesReceived))
	out.one("network_sent_bytes_total", "Bytes written to connections.", float64(sockets.BytesSent))
	out.one("network_sendfile_bytes_total", "Bytes sent straight from the page cache.", float64(sockets.BytesSentFromFiles))
	out.one("produced_bytes_total", "Bytes of records taken from producers.", float64(requests.ProducedBytes))
	out.one("fetched_bytes_total", "Bytes of records given to consumers.", float64(requests.FetchedBytes))
	out.one("converted_bytes_total", "Bytes of records rewritten for consumers older than 0.11.", float64(requests.ConvertedBytes))
	failures := out.family("request_errors_total", "Errors in responses.", "error")
	for name, count := range requests.Errors {
		failures(float64(count), name)
	}
}

func (c collector) collectReplication(out sink) {
	stats := c.Replicas.Stats()
	out.one("replicas", "Replicas on this broker.", float64(stats.Partitions))
	out.one("leaders", "Partitions that this broker leads.", float64(stats.Leaders))
	out.one("under_replicated_partitions", "Led partitions with a replica outside the ISR.", float64(stats.UnderReplicated))
	out.one("last_stable_offset_lag", "The most offsets that an open transaction holds back in one led partition.", float64(stats.LastStableOffsetLag))
	out.one("under_min_isr_partitions", "Led partitions that refuse acks=all.", float64(stats.UnderMinISR))
	out.one("failed_replicas", "Replicas whose disk has failed, or that cannot follow their leader.", float64(stats.Failed))
	out.one("damaged_replicas", "Replicas with damage that is not mended yet.", float64(stats.Damaged))
	out.one("fetch_sessions", "Incremental fetch sessions.", float64(stats.FetchSessions))
	out.one("isr_shrinks_total", "Times that this broker shrank an ISR.", float64(stats.ISRShrinks))
	out.one("isr_expands_total", "Times that this broker expanded an ISR.", float64(stats.ISRExpands))
	out.one("truncations_total", "Times that a follower cut its log.", float64(stats.Truncations))
	out.one("replicated_bytes_total", "Bytes of records copied from leaders.", float64(stats.ReplicationBytesIn))
}

func (c collector) collectTransactions(out sink) {
	stats := c.Transactions.Stats()
	out.one("transactional_ids", "Transactional ids that this broker coordinates.", float64(stats.IDs))
	out.one("transactions_open", "Their transactions that are ongoing, or await markers.", float64(stats.Open))
	out.one("transaction_oldest_seconds", "Age of the oldest of those.", stats.Oldest.Seconds())
	out.one("transactions_committed_total", "Transactions that this broker committed.", float64(stats.Committed))
	out.one("transactions_aborted_total", "Transactions that this broker aborted, for any reason.", float64(stats.Aborted))
	out.one("transactions_timed_out_total", "Transactions that passed their timeout.", float64(stats.TimedOut))
}

func collectController(out sink, stats controller.Stats) {
	out.one("controller_active", "1 on the controller.", truth(stats.Active))
	out.one("offline_partitions", "Partitions without a leader; counted by the controller.", float64(stats.Offline))
	out.one("not_preferred_partitions", "Partitions not led by their first replica; counted by the controller.", float64(stats.NotPreferred))
	out.one("leader_elections_total", "Leaders that this node elected as controller.", float64(stats.Elections))
	out.one("unclean_leader_elections_total", "Those of them that may have lost records.", float64(stats.UncleanElections))
}

func (c collector) collectLogs(out sink) {
	health := c.Logs.Health()
	out.one("log_checked_bytes_total", "Bytes that the background check has read.", float64(health.BytesChecked))
	out.one("log_damage_found_total", "Stretches of damage found in segments.", float64(health.DamageFound))
	out.one("log_damage_mended_total", "Those of them that were mended.", float64(health.DamageMended))
	out.one("log_set_aside_total", "Times that records were set aside, for the operator to salvage or discard.", float64(health.SetAsides))
	failed := out.family("log_dir_failed", "1 while a log directory refuses writes.", "dir")
	for _, dir := range c.Logs.Dirs() {
		failed(truth(dir.Failure != nil), dir.Path)
	}
	size := out.family("log_size_bytes", "Bytes of a replica's log.", "topic", "partition")
	end := out.family("log_end_offset", "The next offset of a replica's log.", "topic", "partition")
	for _, log := range c.Logs.Logs() {
		tp := log.TopicPartition()
		partition := strconv.Itoa(int(tp.Partition))
		size(float64(log.Size()), tp.Topic, partition)
		end(float64(log.EndOffset()), tp.Topic, partition)
	}
}
