import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** Keeps running sums by key, so that there is a shuffle to break and state to restore. */
public class FlinkJob {
    public static void main(String[] args) throws Exception {
        var environment = StreamExecutionEnvironment.getExecutionEnvironment();
        var numbers = new DataGeneratorSource<Long>(
                index -> index, Long.MAX_VALUE, RateLimiterStrategy.perSecond(4), Types.LONG);
        environment.fromSource(numbers, WatermarkStrategy.noWatermarks(), "numbers")
                .keyBy(number -> number % 10, Types.LONG)
                .reduce(Long::sum)
                .sinkTo(new DiscardingSink<>());
        environment.execute("sums");
    }
}
