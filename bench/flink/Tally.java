import java.util.Set;
import java.util.concurrent.atomic.LongAdder;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;

/**
 * The connector 'tally': a blackhole for a changing result, which counts the rows added less those
 * retracted. The number of changes depends on the order of reading, but this balance does not.
 */
public class Tally implements DynamicTableSinkFactory, DynamicTableSink {
  static final LongAdder ROWS = new LongAdder();

  private static class Writer implements SinkWriter<RowData> {
    @Override
    public void write(RowData row, SinkWriter.Context context) {
      ROWS.add(switch (row.getRowKind()) {
        case INSERT, UPDATE_AFTER -> 1;
        case DELETE, UPDATE_BEFORE -> -1;
      });
    }

    @Override
    public void flush(boolean endOfInput) {}

    @Override
    public void close() {}
  }

  @Override
  public SinkRuntimeProvider getSinkRuntimeProvider(DynamicTableSink.Context context) {
    return SinkV2Provider.of((Sink<RowData>) init -> new Writer());
  }

  @Override
  public ChangelogMode getChangelogMode(ChangelogMode requested) {
    return ChangelogMode.all();
  }

  @Override
  public DynamicTableSink createDynamicTableSink(
      org.apache.flink.table.factories.DynamicTableFactory.Context context) {
    return this;
  }

  @Override
  public DynamicTableSink copy() {
    return this;
  }

  @Override
  public String factoryIdentifier() {
    return "tally";
  }

  @Override
  public String asSummaryString() {
    return factoryIdentifier();
  }

  @Override
  public Set<ConfigOption<?>> requiredOptions() {
    return Set.of();
  }

  @Override
  public Set<ConfigOption<?>> optionalOptions() {
    return Set.of();
  }
}
