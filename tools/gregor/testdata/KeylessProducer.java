import java.util.Properties;
import kafka.javaapi.producer.Producer;
import kafka.producer.KeyedMessage;
import kafka.producer.ProducerConfig;

/**
 * Kafka 0.8's Scala producer, sending 100 records without a key to haha, 5 ms apart.
 *
 * <p>Arguments: brokers, client id, and optionally topic.metadata.refresh.interval.ms.
 */
public class KeylessProducer {
    public static void main(String[] args) throws Exception {
        Properties config = new Properties();
        config.put("metadata.broker.list", args[0]);
        config.put("client.id", args[1]);
        config.put("request.required.acks", "1");
        config.put("request.timeout.ms", "60000");
        if (args.length > 2) {
            config.put("topic.metadata.refresh.interval.ms", args[2]);
        }
        Producer<byte[], byte[]> producer = new Producer<>(new ProducerConfig(config));
        for (int i = 0; i < 100; i++) {
            producer.send(new KeyedMessage<byte[], byte[]>("haha", new byte[] {1}));
            Thread.sleep(5);
        }
        producer.close();
    }
}
