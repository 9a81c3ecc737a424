import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** "BROKER GROUP ISOLATION COUNT TOPIC..." prints the values that a group has left, or so many if COUNT is not -1, and commits. */
public class NewConsumer {
    public static void main(String[] args) {
        int count = Integer.parseInt(args[3]);
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "group.id", args[1], "isolation.level", args[2],
            "auto.offset.reset", count < 0 ? "none" : "earliest", "max.poll.records", count < 0 ? 500 : 1);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(Arrays.asList(args).subList(4, args.length));
            while (count != 0 && !atEnd(consumer)) {
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    if (record.timestamp() <= 0) { // Kafka Streams would stop here.
                        throw new IllegalStateException("a record has no time: " + record);
                    }
                    System.out.println(record.value());
                    count--;
                }
            }
            consumer.commitSync();
        }
    }

    static boolean atEnd(KafkaConsumer<String, String> consumer) {
        return !consumer.assignment().isEmpty() && consumer.assignment().stream().allMatch(tp -> consumer.currentLag(tp).orElse(1) == 0);
    }
}
