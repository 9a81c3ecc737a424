import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Kafka's Java consumer. It prints "assigned PARTITION", "revoked PARTITION" and "read VALUE",
 * and leaves the group when its input ends.
 *
 * <p>Arguments: bootstrap servers, group, assignor class, topic.
 */
public class JavaMember {
    public static void main(String[] args) throws Exception {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", args[0],
                "group.id", args[1],
                "partition.assignment.strategy", "org.apache.kafka.clients.consumer." + args[2],
                "auto.offset.reset", "earliest",
                "enable.auto.commit", "false",
                "heartbeat.interval.ms", "100",
                "fetch.max.wait.ms", "100");
        Thread input = new Thread(() -> {
            try {
                while (System.in.read() >= 0) {}
            } catch (java.io.IOException failure) {
                throw new java.io.UncheckedIOException(failure);
            }
        });
        input.setDaemon(true);
        input.start();
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[3]), new ConsumerRebalanceListener() {
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    partitions.forEach(partition -> System.out.println("assigned " + partition));
                }

                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                    consumer.commitSync();
                    partitions.forEach(partition -> System.out.println("revoked " + partition));
                }
            });
            while (input.isAlive()) {
                consumer.poll(Duration.ofMillis(50)).forEach(record -> System.out.println("read " + record.value()));
            }
        }
    }
}
