import java.util.Collections;
import java.util.Properties;
import kafka.consumer.Consumer;
import kafka.consumer.ConsumerConfig;
import kafka.consumer.KafkaStream;
import kafka.consumer.Whitelist;
import kafka.javaapi.consumer.ConsumerConnector;
import kafka.message.MessageAndMetadata;

/**
 * Kafka 0.8's high-level consumer with two streams. It prints "read VALUE" for each record, and
 * leaves the group when its input ends.
 *
 * <p>Arguments: ZooKeeper, group, consumer id, strategy, and a topic or a pattern with "|".
 */
public class ScalaMember {
    public static void main(String[] args) throws Exception {
        Properties config = new Properties();
        config.put("zookeeper.connect", args[0]);
        config.put("group.id", args[1]);
        config.put("consumer.id", args[2]);
        config.put("partition.assignment.strategy", args[3]);
        config.put("auto.offset.reset", "smallest");
        config.put("zookeeper.session.timeout.ms", "30000");
        config.put("zookeeper.connection.timeout.ms", "30000");
        config.put("rebalance.backoff.ms", "500");
        config.put("rebalance.max.retries", "20");
        ConsumerConnector connector = Consumer.createJavaConsumerConnector(new ConsumerConfig(config));
        String topics = args[4];
        for (KafkaStream<byte[], byte[]> stream : topics.contains("|")
                ? connector.createMessageStreamsByFilter(new Whitelist(topics), 2)
                : connector.createMessageStreams(Collections.singletonMap(topics, 2)).get(topics)) {
            new Thread(() -> {
                for (MessageAndMetadata<byte[], byte[]> record : stream) {
                    System.out.println("read " + new String(record.message()));
                }
            }).start();
        }
        while (System.in.read() >= 0) {}
        connector.shutdown();
    }
}
