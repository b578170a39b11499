import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import java.io.File;
import java.lang.reflect.Field;
import java.time.Duration;
import java.time.Instant;
import java.util.*;
import java.util.function.BiFunction;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.internals.ProcessorTopology;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.test.TestRecord;

/**
 * Runs test cases on Kafka Streams: Reference CASES.json RESULTS.json STATE_DIR.
 * Each case's pipelines are rebuilt in the DSL. The result is what each input record wrote.
 */
@SuppressWarnings({"unchecked", "rawtypes"})
public class Reference {
    static final Serde TEXT = Serdes.String();
    static final HexFormat HEX = HexFormat.of();

    public static void main(String[] args) throws Exception {
        ObjectMapper json = new ObjectMapper();
        ArrayNode results = json.createArrayNode();
        for (JsonNode test : json.readTree(new File(args[0]))) {
            new Reference().run(test, args[2], results.addArray());
        }
        json.writeValue(new File(args[1]), results);
    }

    /** The expressions of cases.rs, as functions of their two variables. */
    static BiFunction<Object, Object, Object> function(JsonNode expression) {
        return switch (expression.asText()) {
            case "value == null || size(value) % 3 != 0" -> (k, v) -> v == null || size(v) % 3 != 0;
            case "value == null ? null : value + \"m\"" -> (k, v) -> v == null ? null : v + "m";
            case "value == null ? \"was-null\" : (size(value) % 4 == 0 ? null : value)" ->
                (k, v) -> v == null ? "was-null" : size(v) % 4 == 0 ? null : v;
            case "value == null || size(value) % 5 == 0 ? null : [\"a\", \"b\", \"c\"][size(value) % 3]" ->
                (k, v) -> v == null || size(v) % 5 == 0 ? null : List.of("a", "b", "c").get(size(v) % 3);
            case "value == null ? [] : [value, value + \"2\"]" -> (k, v) -> v == null ? List.of() : List.of(v, v + "2");
            case "value == null ? null : string(value)" -> (k, v) -> v == null ? null : v.toString();
            case "key + string(window.start % 2) + string(window.end % 2)" -> (k, v) -> {
                Windowed<String> windowed = (Windowed<String>) k;
                return windowed.key() + windowed.window().start() % 2 + windowed.window().end() % 2;
            };
            case "\"^\"" -> (k, v) -> "^";
            case "acc + (value == null ? \"~\" : value)" -> (acc, v) -> acc + "" + (v == null ? "~" : v);
            case "acc + \"-\" + string(size(value))" -> (acc, v) -> acc + "-" + size(v);
            case "left + \"|\" + right" -> (l, r) -> l + "|" + r;
            case "(left == null ? \"_\" : left) + \"&\" + (right == null ? \"_\" : right)" ->
                (l, r) -> (l == null ? "_" : l) + "&" + (r == null ? "_" : r);
            case "" -> (k, v) -> k;
            default -> throw new IllegalArgumentException("unknown expression " + expression);
        };
    }

    static int size(Object text) {
        return ((String) text).length();
    }

    static Duration duration(JsonNode text) {
        return Duration.ofMillis(Long.parseLong(text.asText().replace("ms", "")));
    }

    final StreamsBuilder builder = new StreamsBuilder();
    /** The end of each pipeline, by its name. A joined table's store has that name too. */
    final Map<String, Object> ends = new HashMap<>();
    Serde keys;
    Serde values;
    boolean isLast;

