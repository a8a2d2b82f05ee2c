import com.sun.management.OperatingSystemMXBean;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.Scanner;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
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
 * Runs Flink SQL on a loopback mini cluster. Usage: Peer hashmap|rocksdb [FILE.sql]
 *
 * <p>With no file, it runs each one that a line of its input names, and prints "done" after it.
 * Once a job's sources have started it prints "progress CPU_NANOSECONDS ROWS_READ ROWS_WRITTEN" five
 * times a second, and once more at the end.
 */
public class Peer {
  private static final Pattern SET = Pattern.compile("SET '(.+)' = '(.+)'");

  public static void main(String[] args) {
    try {
      if (args.length > 1) {
        run(Files.readString(Path.of(args[1])), args[0]);
      } else {
        for (Scanner paths = new Scanner(System.in); paths.hasNextLine(); ) {
          String script = Files.readString(Path.of(paths.nextLine()));
          System.gc(); // so that no job pays for the state of the one before
          run(script, args[0]);
          System.out.println("done");
        }
      }
      System.exit(0);
    } catch (Throwable failure) {
      for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
        System.err.println(cause);
      }
      System.exit(1);
    }
  }

  private static void run(String script, String backend) throws Exception {
    Progress.reset();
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
    timer.awaitTermination(1, TimeUnit.MINUTES);
    Progress.print();
  }

  /** Reads the row counters that Flink keeps anyway, so counting costs the job nothing. */
  public static class Progress implements MetricReporterFactory, MetricReporter {
    private static final List<Counter> READ = new CopyOnWriteArrayList<>();
    private static final List<Counter> WRITTEN = new CopyOnWriteArrayList<>();
    private static final List<Path> COMPILERS = compilerThreads();
    private static long began;

    static synchronized void reset() {
      READ.clear();
      WRITTEN.clear();
      Tally.ROWS.reset();
      began = cpu();
    }

    static synchronized void print() {
      if (!READ.isEmpty()) {
        System.out.println("progress " + (cpu() - began) + " " + sum(READ) + " " + (sum(WRITTEN) + Tally.ROWS.sum()));
      }
    }

    /** Leaves out the JIT compilers, whose work ends in a job that runs for longer than these. */
    private static long cpu() {
      long process = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime();
      return process - COMPILERS.stream().mapToLong(task -> Long.parseLong(read(task.resolve("schedstat")).split(" ")[0])).sum();
    }

    private static List<Path> compilerThreads() {
      return Stream.of(new File("/proc/self/task").listFiles()).map(File::toPath)
          .filter(task -> read(task.resolve("comm")).contains("Compiler")).toList();
    }

    private static String read(Path path) {
      try {
        return Files.readString(path);
      } catch (IOException failure) {
        throw new UncheckedIOException(failure);
      }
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
