import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;

/** Keeps every executor busy with an endless task, and prints where the tasks run. */
public class SparkJob extends SparkListener {
    private final Map<Long, String> executorOfTask = new TreeMap<>();

    public static void main(String[] args) {
        var conf = new SparkConf();
        var context = new JavaSparkContext(conf);
        context.sc().addSparkListener(new SparkJob());
        int tasks = conf.getInt("spark.executor.instances", 2);
        context.parallelize(Collections.nCopies(tasks, 0), tasks).foreach(item -> Thread.sleep(Long.MAX_VALUE));
    }

    @Override
    public void onTaskStart(SparkListenerTaskStart start) {
        executorOfTask.put(start.taskInfo().taskId(), start.taskInfo().executorId());
        report();
    }

    @Override
    public void onTaskEnd(SparkListenerTaskEnd end) {
        executorOfTask.remove(end.taskInfo().taskId());
        if (end.reason() instanceof TaskFailedReason failure && failure.countTowardsTaskFailures()) {
            System.out.println("counted task failure");
        }
        report();
    }

    private void report() {
        System.out.println("tasks run on executors: " + String.join(" ", executorOfTask.values()));
    }
}