    void run(JsonNode test, String stateDir, ArrayNode results) throws Exception {
        test.get("pipelines").forEach(this::pipeline);
        Properties config = new Properties();
        config.put("application.id", "app");
        config.put("bootstrap.servers", "127.0.0.1:1");
        config.put("state.dir", stateDir);
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        config.put("statestore.cache.max.bytes", 0);
        config.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0L);
        try (TopologyTestDriver driver = new TopologyTestDriver(builder.build(), config, Instant.EPOCH)) {
            for (Object node : ((ProcessorTopology) field(driver, "processorTopology")).processors()) {
                correctJoin(node);
            }
            for (JsonNode record : test.get("inputs")) {
                RecordHeaders headers = new RecordHeaders();
                record.get(4).forEach(header -> headers.add(new String(bytes(header.get(0))), bytes(header.get(1))));
                driver.createInputTopic(record.get(0).asText(), new ByteArraySerializer(), new ByteArraySerializer())
                    .pipeInput(new TestRecord<>(bytes(record.get(1)), bytes(record.get(2)), headers, record.get(3).asLong()));
                drain((Map) field(driver, "outputRecordsByTopic"), results.addArray());
            }
        }
    }

    /** Gives one side of a stream join the four deliberate differences that docs/pipelines.md lists. */
    static void correctJoin(Object node) throws IllegalAccessException {
        if (field(field(node, "processor"), "sharedTimeTracker") == null) return;
        Processor join = (Processor) field(node, "processor");
        declared(node, "processor").set(node, (Processor) record -> {
            try {
                joinCorrectly(join, record);
            } catch (IllegalAccessException refused) {
                throw new IllegalStateException(refused);
            }
        });
    }

    static void joinCorrectly(Processor join, Record record) throws IllegalAccessException {
        Object side = field(join, "this$0");
        Object clock = field(join, "sharedTimeTracker");
        Object others = field(join, "otherWindowStore");
        while (declared(others, "observedStreamTime") == null) {
            others = Objects.requireNonNull(field(others, declared(others, "wrapped") != null ? "wrapped" : "store"));
        }
        long time = record.timestamp();
        long ahead = (Long) field(side, "joinAfterMs");
        long grace = (Long) field(side, "joinGraceMs");
        long streamTime = (Long) field(clock, "streamTime");
        long otherTime = (Long) field(others, "observedStreamTime");
        Object isOuter = field(side, "outer");

        // It skips the search for unmatched records by a guess that can hold back closed ones.
        set(clock, "minTime", Long.MIN_VALUE / 2);
        // It gives up on an out-of-order record without waiting for the grace period.
        if (time + ahead < streamTime && time + ahead >= streamTime - grace) {
            set(clock, "streamTime", time + ahead);
            set(clock, "minTime", Long.MAX_VALUE / 2);
        }
        // It forgets a partner just as the last punctual record is due.
        if (time == otherTime - grace) set(others, "observedStreamTime", otherTime - 1);
        // It calls a record unmatched although its partners may have been forgotten.
        if (record.key() != null && time < otherTime - grace && time + ahead <= otherTime - grace) set(side, "outer", false);

        join.process(record);
        set(clock, "streamTime", Math.max(streamTime, time));
        set(others, "observedStreamTime", otherTime);
        set(side, "outer", isOuter);
    }

    static void drain(Map<String, Queue<ProducerRecord<byte[], byte[]>>> topics, ArrayNode written) {
        for (Queue<ProducerRecord<byte[], byte[]>> topic : topics.values()) {
            for (ProducerRecord<byte[], byte[]> record; (record = topic.poll()) != null; ) {
                ArrayNode row = written.addArray().add(record.topic()).add(hex(record.key())).add(hex(record.value()));
                ArrayNode headers = row.add(record.timestamp() == null ? 0 : record.timestamp()).addArray();
                record.headers().forEach(header -> headers.addArray().add(hex(header.key().getBytes())).add(hex(header.value())));
            }
        }
    }

    void pipeline(JsonNode pipeline) {
        String name = pipeline.get("name").asText();
        String topic = pipeline.get("from").get("topic").asText();
        if (pipeline.at("/steps/0/table/global").asBoolean()) {
            ends.put(name, builder.globalTable(topic, store(name, TEXT, false)));
            return;
        }
        keys = TEXT;
        values = TEXT;
        Object flow = builder.stream(topic);
        for (JsonNode step : pipeline.get("steps")) {
            String kind = step.fieldNames().next();
            isLast = step == pipeline.get("steps").get(pipeline.get("steps").size() - 1);
            flow = step(name, kind, step.get(kind), flow);
        }
        ends.put(name, flow);
        if (pipeline.has("to")) {
            KStream stream = flow instanceof KTable table ? table.toStream() : (KStream) flow;
            stream.to(pipeline.get("to").get("topic").asText(), Produced.with(keys, values));
        }
    }

    Object step(String pipeline, String kind, JsonNode step, Object flow) {
        KStream<Object, Object> stream = flow instanceof KStream own ? own : null;
        KTable<Object, Object> table = flow instanceof KTable own ? own : null;
        switch (kind) {
            case "filter": {
                Predicate<Object, Object> keep = (k, v) -> (Boolean) function(step).apply(k, v);
                return stream != null ? stream.filter(keep) : table.filter(keep);
            }
            case "map", "groupBy":
                if (step.has("key")) {
                    var key = function(step.get("key"));
                    keys = TEXT;
                    if (stream != null) return stream.selectKey(key::apply);
                    return table.groupBy((k, v) -> KeyValue.pair(key.apply(k, v), v), Grouped.with(TEXT, TEXT));
                }
                values = TEXT;
                ValueMapperWithKey<Object, Object, Object> value = function(step.get("value"))::apply;
                return stream != null ? stream.mapValues(value) : table.mapValues(value);
            case "flatMap":
                return stream.flatMapValues((k, v) -> (List<Object>) function(step.get("items")).apply(k, v));
            case "toStream":
                return table.toStream();
            case "table":
                return stream.toTable(Named.as(step.get("store").asText()), store(step.get("store").asText(), TEXT, false));
            case "join":
                return step.has("stream") ? joinStream(step, stream) : joinTable(pipeline, step, stream, table);
            default:
                return aggregate(kind, step, flow);
        }
    }

    KTable aggregate(String kind, JsonNode step, Object flow) {
        String name = step.get("store").asText();
        JsonNode window = step.path("window");
        values = kind.equals("count") ? Serdes.Long() : TEXT;
        Materialized store = store(name, values, window.has("session"));
        Reducer reduce = kind.equals("count") ? (acc, v) -> (Long) acc + 1 : function(step.get("add"))::apply;
        Object first = kind.equals("count") ? (Object) 0L : function(step.path("initial")).apply(null, null);
        // Without a cache, Kafka Streams gives the initial value as the old row of a new key, and later steps
        // subtract it. Where an old row can show, the initial value is therefore hidden in the adder.
        boolean showsOld = (!isLast || step.path("emit").asText().equals("Final"))
            && flow instanceof KStream && !window.has("session") && !kind.equals("reduce");
        if (showsOld) kind = "aggregate";
        Initializer initial = () -> showsOld ? null : first;
        Aggregator add = (k, v, acc) -> reduce.apply(acc == null ? first : acc, v);
        if (flow instanceof KGroupedTable rows) {
            Reducer subtract = function(step.path("subtract"))::apply;
            return kind.equals("count") ? rows.count(store)
                : kind.equals("reduce") ? rows.reduce(reduce, subtract, store)
                : rows.aggregate(initial, add, (k, v, acc) -> subtract.apply(acc, v), store);
        }
        KGroupedStream groups = ((KStream) flow).groupByKey(Grouped.with(TEXT, TEXT));
        if (window.isMissingNode()) {
            return kind.equals("count") ? groups.count(store)
                : kind.equals("reduce") ? groups.reduce(reduce, store)
                : groups.aggregate(initial, add, store);
        }
        Duration grace = duration(window.get("grace"));
        KTable results;
        if (window.has("session")) {
            keys = WindowedSerdes.sessionWindowedSerdeFrom(String.class);
            var sessions = groups.windowedBy(SessionWindows.ofInactivityGapAndGrace(duration(window.at("/session/gap")), grace));
            results = kind.equals("count") ? sessions.count(store)
                : kind.equals("reduce") ? sessions.reduce(reduce, store)
                : sessions.aggregate(initial, add, (k, l, r) -> function(step.get("merge")).apply(l, r), store);
        } else {
            Duration size = duration(window.findValue("size"));
            Duration advance = window.has("hopping") ? duration(window.findValue("advance")) : size;
            keys = WindowedSerdes.timeWindowedSerdeFrom(String.class, size.toMillis());
            TimeWindowedKStream windows = window.has("sliding")
                ? groups.windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(size, grace))
                : groups.windowedBy(TimeWindows.ofSizeAndGrace(size, grace).advanceBy(advance));
            results = kind.equals("count") ? windows.count(store)
                : kind.equals("reduce") ? windows.reduce(reduce, store)
                : windows.aggregate(initial, add, store);
        }
        if (!step.get("emit").asText().equals("Final")) return results;
        return results.suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()).withName(name + "-final"));
    }

    Object joinTable(String pipeline, JsonNode step, KStream stream, KTable table) {
        String name = step.get("table").asText();
        String type = step.get("type").asText();
        ValueJoiner pair = function(step.get("value"))::apply;
        if (ends.get(name) instanceof GlobalKTable global) {
            KeyValueMapper lookup = function(step.path("lookup"))::apply;
            return type.equals("Left") ? stream.leftJoin(global, lookup, pair) : stream.join(global, lookup, pair);
        }
        KTable right = (KTable) ends.get(name);
        if (stream != null) {
            Joined joined = Joined.with(TEXT, TEXT, TEXT, pipeline + "-" + name);
            return type.equals("Left") ? stream.leftJoin(right, pair, joined) : stream.join(right, pair, joined);
        }
        return type.equals("Inner") ? table.join(right, pair) : type.equals("Left") ? table.leftJoin(right, pair) : table.outerJoin(right, pair);
    }

    KStream joinStream(JsonNode step, KStream left) {
        String name = step.get("store").asText();
        String type = step.get("type").asText();
        JsonNode within = step.get("within");
        Duration before = duration(within.get("before"));
        Duration after = duration(within.get("after"));
        JoinWindows window = JoinWindows.ofTimeDifferenceAndGrace(before.plus(after), duration(within.get("grace"))).before(before).after(after);
        StreamJoined joined = StreamJoined.with(TEXT, TEXT, TEXT).withStoreName(name).withName(name);
        ValueJoiner pair = function(step.get("value"))::apply;
        KStream right = (KStream) ends.get(step.get("stream").asText());
        return type.equals("Inner") ? left.join(right, pair, window, joined)
            : (type.equals("Left") ? left.leftJoin(right, pair, window, joined) : left.outerJoin(right, pair, window, joined));
    }

    /** Stores in memory are quick to make, but only those on disk expire sessions as a real app's do. */
    static Materialized store(String name, Serde values, boolean onDisk) {
        return Materialized.as(name).withKeySerde(TEXT).withValueSerde(values)
            .withStoreType(onDisk ? BuiltInDslStoreSuppliers.ROCKS_DB : BuiltInDslStoreSuppliers.IN_MEMORY);
    }

    static Field declared(Object owner, String name) {
        for (Class<?> type = owner == null ? null : owner.getClass(); type != null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (field.getName().equals(name) && field.trySetAccessible()) return field;
            }
        }
        return null;
    }

    static Object field(Object owner, String name) throws IllegalAccessException {
        Field field = declared(owner, name);
        return field == null ? null : field.get(owner);
    }

    static void set(Object owner, String name, Object value) throws IllegalAccessException {
        declared(owner, name).set(owner, value);
    }

    static byte[] bytes(JsonNode hex) {
        return hex.isNull() ? null : HEX.parseHex(hex.asText());
    }

    static String hex(byte[] bytes) {
        return bytes == null ? null : HEX.formatHex(bytes);
    }
}
