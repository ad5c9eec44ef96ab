import java.util.Map;

/** The row patterns on Esper. Its `define` has no aggregates, so the sums go through the variables' lists. */
public class Runs {
    static final Map<String, String> CLAUSES = Map.of(
        "v-shape", "measures last(DOWN.price) as v, S.price as top, last(UP.price) as back, S.account as account "
            + "pattern (S DOWN+ UP+ E) "
            + "define DOWN as DOWN.price < prev(DOWN.price), UP as UP.price > prev(UP.price), E as E.price < prev(E.price)",
        "rising-run", "measures count(UP.price) as v, S.price as low, last(UP.price) as high, S.account as account "
            + "pattern (S UP+ E) define UP as UP.price > prev(UP.price), E as E.price < prev(E.price)",
        "alternation", "measures sum(B.size) as v, C.price as closing, O.account as account pattern (O (B | S)+ C) "
            + "define O as O.kind = 0, B as B.kind = 1, S as S.kind = 2, "
            + "C as C.kind = 3 and B.sumOf(one => one.size) > S.sumOf(one => one.size)");

    static void measure(String workload, int events, String file) throws Exception {
        var trades = Trade.read(file, events);
        var rules = "select v, account from Trade match_recognize (partition by account " + CLAUSES.get(workload) + ")";
        Driver.capNanos = 20_000_000_000L;
        Driver.measure(events, rules, "v", true, runtime -> {
            var sender = Driver.sender(runtime, "Trade");
            return index -> sender.sendEvent(trades[index]);
        });
    }
}
