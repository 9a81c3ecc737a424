package znode

const (
	// PacketLimit is ZooKeeper's jute.maxbuffer. Past it the server hangs up without a word.
	PacketLimit = 1 << 20
	// BatchSize keeps a multi of small nodes under the limit, even with the longest topic names.
	BatchSize = 500
	// PipelineDepth is how many small requests one bulk call keeps in flight.
	PipelineDepth = 128
)
