import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.function.UnaryOperator;

/**
 * The everyday rules on Esper, over the file that `drive lisep write-everyday` writes.
 *
 * <p>Equal texts are one object, whose hash Java keeps. The clock is advanced no more often than the rows need.
 */
public class Everyday {
    public static class Visit {
        String user, page, site, agent; int status; double ms; long ts;
        public String getUser() { return user; }
        public String getPage() { return page; }
        public String getSite() { return site; }
        public String getAgent() { return agent; }
        public int getStatus() { return status; }
        public double getMs() { return ms; }
        public long getTs() { return ts; }
    }

    public static class Account {
        String user; int tier;
        public String getUser() { return user; }
        public int getTier() { return tier; }
    }

    static final int NEVER = Integer.MAX_VALUE;

    /** Statements whose rows have a number called `v`, and the milliseconds between moves of the clock. */
    record Rules(String text, int tick) {}

    static Rules each(List<String> conditions, UnaryOperator<String> statement) {
        return new Rules(Driver.lines(conditions.size(), number -> statement.apply(conditions.get(number))), NEVER);
    }

    /** The windows are a millisecond longer, since SQL's RANGE includes its far end. */
    static Rules velocity(String key, String way) {
        var chain = "@name('inner1') insert into One select count(*) as a, KEY, ts from Visit#ext_timed(ts, 1001 msec) group by KEY; "
            + "@name('inner2') insert into Ten select a, count(*) as b, KEY, ts from One#ext_timed(ts, 10001 msec) group by KEY; "
            + "select a as v, b, count(*) as c, KEY from Ten#ext_timed(ts, 60001 msec) group by KEY";
        var table = "create table Counts(KEY string primary key, a count(*), b count(*), c count(*)); "
            + "@name('inner1') into table Counts select count(*) as a from Visit#ext_timed(ts, 1001 msec) group by KEY; "
            + "@name('inner2') into table Counts select count(*) as b from Visit#ext_timed(ts, 10001 msec) group by KEY; "
            + "@name('inner3') into table Counts select count(*) as c from Visit#ext_timed(ts, 60001 msec) group by KEY; "
            + "select Counts[KEY].a as v, Counts[KEY].b as b, Counts[KEY].c as c, KEY from Visit";
        return new Rules((way.equals("chain") ? chain : table).replace("KEY", key), NEVER);
    }

