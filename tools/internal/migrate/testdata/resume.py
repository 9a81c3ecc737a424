"""Prints the first record that a group is given in each of topic t's two partitions.

Arguments: bootstrap server, group, and the broker's version if it cannot tell.
"""
import sys

from kafka import KafkaConsumer, TopicPartition

server, group, *version = sys.argv[1:]
consumer = KafkaConsumer(
    bootstrap_servers=server,
    group_id=group,
    enable_auto_commit=False,
    auto_offset_reset="earliest",
    api_version=tuple(map(int, version[0].split("."))) if version else None,
)
consumer.assign([TopicPartition("t", 0), TopicPartition("t", 1)])
first = {}
for record in consumer:
    first.setdefault(record.partition, record.value.decode())
    if len(first) == 2:
        break
consumer.close()
print(first[0], first[1])
