import java.util.Collections;
import java.util.Properties;
import kafka.consumer.Consumer;
import kafka.consumer.ConsumerConfig;
import kafka.consumer.ConsumerIterator;
import kafka.consumer.ConsumerTimeoutException;
import kafka.javaapi.consumer.ConsumerConnector;

/**
 * Kafka 0.8's high-level consumer on topic t. It prints "read VALUE" for each record. At the first
 * byte of input it stops cleanly: it reads no more, and only then commits and leaves.
 *
 * <p>Arguments: ZooKeeper, group.
 */
public class OldConsumer {
    public static void main(String[] args) throws Exception {
        Properties config = new Properties();
        config.put("zookeeper.connect", args[0]);
        config.put("group.id", args[1]);
        config.put("auto.offset.reset", "smallest");
        config.put("auto.commit.interval.ms", "200");
        config.put("consumer.timeout.ms", "50");
        config.put("zookeeper.session.timeout.ms", "30000");
        config.put("zookeeper.connection.timeout.ms", "30000");
        ConsumerConnector connector = Consumer.createJavaConsumerConnector(new ConsumerConfig(config));
        ConsumerIterator<byte[], byte[]> records =
                connector.createMessageStreams(Collections.singletonMap("t", 1)).get("t").get(0).iterator();
        while (System.in.available() == 0) {
            try {
                System.out.println("read " + new String(records.next().message()));
            } catch (ConsumerTimeoutException idle) {
                continue;
            }
        }
        connector.shutdown();
    }
}
