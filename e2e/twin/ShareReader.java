import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A worker in a share group. Arguments: bootstrap, group, topic. */
public class ShareReader {
    public static void main(String[] args) {
        var consumer = new KafkaShareConsumer<>(
                Map.<String, Object>of("bootstrap.servers", args[0], "client.id", "worker", "group.id", args[1]),
                new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(args[2]));
        while (true) {
            if (!consumer.poll(Duration.ofMillis(100)).isEmpty()) {
                System.out.println("took a record");
            }
        }
    }
}
