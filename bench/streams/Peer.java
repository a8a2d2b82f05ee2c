import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;

/**
 * Runs one query on Kafka Streams until it is killed, and discards the result after counting it.
 * Usage: Peer FILE.properties QUERY LOG_TOPIC [USER_TOPIC]
 *
 * <p>Once it is running it prints "progress CPU_NANOSECONDS ROWS_READ ROWS_WRITTEN" five times a
 * second.
 */
public class Peer {
  /**
   * Repartitioning a backlog mixes records that are minutes apart, and Streams drops those that
   * come after the grace period. Only one that covers the input gives every row.
   */
  private static final Duration GRACE = Duration.ofHours(1);

  private static final LongAdder READ = new LongAdder();
  private static final LongAdder WRITTEN = new LongAdder();

  public static void main(String[] args) throws Exception {
    Properties settings = new Properties();
    settings.load(Files.newBufferedReader(Path.of(args[0])));
    StreamsBuilder builder = new StreamsBuilder();
    KStream<byte[], Rows.Log> logs = logs(builder, args[2]);
    KStream<?, ?> result = switch (args[1]) {
      case "ingest" -> logs;
      case "dedup" -> dedup(builder, logs);
      case "join" -> join(logs, users(builder, args[3]));
      case "lookup" -> lookup(logs, users(builder, args[3]));
      default -> throw new IllegalArgumentException("no query " + args[1]);
    };
    result.foreach((key, row) -> WRITTEN.increment());

    KafkaStreams streams = new KafkaStreams(builder.build(settings), settings);
    streams.setUncaughtExceptionHandler(failure -> {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
      return null;
    });
    streams.start();
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    Executors.newSingleThreadScheduledExecutor().scheduleAtFixedRate(
        () -> System.out.println("progress " + system.getProcessCpuTime() + " " + READ + " " + WRITTEN),
        0, 200, TimeUnit.MILLISECONDS);
  }

  private static KStream<byte[], Rows.Log> logs(StreamsBuilder builder, String topic) {
    return builder.stream(topic, Consumed.with(Serdes.ByteArray(), Rows.LOG_JSON)
            .withTimestampExtractor((record, previous) -> ((Rows.Log) record.value()).ts()))
        .peek((key, log) -> READ.increment());
  }

  private static KStream<Long, Rows.User> users(StreamsBuilder builder, String topic) {
    return builder.stream(topic, Consumed.with(Serdes.ByteArray(), Rows.USER_JSON)
            .withTimestampExtractor((record, previous) -> ((Rows.User) record.value()).ts()))
        .peek((key, user) -> READ.increment())
        .selectKey((key, user) -> user.userId());
  }

  /** The stores are RocksDB's: the window store in memory scans every timestamp of the window. */
  private static KStream<?, ?> join(KStream<byte[], Rows.Log> logs, KStream<Long, Rows.User> users) {
    return logs.selectKey((key, log) -> log.userId()).join(users, Rows.Joined::new,
        JoinWindows.ofTimeDifferenceAndGrace(Duration.ofMinutes(1), GRACE),
        StreamJoined.with(Serdes.Long(), Rows.LOG, Rows.USER));
  }

  /**
   * A log takes the version in force among those that have arrived, or none. Waiting for the right
   * one would mean storing every log as well, so this favours Streams.
   */
  private static KStream<?, ?> lookup(KStream<byte[], Rows.Log> logs, KStream<Long, Rows.User> users) {
    KTable<Long, Rows.User> versions = users.toTable(
        Materialized.<Long, Rows.User>as(Stores.persistentVersionedKeyValueStore("users", GRACE))
            .withKeySerde(Serdes.Long()).withValueSerde(Rows.USER));
    return logs.selectKey((key, log) -> log.userId())
        .leftJoin(versions, Rows.Joined::new, Joined.with(Serdes.Long(), Rows.LOG, Rows.USER));
  }

  private static KStream<?, ?> dedup(StreamsBuilder builder, KStream<byte[], Rows.Log> logs) {
    builder.addStateStore(Stores.keyValueStoreBuilder(
        Stores.inMemoryKeyValueStore(FirstOnly.STORE), Serdes.String(), Serdes.Long()));
    return logs.selectKey((key, log) -> log.traceId())
        .repartition(Repartitioned.with(Serdes.String(), Rows.LOG))
        .processValues(FirstOnly::new, FirstOnly.STORE);
  }

  /** Keeps the time of each key in memory, and sweeps out the old ones once a window. */
  private static class FirstOnly implements FixedKeyProcessor<String, Rows.Log, Rows.Log> {
    static final String STORE = "seen";
    static final Duration WINDOW = Duration.ofHours(1);

    private FixedKeyProcessorContext<String, Rows.Log> context;
    private KeyValueStore<String, Long> seen;

    @Override
    public void init(FixedKeyProcessorContext<String, Rows.Log> context) {
      this.context = context;
      seen = context.getStateStore(STORE);
      context.schedule(WINDOW, PunctuationType.STREAM_TIME, now -> {
        try (var entries = seen.all()) {
          entries.forEachRemaining(entry -> {
            if (entry.value < now - WINDOW.toMillis()) {
              seen.delete(entry.key);
            }
          });
        }
      });
    }

    @Override
    public void process(FixedKeyRecord<String, Rows.Log> record) {
      if (seen.putIfAbsent(record.key(), record.timestamp()) == null) {
        context.forward(record);
      }
    }
  }

  /** Gives RocksDB the sizes in streams.properties. */
  public static class Tuning implements RocksDBConfigSetter {
    private static Cache cache;

    private static synchronized Cache sharedCache(long bytes) {
      if (cache == null) {
        RocksDB.loadLibrary();
        cache = new LRUCache(bytes);
      }
      return cache;
    }

    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
      BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
      table.setBlockCache(sharedCache(Long.parseLong((String) settings.get("peer.rocksdb.block.cache.bytes"))));
      options.setTableFormatConfig(table);
      options.setWriteBufferSize(Long.parseLong((String) settings.get("peer.rocksdb.write.buffer.bytes")));
    }

    @Override
    public void close(String store, Options options) {}
  }
}
