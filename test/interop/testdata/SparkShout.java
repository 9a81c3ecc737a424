import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

/** Copies topic "orders" to topic "loud" in capitals, in several micro-batches. Arguments: brokers, checkpoint directory. */
public class SparkShout {
    public static void main(String[] args) throws Exception {
        SparkSession spark = SparkSession.builder().master("local[2]")
            .config("spark.ui.enabled", "false")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.sql.warehouse.dir", args[1] + "/warehouse")
            .getOrCreate();
        spark.sparkContext().setLogLevel("WARN");
        spark.readStream().format("kafka")
            .option("kafka.bootstrap.servers", args[0])
            .option("subscribe", "orders")
            .option("startingOffsets", "earliest")
            .option("maxOffsetsPerTrigger", "120")
            .load()
            .selectExpr("upper(cast(value as string)) as value")
            .writeStream().format("kafka")
            .option("kafka.bootstrap.servers", args[0])
            .option("topic", "loud")
            .option("checkpointLocation", args[1])
            .trigger(Trigger.AvailableNow())
            .start()
            .awaitTermination();
        spark.stop();
    }
}
