import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.state.WindowStore;

/**
 * The Kafka Streams app that the takeover test hands to Weir and takes back. It runs until SIGTERM.
 *
 * <p>Usage: {@code Takeover BOOTSTRAP STATE_DIR INPUT_PREFIX APPLICATION_ID...}
 */
public final class Takeover {
    private static final Duration WINDOW = Duration.ofSeconds(20);
    private static final Duration GRACE = Duration.ofSeconds(5);

    public static void main(String[] args) {
        for (int i = 3; i < args.length; i++) {
            KafkaStreams streams = new KafkaStreams(topology(args[2], args[i]), config(args[0], args[1], args[i]));
            streams.setStateListener((now, before) -> {
                if (now == KafkaStreams.State.ERROR) {
                    Runtime.getRuntime().halt(1);
                }
            });
            CloseOptions leave = CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP);
            Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leave)));
            streams.start();
        }
    }

    private static Topology topology(String input, String app) {
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> clicks = builder.stream(input + "-clicks");
        clicks.groupByKey()
                .count(Materialized.as("counts"))
                .toStream()
                .to(app + "-counts", Produced.with(Serdes.String(), Serdes.Long()));
        clicks.groupByKey()
                .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
                .aggregate(
                        () -> 0L,
                        (key, value, sum) -> sum + Long.parseLong(value),
                        Materialized.<String, Long, WindowStore<Bytes, byte[]>>as("sums").withValueSerde(Serdes.Long()))
                .toStream()
                .to(app + "-sums", Produced.with(
                        WindowedSerdes.timeWindowedSerdeFrom(String.class, WINDOW.toMillis()), Serdes.Long()));
        builder.<String, String>stream(input + "-left")
                .leftJoin(
                        builder.<String, String>stream(input + "-right"),
                        (left, right) -> left + "+" + right,
                        JoinWindows.ofTimeDifferenceAndGrace(GRACE, GRACE),
                        StreamJoined.as("pairs"))
                .to(app + "-pairs");
        return builder.build();
    }

    private static Properties config(String bootstrap, String stateDir, String app) {
        Properties config = new Properties();
        config.put("application.id", app);
        config.put("bootstrap.servers", bootstrap);
        config.put("state.dir", stateDir);
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        // A busy test machine must not abort a transaction.
        config.put("transaction.timeout.ms", 60_000);
        // With these, no result depends on the wall clock.
        config.put("statestore.cache.max.bytes", 0);
        config.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0L);
        return config;
    }
}
