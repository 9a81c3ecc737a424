"""kafka-python in the matrix. The arguments are the Kafka version to act as, or "current",
and then those that clients_test.go gives."""

import sys

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

Version = tuple[int, ...] | None


def produce(version: Version, bootstrap: list[str]) -> None:
    by_codec: dict[str, list[list[str]]] = {}
    for line in sys.stdin:
        codec, *record = line.rstrip("\n").split("\t")
        by_codec.setdefault(codec, []).append(record)
    for codec, records in by_codec.items():
        producer = KafkaProducer(
            bootstrap_servers=bootstrap, api_version=version, compression_type=None if codec == "none" else codec
        )
        for sent in [producer.send(codec, key=key.encode(), value=value.encode()) for key, value in records]:
            sent.get(timeout=60)
        producer.close()


def consume(version: Version, bootstrap: list[str], group: str, count: int, topics: list[str]) -> None:
    consumer = KafkaConsumer(bootstrap_servers=bootstrap, api_version=version, group_id=group)
    if version is not None and version < (0, 9):  # Brokers kept no members yet.
        consumer.assign([TopicPartition(t, p) for t in topics for p in consumer.partitions_for_topic(t)])
    else:
        consumer.subscribe(topics)
    for _ in range(count):
        record = next(consumer)
        print(record.topic, record.partition, record.offset, record.key.decode(), record.value.decode(), sep="\t")
    consumer.commit()
    consumer.close()


def main(act_as: str, action: str, bootstrap: str, *args: str) -> None:
    version = None if act_as == "current" else tuple(int(part) for part in act_as.split("."))
    if action == "produce":
        produce(version, bootstrap.split(","))
    else:
        consume(version, bootstrap.split(","), args[0], int(args[1]), list(args[2:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
