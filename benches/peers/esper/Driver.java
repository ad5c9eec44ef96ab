import com.espertech.esper.common.client.EventSender;
import com.espertech.esper.common.client.configuration.Configuration;
import com.espertech.esper.compiler.client.CompilerArguments;
import com.espertech.esper.compiler.client.EPCompilerProvider;
import com.espertech.esper.runtime.client.EPRuntime;
import com.espertech.esper.runtime.client.EPRuntimeProvider;
import com.espertech.esper.runtime.client.EPStatement;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.IntConsumer;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Runs one workload on Esper, and prints its figures as a line of JSON: Driver WORKLOAD EVENTS [RULES].
 *
 * <p>Esper gets plain objects, an EventSender per type, external time, no locks or ordering latches, and a warm JVM.
 */
public class Driver {
    static long capNanos = 30_000_000_000L;
    static final int TYPES = 20;

    public static class Order {
        long id; String customerCode, dept; double amount;
        public long getId() { return id; }
        public String getCustomerCode() { return customerCode; }
        public String getDept() { return dept; }
        public double getAmount() { return amount; }
    }

    public static class Payment {
        long orderId; double amount;
        public long getOrderId() { return orderId; }
        public double getAmount() { return amount; }
    }

    public static class Reading {
        long sensor, ts; double value;
        public long getSensor() { return sensor; }
        public long getTs() { return ts; }
        public double getValue() { return value; }
    }

    public static class Signal {
        int kind; long key, ts; double v;
        public int getKind() { return kind; }
        public long getKey() { return key; }
        public long getTs() { return ts; }
        public double getV() { return v; }
    }

    public static class Tick {
        String symbol; double price;
        public String getSymbol() { return symbol; }
        public double getPrice() { return price; }
    }

    static long state = 42, rows;
    static double sum;
    static int runtimes;

    static long next() {
        long mixed = state += 0x9e3779b97f4a7c15L;
        mixed = (mixed ^ (mixed >>> 30)) * 0xbf58476d1ce4e5b9L;
        mixed = (mixed ^ (mixed >>> 27)) * 0x94d049bb133111ebL;
        return mixed ^ (mixed >>> 31);
    }

    static int pick(int choices) { return (int) Long.remainderUnsigned(next(), choices); }

    static double real() { return (next() >>> 11) / (double) (1L << 53) * 100; }

    static String[] names(String prefix, int count) {
        return IntStream.range(0, count).mapToObj(number -> prefix + number).toArray(String[]::new);
    }

    static final String[] CUSTOMERS = names("C", 1000), DEPARTMENTS = names("D", 4);

    static Order order(long id) {
        var order = new Order();
        order.id = id;
        order.customerCode = CUSTOMERS[pick(1000)];
        order.dept = DEPARTMENTS[pick(4)];
        order.amount = real();
        return order;
    }

    static Signal signal(int ts, int types, int keys, boolean hasValue) {
        var signal = new Signal();
        signal.kind = pick(types);
        signal.key = pick(keys);
        signal.v = hasValue ? real() : 0;
        signal.ts = ts;
        return signal;
    }

    static String lines(int count, IntFunction<String> statement) {
        return IntStream.range(0, count).mapToObj(statement).collect(Collectors.joining(";\n"));
    }

    static Configuration configuration() {
        var configuration = new Configuration();
        var common = configuration.getCommon();
        common.addEventType("Purchase", Order.class);
        for (var type : List.of(Payment.class, Reading.class, Signal.class, Tick.class, Trade.class, Everyday.Visit.class, Everyday.Account.class)) common.addEventType(type);
        for (int number = 1; number <= TYPES; number++) common.addEventType("E" + number, Signal.class);
        var threading = configuration.getRuntime().getThreading();
        threading.setInternalTimerEnabled(false);
        threading.setListenerDispatchPreserveOrder(false);
        threading.setInsertIntoDispatchPreserveOrder(false);
        configuration.getRuntime().getExecution().setDisableLocking(true);
        return configuration;
    }

    static EPRuntime start() {
        var runtime = EPRuntimeProvider.getRuntime("run" + runtimes++, configuration());
        runtime.getEventService().advanceTime(0);
        return runtime;
    }

