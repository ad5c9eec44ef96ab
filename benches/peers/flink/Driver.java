import java.util.Locale;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;

/**
 * Runs one row pattern on Flink, and prints its figures as a line of JSON: Driver WORKLOAD EVENTS FILE.
 *
 * <p>Flink gets one task, state on the heap, no checkpoints, and processing time, which needs no sorting. The second of two
 * runs counts, from its first event to its last row. Flink has no alternation, and LAST stands for its missing PREV.
 */
public class Driver {
    static final Map<String, String> CLAUSES = Map.of(
        "v-shape", "MEASURES LAST(DOWN.price) AS v, S.price AS top, LAST(UP.price) AS back "
            + "AFTER MATCH SKIP PAST LAST ROW PATTERN (S DOWN+ UP+ E) "
            + "DEFINE DOWN AS price < LAST(price, 1), UP AS price > LAST(price, 1), E AS price < LAST(price, 1)",
        "rising-run", "MEASURES COUNT(UP.price) AS v, S.price AS low, LAST(UP.price) AS high "
            + "AFTER MATCH SKIP PAST LAST ROW PATTERN (S UP+ E) "
            + "DEFINE UP AS price > LAST(price, 1), E AS price < LAST(price, 1)");

    static Trade[] trades;
    static volatile long started, ended, rows;

    static void run(String workload, int events) throws Exception {
        var environment = StreamExecutionEnvironment.createLocalEnvironment(1);
        environment.getConfig().enableObjectReuse();
        var tables = StreamTableEnvironment.create(environment);
        var input = environment.fromSequence(0, events - 1).map(index -> {
            if (index == 0) started = System.nanoTime();
            var trade = trades[index.intValue()];
            return Row.of(trade.account, trade.price);
        }).returns(Types.ROW_NAMED(new String[] {"account", "price"}, Types.STRING, Types.DOUBLE));
        tables.createTemporaryView("Trade", input, Schema.newBuilder().columnByExpression("pt", "PROCTIME()").build());
        var query = "SELECT v, account FROM Trade MATCH_RECOGNIZE (PARTITION BY account ORDER BY pt " + CLAUSES.get(workload) + ")";
        rows = 0;
        tables.toDataStream(tables.sqlQuery(query)).filter(row -> {
            rows++;
            ended = System.nanoTime();
            return false;
        }).sinkTo(new DiscardingSink<>());
        environment.execute();
    }

    public static void main(String[] args) throws Exception {
        int events = Integer.parseInt(args[1]);
        trades = Trade.read(args[2], events);
        run(args[0], events / 4);
        run(args[0], events);
        System.out.printf(Locale.ROOT, "{\"events\": %d, \"rows\": %d, \"seconds\": %f}%n", events, rows, (ended - started) / 1e9);
        System.exit(0);
    }
}
