import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.kafka.tools.consumer.group.ConsumerGroupCommand;

/** Runs kafka-consumer-groups for each line of input, all in one JVM. A form feed ends each output. */
public class GroupCommands {
    public static void main(String[] args) throws Exception {
        System.setErr(System.out);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            ConsumerGroupCommand.main(line.split(" "));
            System.out.print("\f");
        }
        System.out.flush();
    }
}