    static EPStatement[] deploy(EPRuntime runtime, String rules) throws Exception {
        var compiled = EPCompilerProvider.getCompiler().compile(rules, new CompilerArguments(configuration()));
        return runtime.getDeploymentService().deploy(compiled).getStatements();
    }

    static void tally(EPStatement[] statements, String field) {
        for (var statement : statements) {
            var getter = statement.getEventType().getGetter(field);
            if (getter == null || statement.getName().startsWith("inner")) continue;
            statement.addListener((frame, old, source, runtime) -> {
                if (frame == null) return;
                for (var row : frame) {
                    rows++;
                    sum += ((Number) getter.get(row)).doubleValue();
                }
            });
        }
    }

    static EventSender sender(EPRuntime runtime, String type) { return runtime.getEventService().getEventSender(type); }

    interface Feed { IntConsumer of(EPRuntime runtime); }

    /** One warm-up, then the median of up to five runs. A run stops at the cap, and says how far it got. */
    static void measure(int events, String rules, String field, boolean keepsState, Feed feed) throws Exception {
        String more = "";
        var runs = new ArrayList<long[]>();
        EPRuntime runtime = null;
        for (long spent = 0, run = 0; run <= 5 && spent < capNanos / 2; run++) {
            if (runtime == null || keepsState) {
                if (runtime != null) runtime.destroy();
                runtime = start();
                long before = liveMemory(), started = System.nanoTime();
                var statements = deploy(runtime, rules);
                double seconds = (System.nanoTime() - started) / 1e9;
                more = String.format(Locale.ROOT, ", \"create_seconds\": %f, \"create_bytes\": %d", seconds, liveMemory() - before);
                tally(statements, field);
            }
            var send = feed.of(runtime);
            int sent = 0, most = run == 0 ? events / 2 : events;
            rows = 0;
            long started = System.nanoTime();
            while (sent < most && (sent % 10_000 != 0 || System.nanoTime() - started < capNanos)) send.accept(sent++);
            long elapsed = System.nanoTime() - started;
            if (run > 0) {
                runs.add(new long[] {elapsed, sent, rows});
                spent += elapsed;
            }
        }
        runs.sort((a, b) -> Double.compare((double) a[0] / a[1], (double) b[0] / b[1]));
        var median = runs.get((runs.size() - 1) / 2);
        System.out.printf(Locale.ROOT, "{\"events\": %d, \"rows\": %d, \"seconds\": %f%s}%n", median[1], median[2], median[0] / 1e9, more);
    }

    /** Each statement is also classes, which are outside the heap. */
    static long liveMemory() {
        System.gc();
        var memory = ManagementFactory.getMemoryMXBean();
        return memory.getHeapMemoryUsage().getUsed() + memory.getNonHeapMemoryUsage().getUsed();
    }

