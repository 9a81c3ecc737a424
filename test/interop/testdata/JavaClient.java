import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java client in the matrix. clients_test.go gives the arguments. */
public class JavaClient {
    public static void main(String[] args) throws Exception {
        if (args[0].equals("produce")) {
            produce(args[1]);
        } else {
            consume(args[1], args[2], Integer.parseInt(args[3]), Arrays.asList(args).subList(4, args.length));
        }
    }

    static void produce(String bootstrap) throws Exception {
        Map<String, KafkaProducer<String, String>> byCodec = new HashMap<>();
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] fields = line.split("\t");
            sent.add(byCodec.computeIfAbsent(fields[0], codec -> new KafkaProducer<>(
                    Map.<String, Object>of("bootstrap.servers", bootstrap, "compression.type", codec),
                    new StringSerializer(), new StringSerializer()))
                .send(new ProducerRecord<>(fields[0], fields[1], fields[2])));
        }
        for (Future<RecordMetadata> result : sent) {
            result.get();
        }
        byCodec.values().forEach(KafkaProducer::close);
    }

    static void consume(String bootstrap, String group, int count, List<String> topics) {
        Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap, "group.id", group);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(topics);
            while (count > 0) {
                for (ConsumerRecord<String, String> r : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.printf("%s\t%d\t%d\t%s\t%s%n", r.topic(), r.partition(), r.offset(), r.key(), r.value());
                    count--;
                }
            }
            consumer.commitSync();
        }
    }
}
