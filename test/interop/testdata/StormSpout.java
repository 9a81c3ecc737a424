import java.util.Collections;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.kafka.KafkaSpout;
import org.apache.storm.kafka.SpoutConfig;
import org.apache.storm.kafka.StringScheme;
import org.apache.storm.kafka.ZkHosts;
import org.apache.storm.spout.SchemeAsMultiScheme;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Tuple;

/** Prints the records of topic "orders" until it is killed, with offsets under /spout/billing. Arguments: ZooKeeper's host, port and chroot. */
public class StormSpout {
    public static class Print extends BaseBasicBolt {
        @Override
        public void execute(Tuple tuple, BasicOutputCollector collector) {
            System.out.println("record " + tuple.getString(0));
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }

    public static void main(String[] args) throws Exception {
        SpoutConfig spout = new SpoutConfig(new ZkHosts(args[0] + ":" + args[1], args[2] + "/brokers"), "orders", args[2] + "/spout", "billing");
        spout.scheme = new SchemeAsMultiScheme(new StringScheme());
        spout.zkServers = Collections.singletonList(args[0]);
        spout.zkPort = Integer.parseInt(args[1]);
        spout.stateUpdateIntervalMs = 100;

        TopologyBuilder topology = new TopologyBuilder();
        topology.setSpout("kafka", new KafkaSpout(spout));
        topology.setBolt("print", new Print()).shuffleGrouping("kafka");
        Config config = new Config();
        config.setMessageTimeoutSecs(600); // Or else a busy machine would have records sent again.
        new LocalCluster(args[0], Long.valueOf(args[1])).submitTopology("billing", config, topology.createTopology());
        Thread.currentThread().join();
    }
}
