import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.Metric;
import org.apache.flink.metrics.MetricConfig;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.metrics.reporter.MetricReporter;
import org.apache.flink.metrics.reporter.MetricReporterFactory;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs a file of Flink SQL on a loopback mini cluster. Usage: Peer FILE.sql hashmap|rocksdb
 *
 * <p>Once its sources have started it prints "progress CPU_NANOSECONDS ROWS_READ ROWS_WRITTEN" five
 * times a second, and once more at the end.
 */
public class Peer {
  private static final Pattern SET = Pattern.compile("SET '(.+)' = '(.+)'");

  public static void main(String[] args) {
    try {
      run(Files.readString(Path.of(args[0])), args[1]);
      System.exit(0);
    } catch (Throwable failure) {
      for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
        System.err.println(cause);
      }
      System.exit(1);
    }
  }

  private static void run(String script, String backend) throws Exception {
    Configuration conf = new Configuration();
    for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
        "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
      conf.setString(key, "127.0.0.1");
    }
    conf.setString("state.backend.type", backend);
    conf.setString("metrics.reporter.progress.factory.class", Progress.class.getName());

    List<String> statements = new ArrayList<>();
    for (String sql : script.replaceAll("(?m)^\\s*--.*$", "").split("(?m);$")) {
      Matcher set = SET.matcher(sql.strip());
      if (set.matches()) {
        conf.setString(set.group(1), set.group(2));
      } else if (!sql.isBlank()) {
        statements.add(sql);
      }
    }

    var timer = Executors.newSingleThreadScheduledExecutor();
    timer.scheduleAtFixedRate(Progress::print, 0, 200, TimeUnit.MILLISECONDS);
    TableEnvironment env = TableEnvironment.create(
        EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(conf).build());
    for (String sql : statements) {
      env.executeSql(sql).await();
    }
    timer.shutdown();
    Progress.print();
  }

  /** Reads the row counters that Flink keeps anyway, so counting costs the job nothing. */
  public static class Progress implements MetricReporterFactory, MetricReporter {
    private static final List<Counter> READ = new CopyOnWriteArrayList<>();
    private static final List<Counter> WRITTEN = new CopyOnWriteArrayList<>();

    static synchronized void print() {
      if (READ.isEmpty()) {
        return;
      }
      long cpu = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime();
      System.out.println("progress " + cpu + " " + sum(READ) + " " + (sum(WRITTEN) + Tally.ROWS.sum()));
    }

    private static long sum(List<Counter> counters) {
      return counters.stream().mapToLong(Counter::getCount).sum();
    }

    @Override
    public void notifyOfAddedMetric(Metric metric, String name, MetricGroup group) {
      String operator = group.getAllVariables().get("<operator_name>");
      if (operator == null || !name.equals("numRecordsIn")) {
        return;
      }
      if (operator.startsWith("Source:")) {
        READ.add((Counter) metric);
      } else if (operator.startsWith("discard")) {
        WRITTEN.add((Counter) metric);
      }
    }

    @Override
    public MetricReporter createMetricReporter(Properties properties) {
      return this;
    }

    @Override
    public void notifyOfRemovedMetric(Metric metric, String name, MetricGroup group) {}

    @Override
    public void open(MetricConfig config) {}

    @Override
    public void close() {}
  }
}
