import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import kafka.consumer.Consumer;
import kafka.consumer.ConsumerConfig;
import kafka.consumer.ConsumerIterator;
import kafka.consumer.Whitelist;
import kafka.javaapi.consumer.ConsumerConnector;
import kafka.javaapi.producer.Producer;
import kafka.message.MessageAndMetadata;
import kafka.producer.KeyedMessage;
import kafka.producer.ProducerConfig;
import kafka.serializer.StringDecoder;

/**
 * Kafka 0.8's Scala producer and high-level consumer in the matrix. The arguments are ZooKeeper,
 * offsets.storage, and then those that clients_test.go gives.
 */
public class ScalaClient {
    public static void main(String[] args) throws Exception {
        if (args[2].equals("produce")) {
            produce(args[3]);
        } else {
            consume(args[0], args[1], args[4], Integer.parseInt(args[5]), Arrays.asList(args).subList(6, args.length));
        }
    }

    static void produce(String brokers) throws Exception {
        Map<String, List<KeyedMessage<String, String>>> byCodec = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] fields = line.split("\t");
            byCodec.computeIfAbsent(fields[0], codec -> new ArrayList<>()).add(new KeyedMessage<>(fields[0], fields[1], fields[2]));
        }
        byCodec.forEach((codec, messages) -> {
            Properties settings = new Properties();
            settings.put("metadata.broker.list", brokers);
            settings.put("serializer.class", "kafka.serializer.StringEncoder");
            settings.put("compression.codec", codec);
            Producer<String, String> producer = new Producer<>(new ProducerConfig(settings));
            producer.send(messages);
            producer.close();
        });
    }

    static void consume(String zooKeeper, String storage, String group, int count, List<String> topics) {
        Properties settings = new Properties();
        settings.put("zookeeper.connect", zooKeeper);
        settings.put("group.id", group);
        settings.put("offsets.storage", storage);
        settings.put("dual.commit.enabled", "false"); // Kafka storage turns it on, which would hide which store was read.
        ConsumerConnector consumer = Consumer.createJavaConsumerConnector(new ConsumerConfig(settings));
        ConsumerIterator<String, String> messages = consumer.createMessageStreamsByFilter(
            new Whitelist(String.join("|", topics)), 1, new StringDecoder(null), new StringDecoder(null)).get(0).iterator();
        for (; count > 0; count--) {
            MessageAndMetadata<String, String> m = messages.next();
            System.out.printf("%s\t%d\t%d\t%s\t%s%n", m.topic(), m.partition(), m.offset(), m.key(), m.message());
        }
        consumer.commitOffsets(true);
        consumer.shutdown();
    }
}
