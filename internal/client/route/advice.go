package route

// ConnectionAdvice lists the settings that Kafka's producers and consumers share and ours lack,
// under what stands in for them. It is for settings.AdviceOf.
var ConnectionAdvice = map[string][]string{
	"the operating system sizes socket buffers": {"send.buffer.bytes", "receive.buffer.bytes", "socket.receive.buffer.bytes"},
	"use retry.backoff.ms": {
		"reconnect.backoff.ms", "reconnect.backoff.max.ms", "retry.backoff.max.ms", "refresh.leader.backoff.ms", "offsets.channel.backoff.ms",
	},
	"use request.timeout.ms":                 {"socket.timeout.ms", "offsets.channel.socket.timeout.ms", "timeout.ms", "default.api.timeout.ms"},
	"use socket.connection.setup.timeout.ms": {"socket.connection.setup.timeout.max.ms"},
	"use metadata.max.age.ms":                {"topic.metadata.refresh.interval.ms", "metadata.max.idle.ms"},
	"idle connections close after 5 minutes": {"connections.max.idle.ms"},
	"use Config.Hooks": {
		"interceptor.classes", "metric.reporters", "metrics.num.samples", "metrics.recording.level", "metrics.sample.window.ms", "enable.metrics.push",
	},
}