    static Rules rules(String workload, List<String> conditions) {
        if (workload.startsWith("velocity-")) return velocity(workload.split("-")[1], workload.split("-")[2]);
        return switch (workload) {
            case "per-minute" -> new Rules("create context Period start @now end after 1 min; context Period "
                + "select count(*) as v, avg(ms), max(ms), page from Visit group by page output snapshot when terminated", 60_000);
            case "hopping" -> new Rules("select count(*) as v, page from Visit#time(5 min) group by page "
                + "having count(*) > 0 output all every 30 sec", 30_000);
            // Esper has no session window.
            case "sessions" -> new Rules("create table Open(user string primary key, n long, entered string, latest string, ts long); "
                + "@name('inner1') on Visit e merge Open o where o.user = e.user "
                + "when matched then update set n = n + 1, latest = e.page, ts = e.ts "
                + "when not matched then insert select user, 1L as n, page as entered, page as latest, ts; "
                + "@name('inner2') insert rstream into Aged select user, ts from Visit#time(1 min); "
                + "on Aged a select and delete n as v, entered, latest, o.user from Open o where o.user = a.user and o.ts = a.ts", 1);
            case "scanner" -> new Rules("select count(distinct page) as v, user, ts from Visit#ext_timed(ts, 5 min) "
                + "group by user having count(distinct page) >= 6", NEVER);
            // The current event is taken out of the sums again.
            case "outlier" -> new Rules("select ms as v, page from Visit#groupwin(page)#length(101) group by page "
                + "having count(*) > 2 and ms > (sum(ms) - ms) / (count(*) - 1) + 1.7 * Math.sqrt("
                + "(sum(ms * ms) - ms * ms - (sum(ms) - ms) * (sum(ms) - ms) / (count(*) - 1)) / (count(*) - 2))", NEVER);
            case "moved" -> new Rules("select ms as v, user from Visit#groupwin(user)#length(2) "
                + "where site != prev(1, site) and ms > 95", NEVER);
            case "unanswered" -> new Rules("select a.ms as v, a.user from pattern [every a=Visit(status = 302) -> "
                + "(timer:interval(2 min) and not Visit(status = 200, user = a.user))]", 1);
            case "funnel" -> new Rules("select c.ms as v, c.user from pattern [every a=Visit(status = 200) -> "
                + "(b=Visit(status = 302, user = a.user, ms > a.ms) -> c=Visit(status = 500, user = a.user, ms > b.ms)) "
                + "where timer:within(10 min)]", 1);
            case "stream-join" -> new Rules("select a.ms as v, b.ms, a.user from Visit(status = 404)#time(2 min) a, "
                + "Visit(status = 500)#time(2 min) b where a.user = b.user", 1);
            case "enrich" -> new Rules("create table Tiers(user string primary key, tier int); "
                + "insert into Tiers select user, tier from Account; "
                + "select ms as v, user from Visit where Tiers[user].tier = 3", NEVER);
            case "dedupe" -> new Rules("select a.ms as v, a.user from pattern [every-distinct(a.user, a.site, 5 min) a=Visit]", 1);
            case "pipeline" -> new Rules("insert into Served select ms as v, user, page, status from Visit(status < 500); "
                + "insert into Timed select v / 1000 as v, user, page, status from Served; "
                + "insert into Slow select v, user, page, status = 200 as ok from Timed(v > 0.05); "
                + "select v, user, page from Slow(ok)", NEVER);
            // Esper's `regexp` must match all of the text.
            case "rule-book", "signatures" -> each(conditions, condition ->
                "select ms as v from Visit(" + condition.replaceAll("REGEXP '(.*)'", "regexp '.*$1.*'") + ")");
            case "thresholds" -> each(conditions, condition ->
                "select ms as v, page from Visit#ext_timed(ts, 1 min) group by page having " + condition);
            default -> throw new IllegalArgumentException("there is no workload " + workload);
        };
    }

    static void measure(String workload, int events, String file) throws Exception {
        var visits = new ArrayList<Visit>();
        var accounts = new ArrayList<Account>();
        var conditions = new ArrayList<String>();
        var texts = new HashMap<String, String>();
        UnaryOperator<String> shared = text -> texts.computeIfAbsent(text, same -> same);
        try (var lines = Files.lines(Path.of(file))) {
            lines.map(line -> line.split("\t")).forEach(fields -> {
                if (fields[0].equals("visit")) {
                    var visit = new Visit();
                    visit.user = shared.apply(fields[1]);
                    visit.page = shared.apply(fields[2]);
                    visit.site = shared.apply(fields[3]);
                    visit.status = Integer.parseInt(fields[4]);
                    visit.ms = Double.parseDouble(fields[5]);
                    visit.agent = shared.apply(fields[6]);
                    visit.ts = Long.parseLong(fields[7]);
                    visits.add(visit);
                } else if (fields[0].equals("account")) {
                    var account = new Account();
                    account.user = shared.apply(fields[1]);
                    account.tier = Integer.parseInt(fields[2]);
                    accounts.add(account);
                } else if (fields[0].equals(workload)) {
                    conditions.add(fields[1]);
                }
            });
        }
        var all = visits.toArray(Visit[]::new);
        var rules = rules(workload, conditions);
        Driver.capNanos = 4_000_000_000L;
        Driver.measure(events, rules.text(), "v", true, runtime -> {
            accounts.forEach(Driver.sender(runtime, "Account")::sendEvent);
            var sender = Driver.sender(runtime, "Visit");
            var service = runtime.getEventService();
            return index -> {
                if (all[index].ts % rules.tick() == 0) service.advanceTime(all[index].ts);
                sender.sendEvent(all[index]);
            };
        });
    }
}
