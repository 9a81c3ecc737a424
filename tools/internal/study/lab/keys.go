package lab

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/Shopify/sarama"

	"github.com/gregor/gregor/producer"
)

const keyPartitions = 4

var customers = []string{"alice", "bob", "carol", "dave", "erin"}

func keys(x *experiment) {
	x.step("A key goes to hash(key) % partitions, but whose hash?")
	x.start(setup{brokers: 1})
	placements := compareHashes(x)

	x.step("Without a key, the producer chooses")
	compareKeyless(x)

	x.step("Order holds within a partition only")
	var sent []producer.Record
	for turn := range 3 {
		for _, key := range customers {
			sent = append(sent, producer.Record{Topic: topic, Key: []byte(key), Value: fmt.Appendf(nil, "%s-%d", key, turn+1)})
		}
	}
	partitions := x.create(topic, keyPartitions, nil, 1)
	x.fill(sent)
	x.Say("Each customer sends three records, taking turns.")
	rows, byKey := []string{"PARTITION\tRECORDS, BY OFFSET"}, map[string][]string{}
	for _, tp := range partitions {
		records := x.readAll(tp)
		rows = append(rows, row(tp.Partition, list(values(records))))
		for _, record := range records {
			byKey[string(record.Key)] = append(byKey[string(record.Key)], string(record.Value))
		}
	}
	x.table(rows...)
	x.Say("Offsets count within a partition. Nothing orders one partition against another, and a consumer may get them in any mix.")
	x.suggest("consume --zookeeper $ZK --topic %s --from-beginning --max-messages %d --property print.partition=true", topic, len(sent))
	disordered := func(key string) bool { return !slices.Equal(byKey[key], []string{key + "-1", key + "-2", key + "-3"}) }
	x.conclude(!slices.ContainsFunc(customers, disordered), "One key stays in one partition, and so in order, as long as all producers use one hash "+
		"and the number of partitions stays the same. Four clients' hashes placed these keys in %d different ways.", placements)
}

// compareHashes returns in how many different ways the clients place the keys.
func compareHashes(x *experiment) int {
	const name = "hashes"
	x.create(name, keyPartitions, nil, 1)
	rows, ways := []string{"CLIENT\tHASH\t" + strings.Join(customers, "\t")}, map[string]bool{}
	for _, client := range []struct {
		name, hash string
		place      producer.Partitioner
	}{
		{"Scala (0.8)", "hashCode", producer.ScalaHashCode},
		{"Java", "murmur2", producer.Murmur2},
		{"librdkafka", "CRC-32", placeByCRC},
		{"sarama", "FNV-1a", placeAsSarama},
	} {
		config := x.producerConfig(producer.AcksAll)
		config.Partitioner = client.place
		sender, placed := x.producer(config), ""
		for _, key := range customers {
			placed += fmt.Sprint("\t", x.send(sender, producer.Record{Topic: name, Key: []byte(key)}).Partition)
		}
		rows, ways[placed] = append(rows, row(client.name, client.hash)+placed), true
	}
	x.Say("We send the same keys to %d partitions with each client's default hash, and note where they land.", keyPartitions)
	x.table(rows...)
	x.check(len(ways) > 1, "They disagree. It is the producer that picks the partition, not the broker.")
	return len(ways)
}

func placeByCRC(record producer.Record, partitions int32) int32 {
	return int32(crc32.ChecksumIEEE(record.Key) % uint32(partitions))
}

func placeAsSarama(record producer.Record, partitions int32) int32 {
	partition, err := sarama.NewHashPartitioner(record.Topic).Partition(&sarama.ProducerMessage{Key: sarama.ByteEncoder(record.Key)}, partitions)
	if err != nil {
		return partitions // No such partition, so Send fails.
	}
	return partition
}

func compareKeyless(x *experiment) {
	const name, count = "keyless", 3 * keyPartitions
	x.create(name, keyPartitions, nil, 1)
	rows, switches := []string{fmt.Sprintf("PARTITIONER.KEYLESS\tPARTITIONS OF %d RECORDS", count)}, map[producer.Spread]int{}
	for _, spread := range []producer.Spread{producer.RoundRobin, producer.Random, producer.Sticky} {
		config := x.producerConfig(producer.AcksAll)
		config.Keyless, config.BatchSize = spread, producer.DefaultConfig().BatchSize
		sender := x.producer(config)
		var placed []int32
		for range count {
			placed = append(placed, x.send(sender, producer.Record{Topic: name}).Partition)
		}
		rows = append(rows, row(spread, placed))
		switches[spread] = len(slices.Compact(placed)) - 1
	}
	x.table(rows...)
	x.check(switches[producer.RoundRobin] == count-1 && switches[producer.Sticky] == 0,
		"Round-robin changed partition %d times, and sticky %d times: it stays for a batch's worth of bytes. Which you get depends on the client and its version.",
		switches[producer.RoundRobin], switches[producer.Sticky])
}
