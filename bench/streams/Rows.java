import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/**
 * The rows and their serdes. JSON is parsed once, by Jackson's streaming parser; internal topics
 * and stores hold a binary form that is cheaper to read back.
 */
final class Rows {
  record Log(long ts, long counter, long userId, String level, String service, String traceId, String msg) {}

  record User(long ts, long userId, String username, String region) {}

  record Joined(Log log, User user) {}

  static final Serde<Log> LOG_JSON = json(Rows::parseLog);
  static final Serde<User> USER_JSON = json(Rows::parseUser);

  static final Serde<Log> LOG = binary(
      l -> pack(new long[] {l.ts, l.counter, l.userId}, l.level, l.service, l.traceId, l.msg),
      b -> new Log(b.getLong(), b.getLong(), b.getLong(), text(b), text(b), text(b), text(b)));
  static final Serde<User> USER = binary(
      u -> pack(new long[] {u.ts, u.userId}, u.username, u.region),
      b -> new User(b.getLong(), b.getLong(), text(b), text(b)));

  private static final JsonFactory JSON = new JsonFactory();

  private interface Parser<T> {
    T parse(JsonParser in) throws IOException;
  }

  private static Log parseLog(JsonParser in) throws IOException {
    long ts = 0, counter = 0, userId = 0;
    String level = null, service = null, traceId = null, msg = null;
    for (String field; (field = in.nextFieldName()) != null; ) {
      switch (field) {
        case "ts" -> ts = Instant.parse(in.nextTextValue()).toEpochMilli();
        case "counter" -> counter = in.nextLongValue(0);
        case "user_id" -> userId = in.nextLongValue(0);
        case "level" -> level = in.nextTextValue();
        case "service" -> service = in.nextTextValue();
        case "trace_id" -> traceId = in.nextTextValue();
        case "msg" -> msg = in.nextTextValue();
        default -> throw new IOException("a log has no field " + field);
      }
    }
    return new Log(ts, counter, userId, level, service, traceId, msg);
  }

  private static User parseUser(JsonParser in) throws IOException {
    long ts = 0, userId = 0;
    String username = null, region = null;
    for (String field; (field = in.nextFieldName()) != null; ) {
      switch (field) {
        case "ts" -> ts = Instant.parse(in.nextTextValue()).toEpochMilli();
        case "user_id" -> userId = in.nextLongValue(0);
        case "username" -> username = in.nextTextValue();
        case "region" -> region = in.nextTextValue();
        default -> throw new IOException("a user has no field " + field);
      }
    }
    return new User(ts, userId, username, region);
  }

  private static <T> Serde<T> json(Parser<T> parser) {
    return Serdes.serdeFrom(
        (topic, row) -> {
          throw new UnsupportedOperationException("JSON is only read");
        },
        (topic, bytes) -> {
          try (JsonParser in = JSON.createParser(bytes)) {
            in.nextToken();
            return parser.parse(in);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        });
  }

  private static <T> Serde<T> binary(Function<T, byte[]> write, Function<ByteBuffer, T> read) {
    return Serdes.serdeFrom(
        (topic, row) -> row == null ? null : write.apply(row),
        (topic, bytes) -> bytes == null ? null : read.apply(ByteBuffer.wrap(bytes)));
  }

  private static byte[] pack(long[] numbers, String... texts) {
    byte[][] encoded = new byte[texts.length][];
    int size = Long.BYTES * numbers.length;
    for (int i = 0; i < texts.length; i++) {
      encoded[i] = texts[i].getBytes(StandardCharsets.UTF_8);
      size += Short.BYTES + encoded[i].length;
    }
    ByteBuffer out = ByteBuffer.allocate(size);
    for (long number : numbers) {
      out.putLong(number);
    }
    for (byte[] text : encoded) {
      out.putShort((short) text.length).put(text);
    }
    return out.array();
  }

  private static String text(ByteBuffer in) {
    int length = in.getShort();
    String text = new String(in.array(), in.position(), length, StandardCharsets.UTF_8);
    in.position(in.position() + length);
    return text;
  }
}
