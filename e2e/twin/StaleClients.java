import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** An old service that nobody told of a deletion. Arguments: bootstrap, group, topic to write, topic to read. */
public class StaleClients {
    public static void main(String[] args) {
        var producer = new KafkaProducer<>(
                Map.<String, Object>of("bootstrap.servers", args[0], "client.id", "stale-producer"),
                new StringSerializer(), new StringSerializer());
        var consumer = new KafkaConsumer<>(
                Map.<String, Object>of("bootstrap.servers", args[0], "client.id", "stale-consumer", "group.id", args[1],
                        "session.timeout.ms", "6000", "heartbeat.interval.ms", "500"),
                new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(args[3]));
        while (true) {
            producer.send(new ProducerRecord<>(args[2], "key", "value"));
            consumer.poll(Duration.ofMillis(100));
        }
    }
}
