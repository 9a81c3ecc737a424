import java.io.*;
import java.nio.file.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/**
 * The benchmark's load, on Kafka's own clients. It stays up, and so warm. Each line of input is a verb and
 * key=value pairs, and is answered by one line: "ok" and numbers, or a failure. Keys with a dot are the client's settings.
 */
public class Load {
    static final Map<String, byte[]> POOLS = new HashMap<>();

    final Map<String, String> args = new HashMap<>();
    final Properties settings = new Properties();
    final String topic;
    final byte[] pool;
    final int partitions, size, stride, span;

    Load(List<String> pairs) throws IOException {
        for (String pair : pairs) {
            String[] parts = pair.split("=", 2);
            if (parts[0].contains(".") || parts[0].equals("acks")) {
                settings.put(parts[0], parts[1]);
            } else {
                args.put(parts[0], parts[1]);
            }
        }
        if (!POOLS.containsKey(args.get("pool"))) {
            POOLS.put(args.get("pool"), Files.readAllBytes(Path.of(args.get("pool"))));
        }
        pool = POOLS.get(args.get("pool"));
        topic = args.get("topic");
        partitions = number("partitions");
        size = number("size");
        stride = number("stride");
        span = pool.length / 2;
    }

    public static void main(String[] ignored) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            List<String> words = List.of(line.split("\t"));
            try {
                Load load = new Load(words.subList(1, words.size()));
                System.out.println("ok" + switch (words.get(0)) {
                    case "produce" -> load.produce();
                    case "fetch" -> load.fetch();
                    case "transact" -> load.transact();
                    default -> throw new IllegalArgumentException(words.get(0));
                });
            } catch (Exception e) {
                System.out.println(e.toString().replace('\n', ' '));
            }
        }
    }

    int number(String name) {
        return Integer.parseInt(args.get(name));
    }

    /** Where in the pool a value starts; pool.at in stream_test.go agrees. */
    int start(int partition, long offset) {
        return (int) ((partition * 104_729L + offset) * stride % span);
    }

    byte[] valueAt(int partition, long offset) {
        int start = start(partition, offset);
        return Arrays.copyOfRange(pool, start, start + size);
    }

    static Producer<byte[], byte[]> producer(Properties settings) {
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    String produce() throws Exception {
        AtomicReference<Exception> failure = new AtomicReference<>();
        Callback acknowledged = (metadata, e) -> failure.compareAndSet(null, e);
        try (Producer<byte[], byte[]> producer = producer(settings)) {
            for (int n = 0, records = number("records"); n < records; n++) {
                producer.send(new ProducerRecord<>(topic, n % partitions, null, valueAt(n % partitions, n / partitions)), acknowledged);
            }
            producer.flush();
        }
        if (failure.get() != null) {
            throw failure.get();
        }
        return "";
    }

    String fetch() throws TimeoutException {
        List<TopicPartition> all = new ArrayList<>();
        for (int p = 0; p < partitions; p++) {
            all.add(new TopicPartition(topic, p));
        }
        long[] next = new long[partitions];
        try (Consumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(all);
            all.forEach(partition -> consumer.seek(partition, 0));
            for (int left = number("records"); left > 0; ) {
                ConsumerRecords<byte[], byte[]> records = consumer.poll(Duration.ofMinutes(1));
                if (records.isEmpty()) {
                    throw new TimeoutException(left + " records never came");
                }
                for (ConsumerRecord<byte[], byte[]> record : records) {
                    long offset = next[record.partition()]++;
                    int start = start(record.partition(), offset);
                    if (record.offset() != offset || !Arrays.equals(record.value(), 0, record.value().length, pool, start, start + size)) {
                        throw new IllegalStateException("partition " + record.partition() + " has a wrong record at offset " + offset);
                    }
                    left--;
                }
            }
        }
        return "";
    }

    /** Answers with the nanoseconds taken, and how many transactions each producer committed. */
    String transact() throws Exception {
        List<Producer<byte[], byte[]>> producers = new ArrayList<>();
        ExecutorService threads = Executors.newCachedThreadPool();
        try {
            for (int id = 0; id < number("producers"); id++) {
                settings.put("transactional.id", "producer-" + id);
                producers.add(producer(settings));
                producers.get(id).initTransactions();
                producers.get(id).partitionsFor(topic);
            }
            long began = System.nanoTime(), until = began + number("millis") * 1_000_000L;
            List<Future<Integer>> counts = new ArrayList<>();
            for (Producer<byte[], byte[]> producer : producers) {
                int id = counts.size();
                counts.add(threads.submit(() -> commitUntil(producer, id, until)));
            }
            StringBuilder answer = new StringBuilder();
            for (Future<Integer> count : counts) {
                answer.append(' ').append(count.get());
            }
            return " " + (System.nanoTime() - began) + answer;
        } finally {
            threads.shutdownNow();
            producers.forEach(Producer::close);
        }
    }

    int commitUntil(Producer<byte[], byte[]> producer, int id, long until) {
        int count = 0, width = number("width");
        do {
            producer.beginTransaction();
            for (int i = 0; i < width; i++) {
                producer.send(new ProducerRecord<>(topic, (id + i) % partitions, new byte[] {(byte) id}, valueAt(id, count)));
            }
            producer.commitTransaction();
            count++;
        } while (System.nanoTime() < until);
        return count;
    }
}
