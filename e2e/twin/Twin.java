import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.state.WindowStore;

/**
 * The benchmark's workloads on Kafka Streams. Each parses a record at most once, and passes bytes
 * through where it changes nothing.
 *
 * <p>Usage: {@code Twin WORKLOAD INPUT TABLE OUTPUT_PREFIX OUTPUTS KEY=VALUE...}
 */
public final class Twin {
    private static final Serde<String> STRING = Serdes.String();
    private static final Serde<byte[]> BYTES = Serdes.ByteArray();
    private static final Serde<Long> LONG = Serdes.Long();
    private static final Duration WINDOW = Duration.ofMinutes(1);
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final ObjectReader ORDERS = JSON.readerFor(Order.class);

    /** Only the fields that the workloads read. */
    @JsonIgnoreProperties(ignoreUnknown = true)
    public static final class Order {
        public String country;
        public long total;
        public long shop;
    }

    private record Parsed(Order order, byte[] bytes) {}

    public static void main(String[] args) {
        Properties config = new Properties();
        for (int i = 5; i < args.length; i++) {
            String[] setting = args[i].split("=", 2);
            config.put(setting[0], setting[1]);
        }
        StreamsBuilder builder = new StreamsBuilder();
        define(builder, args[0], args[1], args[2], args[3], Integer.parseInt(args[4]));
        KafkaStreams streams = new KafkaStreams(builder.build(), config);
        streams.setStateListener((now, before) -> {
            if (now == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
            if (now == KafkaStreams.State.RUNNING) {
                markReady();
            }
        });
        // Leaving the group lets a standby take over at once, and not after a session timeout.
        CloseOptions leave = CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leave)));
        streams.start();
    }

    /** A pod's readiness probe looks for this file. */
    private static void markReady() {
        try {
            Files.writeString(Path.of(System.getProperty("java.io.tmpdir"), "ready"), "");
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static void define(
            StreamsBuilder builder, String workload, String input, String table, String prefix, int outputs) {
        KStream<String, byte[]> orders = builder.stream(input, Consumed.with(STRING, BYTES));
        String output = prefix + 0;
        switch (workload) {
            case "filter" -> orders
                    .filter((key, value) -> {
                        Order order = parse(value);
                        return order.country.equals("DE") && order.total > 100;
                    })
                    .to(output, Produced.with(STRING, BYTES));
            case "count", "hot-count" -> orders
                    .groupByKey()
                    .count(Materialized.as("state"))
                    .toStream()
                    .to(output, Produced.with(STRING, LONG));
            case "window" -> sum(orders.groupByKey(), Duration.ZERO, output);
            case "rekeyed-window" -> sum(
                    orders.groupBy((key, value) -> "moved" + key, Grouped.with("moved", STRING, BYTES)),
                    Duration.ofHours(1),
                    output);
            case "join" -> {
                KTable<String, String> tiers =
                        builder.table(table, Consumed.with(STRING, STRING), Materialized.as("state"));
                orders.join(tiers, Twin::withTier).to(output, Produced.with(STRING, BYTES));
            }
            case "queries" -> {
                KStream<String, Parsed> parsed = orders.mapValues(value -> new Parsed(parse(value), value));
                for (int query = 0; query < outputs; query++) {
                    long shop = query;
                    parsed.filter((key, value) -> value.order.shop == shop && value.order.total > 100)
                            .mapValues(Parsed::bytes)
                            .to(prefix + query, Produced.with(STRING, BYTES));
                }
            }
            default -> throw new IllegalArgumentException("there is no workload named " + workload);
        }
    }

    private static void sum(KGroupedStream<String, byte[]> orders, Duration grace, String output) {
        orders.windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, grace))
                .aggregate(() -> 0L, (key, value, sum) -> sum + parse(value).total, windowStore())
                .toStream()
                .to(output, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, WINDOW.toMillis()), LONG));
    }

    private static Materialized<String, Long, WindowStore<Bytes, byte[]>> windowStore() {
        return Materialized.<String, Long, WindowStore<Bytes, byte[]>>as("state").withValueSerde(LONG);
    }

    private static Order parse(byte[] value) {
        try {
            return ORDERS.readValue(value);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static byte[] withTier(byte[] order, String tier) {
        try {
            return JSON.writeValueAsBytes(((ObjectNode) JSON.readTree(order)).put("tier", tier));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
