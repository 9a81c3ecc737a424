import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.ArrayList;
import java.util.Collections;
import kafka.consumer.Consumer;
import kafka.consumer.ConsumerConfig;
import kafka.consumer.ConsumerIterator;
import kafka.javaapi.consumer.ConsumerConnector;
import kafka.javaapi.producer.Producer;
import kafka.producer.KeyedMessage;
import kafka.producer.ProducerConfig;
import kafka.serializer.StringDecoder;

/**
 * Kafka 0.8's Scala clients on the topic "orders". Each prints the values that it has sent or read.
 * "produce BROKER" sends compressed sets and single messages until its input ends.
 * "consume ZOOKEEPER GROUP STORAGE COUNT" reads so many, commits and leaves.
 */
public class OldClients {
    public static void main(String[] args) throws Exception {
        if (args[0].equals("produce")) {
            produce(args[1]);
        } else {
            consume(args[1], args[2], args[3], Integer.parseInt(args[4]));
        }
    }

    static void produce(String broker) throws Exception {
        List<Producer<String, String>> producers = new ArrayList<>();
        for (String codec : new String[] {"gzip", "snappy", "lz4", "none"}) {
            Properties settings = new Properties();
            settings.put("metadata.broker.list", broker);
            settings.put("serializer.class", "kafka.serializer.StringEncoder");
            settings.put("request.required.acks", "1");
            settings.put("compression.codec", codec);
            producers.add(new Producer<>(new ProducerConfig(settings)));
        }
        Thread input = new Thread(() -> new java.util.Scanner(System.in).hasNext());
        input.start();
        for (int set = 0, order = 0; input.isAlive(); set++) {
            List<KeyedMessage<String, String>> messages = new ArrayList<>();
            for (int i = 0; i < 21; i++, order++) {
                messages.add(new KeyedMessage<>("orders", "key-" + order, "{\"order\":" + order + ",\"item\":\"tea\"}"));
            }
            producers.get(set % producers.size()).send(messages);
            messages.forEach(message -> System.out.println(message.message()));
            Thread.sleep(20);
        }
        producers.forEach(Producer::close);
    }

    static void consume(String zooKeeper, String group, String storage, int count) {
        Properties settings = new Properties();
        settings.put("zookeeper.connect", zooKeeper);
        settings.put("group.id", group);
        settings.put("auto.offset.reset", "smallest");
        settings.put("auto.commit.interval.ms", "200");
        settings.put("offsets.storage", storage);
        settings.put("dual.commit.enabled", "false");
        ConsumerConnector consumer = Consumer.createJavaConsumerConnector(new ConsumerConfig(settings));
        Map<String, Integer> streams = Collections.singletonMap("orders", 1);
        ConsumerIterator<String, String> messages =
            consumer.createMessageStreams(streams, new StringDecoder(null), new StringDecoder(null)).get("orders").get(0).iterator();
        for (; count > 0; count--) {
            System.out.println(messages.next().message());
        }
        consumer.commitOffsets(true);
        consumer.shutdown();
    }
}
