//go:build bench && linux

package bench

import "time"

// A run's bytes stay well below what makes Linux write them back, so the disk is not what is measured.
var (
	small      = stream{size: 100, megabytes: 150}
	large      = stream{size: 1000, megabytes: 600}
	smallOld   = stream{size: 100, megabytes: 100, old: true}
	replicated = stream{size: 1000, megabytes: 50, delivery: allAcks}
)

// transfer is a workload that is judged by its throughput and its cost.
type transfer struct {
	name       string
	speed, cpu Goal
}

func produceSmall(t *trial) {
	t.repeatProduce(small, transfer{"Produce 100 B, acks=1", Goal{AtLeast: 1.3}, Goal{AtMost: 0.5}})
}

func produceLarge(t *trial) {
	t.repeatProduce(large, transfer{"Produce 1 kB, acks=1", Goal{AtLeast: 1.3}, Goal{AtMost: 0.5}})
}

func produceOld(t *trial) {
	t.repeatProduce(smallOld, transfer{name: "Produce 100 B, 0.8 protocol", cpu: Goal{AtMost: 0.33}})
}

func produceReplicated(t *trial) {
	t.repeatProduce(replicated, transfer{name: "Produce 1 kB, 3 replicas, acks=all", speed: Goal{AtLeast: 3}})
}

func fetchOld(t *trial) {
	t.repeatFetch(smallOld, transfer{name: "Fetch 100 B, 0.8 protocol", cpu: Goal{AtMost: 0.5}})
}

func fetchLarge(t *trial) {
	fetch := transfer{name: "Fetch 1 kB", cpu: Goal{AtMost: 1}}
	if t.side != Gregor {
		t.repeatFetch(large, fetch)
		return
	}
	const all, spliced = "gregor_fetched_bytes_total", "gregor_network_sendfile_bytes_total"
	allBefore, splicedBefore := t.counter(all), t.counter(spliced)
	t.repeatFetch(large, fetch)
	t.record(Figure{Workload: fetch.name, Unit: "% of record bytes by sendfile"}, 100*(t.counter(spliced)-splicedBefore)/(t.counter(all)-allBefore))
}

func memoryUnderLoad(t *trial) {
	t.measureAtMost(3, func() {
		t.withTopic(partitions, func(topic string) {
			t.record(Figure{"Memory of a broker under load", "MiB", Goal{AtMost: 0.1}}, t.peakMemory(func() {
				t.produce(topic, large)
				t.fetch(topic, large)
			}))
		})
	})
}

func (t *trial) repeatProduce(s stream, as transfer, configs ...string) {
	t.repeat(func() { t.produceOnce(s, as, configs...) })
}

func (t *trial) produceOnce(s stream, as transfer, configs ...string) (cpuPerGB float64) {
	t.withTopic(partitions, func(topic string) {
		t.touchMemory(len(t.brokers) * s.records() * s.size)
		cpuPerGB = t.timeTransfer(s, as, func() { t.produce(topic, s) })
		if !t.warming {
			t.readBack(topic, s)
		}
	}, configs...)
	return cpuPerGB
}

func (t *trial) repeatFetch(s stream, as transfer) {
	t.withTopic(partitions, func(topic string) {
		t.produce(topic, s)
		t.repeat(func() { t.timeTransfer(s, as, func() { t.fetch(topic, s) }) })
	})
}

func (t *trial) timeTransfer(s stream, as transfer, move func()) (cpuPerGB float64) {
	usedBefore, began := t.cpu(), time.Now()
	move()
	took, used, bytes := time.Since(began), t.cpu()-usedBefore, s.records()*s.size
	t.record(Figure{t.label(as.name), "MB/s", as.speed}, float64(bytes)/1e6/took.Seconds())
	t.record(Figure{t.label(as.name), "CPU s/GB", as.cpu}, perGB(used, bytes))
	return perGB(used, bytes)
}
