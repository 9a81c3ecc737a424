import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/**
 * Counts the values "word number" of topic "words" by word, exactly once, until it is killed. For each it
 * writes "count number" to topic "counts". Arguments: brokers, state directory.
 */
public class ExactCount {
    public static void main(String[] args) {
        Properties settings = new Properties();
        settings.put("application.id", "exact-count");
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("bootstrap.servers", args[0]);
        settings.put("state.dir", args[1]);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("statestore.cache.max.bytes", "0");
        settings.put("commit.interval.ms", "300");
        settings.put("group.instance.id", "counter"); // So that the next run need not wait out this one's session.

        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream("words")
            .groupBy((key, value) -> value.split(" ")[0])
            .aggregate(() -> "0", (word, value, before) -> (Long.parseLong(before.split(" ")[0]) + 1) + " " + value.split(" ")[1])
            .toStream()
            .to("counts");

        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        streams.setStateListener((state, before) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }
}