    static long otherThreadsNanos() {
        long process = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
        return process - ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    /** The second of two paced runs counts. Each order's id is the time at which it is sent. */
    static void latency(int events) throws Exception {
        var runtime = start();
        var delays = new long[events];
        var statement = deploy(runtime, "select id from Purchase(amount < 20)")[0];
        var getter = statement.getEventType().getGetter("id");
        statement.addListener((frame, old, source, own) -> delays[(int) rows++] = System.nanoTime() - (Long) getter.get(frame[0]));
        var sender = sender(runtime, "Purchase");
        var orders = IntStream.range(0, events).mapToObj(Driver::order).toArray(Order[]::new);
        double cpu = 0;
        for (int run = 0; run < 2; run++) {
            rows = 0;
            long others = otherThreadsNanos(), sending = 0, started = System.nanoTime();
            for (int index = 0; index < events; index++) {
                while ((orders[index].id = System.nanoTime()) - started < index * 10_000L) Thread.onSpinWait();
                sender.sendEvent(orders[index]);
                sending += System.nanoTime() - orders[index].id;
            }
            cpu = (double) (sending + otherThreadsNanos() - others) / (System.nanoTime() - started);
        }
        long others = otherThreadsNanos();
        Thread.sleep(2000);
        double idle = Math.max(0, otherThreadsNanos() - others) / 2e9;
        Arrays.sort(delays, 0, (int) rows);
        System.out.printf(Locale.ROOT, "{\"p50\": %f, \"p99\": %f, \"cpu\": %f, \"idle_cpu\": %f}%n",
            delays[(int) (rows / 2)] / 1e3, delays[(int) (rows * 99 / 100)] / 1e3, cpu, idle);
    }

    static Feed allOf(String type, Object[] events) {
        return runtime -> {
            var sender = sender(runtime, type);
            return index -> sender.sendEvent(events[index]);
        };
    }

    public static void main(String[] args) throws Exception {
        int events = Integer.parseInt(args[1]);
        var indexes = IntStream.range(0, events);
        switch (args[0]) {
            case "filter" -> measure(events, "select amount from Purchase(amount < 20)#length_batch(100)", "amount", true,
                allOf("Purchase", indexes.mapToObj(Driver::order).toArray()));
            case "join" -> {
                var all = indexes.mapToObj(index -> {
                    if (index % 2 == 0) return (Object) order(index / 2);
                    var payment = new Payment();
                    payment.orderId = index / 2;
                    payment.amount = real();
                    return payment;
                }).toArray();
                measure(events, "select o.amount as ordered, p.amount as paid from Purchase#length_batch(100) o, "
                    + "Payment#length_batch(100) p where o.id = p.orderId and o.amount < 50 order by p.amount", "ordered", true, runtime -> {
                        var senders = new EventSender[] {sender(runtime, "Purchase"), sender(runtime, "Payment")};
                        return index -> senders[index % 2].sendEvent(all[index]);
                    });
            }
            case "sliding" -> measure(events, "select sensor, ts, avg(value) as mean, max(value) as peak "
                + "from Reading#ext_timed(ts, 10 sec) group by sensor", "mean", true, allOf("Reading", indexes.mapToObj(ts -> {
                    var reading = new Reading();
                    reading.sensor = pick(1000);
                    reading.value = real();
                    reading.ts = ts;
                    return reading;
                }).toArray()));
            // Row patterns are quicker here than `every a=A -> …`. Their own `partition by` loses overlapping matches.
            case "sequence" -> measure(events, "create context ByKey partition by key from Signal; "
                + "context ByKey select v from Signal match_recognize (measures A.v as v "
                + "all matches after match skip to current row pattern (A X* B Y* C) define A as A.kind = 0, X as X.kind != 1, "
                + "B as B.kind = 1, Y as Y.kind != 2, C as C.kind = 2 and C.ts - A.ts < 10000)", "v", true,
                allOf("Signal", indexes.mapToObj(ts -> signal(ts, 3, 1000, true)).toArray()));
            case "shared-rules" -> {
                var all = indexes.mapToObj(ts -> signal(ts, TYPES, 100, false)).toArray(Signal[]::new);
                measure(events, lines(50, rule -> "select x.key as k from pattern [every ((E1 and E4) and (E2 and E3) and x=E"
                    + (5 + rule % 16) + ")]"), "k", true, runtime -> {
                        var senders = IntStream.rangeClosed(1, TYPES).mapToObj(number -> sender(runtime, "E" + number)).toArray(EventSender[]::new);
                        return index -> senders[all[index].kind].sendEvent(all[index]);
                    });
            }
            case "many-rules" -> {
                var symbols = names("S", Integer.parseInt(args[2]));
                measure(events, lines(symbols.length, rule -> "select * from Tick(symbol = 'S" + rule + "', price > 90)"), "price", false,
                    allOf("Tick", indexes.mapToObj(index -> {
                        var tick = new Tick();
                        tick.symbol = symbols[pick(symbols.length)];
                        tick.price = real();
                        return tick;
                    }).toArray()));
            }
            case "latency" -> latency(events);
            case "v-shape", "rising-run", "alternation" -> Runs.measure(args[0], events, args[2]);
            default -> Everyday.measure(args[0], events, args[2]);
        }
        System.exit(0);
    }
}
