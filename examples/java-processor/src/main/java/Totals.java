import com.google.protobuf.ByteString;
import dev.weir.function.v1.*;
import io.grpc.stub.StreamObserver;
import java.nio.ByteBuffer;
import java.util.*;

/** A Kafka Streams Processor, ported. README.md shows the original. */
final class Totals extends FunctionGrpc.FunctionImplBase {
    private static final long MINUTE = 60_000;

    @Override
    public void process(Batch batch, StreamObserver<Reply> caller) {
        // The store, as far as this batch needs it: a total, or null, for each of its keys.
        Long[] totals = longs(batch.getStores(0).getValues());
        Long[] amounts = longs(batch.getValues());
        Set<Integer> timers = new HashSet<>();
        batch.getTimersList().forEach(timer -> timers.add(timer.getEvent()));

        Reply.Builder reply = Reply.newBuilder().setHandled(amounts.length);
        Writes.Builder writes = reply.addWritesBuilder();
        for (int event = 0; event < amounts.length; event++) {
            int key = batch.getKeyIndexes(event);
            if (timers.contains(event)) {
                // The punctuator, for one key: forward and delete.
                add(reply.addOutputEvents(event).getOutputValuesBuilder(), totals[key]);
                totals[key] = null;
            } else if (amounts[event] == null) {
                continue;
            } else if (totals[key] == null) {
                long nextMinute = (batch.getTimestamps(event) / MINUTE + 1) * MINUTE;
                reply.addTimersBuilder().setEvent(event).setClock(Clock.CLOCK_EVENT_TIME).setTime(nextMinute);
                totals[key] = amounts[event];
            } else {
                totals[key] += amounts[event];
            }
            add(writes.addEvents(event).getValuesBuilder(), totals[key]);
        }
        caller.onNext(reply.build());
        caller.onCompleted();
    }

    private static Long[] longs(Column column) {
        Long[] longs = new Long[column.getItemsCount()];
        // A long has eight bytes, so only a null is empty.
        Arrays.setAll(longs, i -> column.getItems(i).isEmpty() ? null : column.getItems(i).asReadOnlyByteBuffer().getLong());
        return longs;
    }

    private static void add(Column.Builder column, Long item) {
        if (item == null) {
            column.addNulls(column.getItemsCount()).addItems(ByteString.EMPTY);
        } else {
            column.addItems(ByteString.copyFrom(ByteBuffer.allocate(Long.BYTES).putLong(item).array()));
        }
    }
}
