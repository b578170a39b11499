import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.HexFormat;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/**
 * Prints, in hex, the bytes that Java's Avro writes for each datum.
 *
 * <p>Usage: {@code Avro SCHEMA DATUM...}, with each datum in Avro's JSON encoding.
 */
public final class Avro {
    public static void main(String[] args) throws IOException {
        Schema schema = new Schema.Parser().parse(args[0]);
        for (int i = 1; i < args.length; i++) {
            Object datum = new GenericDatumReader<>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, args[i]));
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            new GenericDatumWriter<>(schema).write(datum, EncoderFactory.get().directBinaryEncoder(bytes, null));
            System.out.println(HexFormat.of().formatHex(bytes.toByteArray()));
        }
    }
}
