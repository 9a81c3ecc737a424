import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import kafka.api.FetchRequestBuilder;
import kafka.common.ErrorMapping;
import kafka.javaapi.FetchResponse;
import kafka.javaapi.PartitionMetadata;
import kafka.javaapi.TopicMetadataRequest;
import kafka.javaapi.consumer.SimpleConsumer;
import kafka.javaapi.producer.Producer;
import kafka.message.MessageAndOffset;
import kafka.producer.KeyedMessage;
import kafka.producer.ProducerConfig;

/** The Scala clients of Kafka 0.8 to 0.10. Arguments: produce or consume, a broker's host and port, then topics. */
public class OldClients {
    public static void main(String[] args) throws Exception {
        if (args[0].equals("produce")) {
            produce(args[1] + ":" + args[2], args[3]);
        }
        for (int i = 3; args[0].equals("consume") && i < args.length; i++) {
            consume(args[1], Integer.parseInt(args[2]), args[i]);
        }
    }

    /** Each line of the input is a codec and a value. */
    static void produce(String broker, String topic) throws Exception {
        Map<String, List<KeyedMessage<String, String>>> byCodec = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] fields = line.split(" ", 2);
            byCodec.computeIfAbsent(fields[0], codec -> new ArrayList<>()).add(new KeyedMessage<>(topic, fields[1], fields[1]));
        }
        byCodec.forEach((codec, messages) -> {
            Properties settings = new Properties();
            settings.put("metadata.broker.list", broker);
            settings.put("serializer.class", "kafka.serializer.StringEncoder");
            settings.put("request.required.acks", "-1");
            settings.put("message.send.max.retries", "100");
            settings.put("compression.codec", codec);
            Producer<String, String> producer = new Producer<>(new ProducerConfig(settings));
            producer.send(messages);
            producer.close();
        });
    }

    /** Prints the topic, partition, offset and value of every record. */
    static void consume(String host, int port, String topic) throws Exception {
        SimpleConsumer any = new SimpleConsumer(host, port, 60000, 65536, "old");
        TopicMetadataRequest request = new TopicMetadataRequest(Collections.singletonList(topic));
        for (int partition = 0; partition < any.send(request).topicsMetadata().get(0).partitionsMetadata().size(); partition++) {
            for (long next = 0, end = 1; next < end; ) {
                FetchResponse response = fetchAtLeader(any.send(request).topicsMetadata().get(0).partitionsMetadata(), topic, partition, next);
                if (response.errorCode(topic, partition) == ErrorMapping.NotLeaderForPartitionCode()) {
                    continue;
                }
                ErrorMapping.maybeThrowException(response.errorCode(topic, partition));
                end = response.highWatermark(topic, partition);
                for (MessageAndOffset m : response.messageSet(topic, partition)) {
                    m.message().ensureValid();
                    ByteBuffer payload = m.message().payload();
                    byte[] value = new byte[payload.remaining()];
                    payload.get(value);
                    System.out.printf("%s %d %d %s%n", topic, partition, m.offset(), new String(value, "UTF-8"));
                    next = m.nextOffset();
                }
            }
        }
    }

    static FetchResponse fetchAtLeader(List<PartitionMetadata> partitions, String topic, int partition, long offset) {
        PartitionMetadata p = partitions.stream().filter(each -> each.partitionId() == partition).findFirst().get();
        SimpleConsumer leader = new SimpleConsumer(p.leader().host(), p.leader().port(), 60000, 65536, "old");
        try {
            return leader.fetch(new FetchRequestBuilder().addFetch(topic, partition, offset, 1 << 20).build());
        } finally {
            leader.close();
        }
    }
}
