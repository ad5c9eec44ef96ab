//! `check --key`.

use crate::lisep;

const TABLE: &str = "CREATE TABLE T (site TEXT, k TEXT, top INT) KEY site;";

fn check(rules: &str) -> crate::Done {
    lisep(&["check", "--key", "k", "-e", &format!("{TABLE} {rules}")], "")
}

#[test]
fn rules_that_keep_to_the_key_pass() {
    for rules in [
        "SELECT n FROM A FILTER n > 1",
        "SELECT k, AVG(n) FROM A TUMBLE 1 min GROUP BY k",
        "SELECT k AS id, AVG(n) FROM A LAST 1 min GROUP BY id ONCE PER id WITHIN 1 h",
        "SELECT n - PREV(n) FROM A a LAST 5 PER a.k, site",
        "SELECT n FROM A BATCH 9 PER k ORDER BY n LIMIT 1",
        "SELECT a.n FROM A a JOIN T t ON a.site = t.site",
        "SELECT a.n FROM A a LAST 1 h LEFT JOIN B b LAST 1 h ON b.k = a.k",
        "SELECT x.n FROM A o LAST 1 h INNER_JOIN o AS x, o AS y ON x.k = y.k",
        "EACH SEQ(A a, NOT B) WHERE [k] WITHIN 1 s DO SELECT k ONCE PER k WITHIN 1 h",
        "EACH SEQ(A a, B b) WHERE a.k = b.k WITHIN 1 s",
        "EACH OR(A, B)",
        "CREATE CONTEXT c INITIATOR S TERMINATOR E KEY k; EACH AND(A, B) CONTEXT c",
        "SELECT COUNT(*) FROM D LAST 3 PER id; INSERT INTO D SELECT k AS id FROM Hot; Hot = A(n > 1) FOR 1 s PER k",
        "SELECT A.k, COUNT(*) FROM A LAST 5 PER A.k",
        "SELECT a.n FROM A a JOIN T t ON a.k = t.k ONCE PER t.k WITHIN 1 h",
        "SELECT k, COUNT(*) FROM A a TUMBLE 1 s PER a.k JOIN T t ON a.k = t.k GROUP BY k",
        "EACH SEQ(A a, NOT X x, B(k = a.k) b) WHERE x.k = a.k WITHIN 1 s",
        "INSERT INTO D SELECT * FROM A; SELECT COUNT(*) FROM D LAST 3 PER k",
        "SELECT COUNT(*) OVER (PARTITION BY k RANGE 1 h PRECEDING), LAG(n) OVER (PARTITION BY site, k) FROM A",
        "SELECT k, SUM(n) FROM A MATCH_RECOGNIZE (PARTITION BY site, k MEASURES COUNT(*) AS n PATTERN (X Y) WITHIN 1 h) LAST 5 PER k",
        "SELECT k, SUM(x) OVER (PARTITION BY k) FROM A a, UNNEST(a.xs) x WHERE site IN (SELECT site FROM T)",
        "SELECT k, n FROM A TUMBLE 1 min QUALIFY RANK() OVER (PARTITION BY k ORDER BY n DESC) = 1",
        "WITH w (id, n) AS (SELECT k, n FROM A UNION ALL SELECT k, m FROM B) SELECT SUM(n) FROM w LAST 3 PER id",
        "CREATE TABLE S (k TEXT) KEY k; INSERT INTO S SELECT k FROM B; SELECT n FROM A WHERE k IN (SELECT k FROM S)",
        "S = DCMPR(A, k, place); P = PCMPR(S) GAP 1 h",
        "X = A LAST 1 h HAVING COUNT(*) = 0 PER k; EACH SEQ(X(active), NOT B FOR 1 h) WHERE [k]; SELECT FIRED(X) FROM A",
        "SELECT k, TIME_WEIGHTED_AVG(n) FROM A TUMBLE 1 month PER k INCLUDING EMPTY",
    ] {
        check(rules).expect(0, &[]);
    }
}

#[test]
fn a_refusal_names_the_clause_and_the_way_out() {
    for (rules, clause) in [
        ("SELECT n FROM A BATCH 5", "this window"),
        ("SELECT k, SUM(n) FROM A LAST 5 GROUP BY k", "this window"),
        ("SELECT site, SUM(n) FROM A TUMBLE 1 min GROUP BY site", "this aggregation"),
        ("SELECT k, SUM(n) AS s FROM A TUMBLE 1 min GROUP BY k ORDER BY s", "this ORDER BY"),
        ("SELECT DISTINCT site FROM A TUMBLE 1 min", "DISTINCT"),
        ("SELECT PREV(n) FROM A LAST 1 min", "this PREV"),
        ("SELECT n FROM A ONCE PER site WITHIN 1 h", "this ONCE"),
        ("SELECT a.n FROM A a JOIN T t ON a.site = t.site ONCE PER t.k WITHIN 1 h", "this ONCE"),
        ("SELECT a.n FROM A a LAST 1 h JOIN B b LAST 1 h ON a.k = b.k OR a.n = b.n", "this join"),
        ("SELECT a.n FROM A a BATCH 1 JOIN B b BATCH 1 ON a.k = b.k", "this window"),
        ("SELECT x.n FROM A o LAST 1 h INNER_JOIN o AS x, o AS y ON x.n = y.n", "this join"),
        ("EACH SEQ(A, B) WHERE [site] WITHIN 1 s", "this pattern"),
        ("EACH SEQ(A a, B b) CAPACITY 1 WHERE a.k = b.k", "this pattern"),
        ("EACH SEQ(A a, NOT X x, B b) WHERE a.k = x.k AND x.k = b.k WITHIN 1 s", "this pattern"),
        ("EVENT A a", "first match"),
        ("CREATE CONTEXT c INITIATOR S TERMINATOR E; EACH AND(A, B) WHERE [k] CONTEXT c", "this context"),
        ("INSERT INTO D SELECT site AS k FROM A; SELECT COUNT(*) FROM D LAST 3 PER k", "this window"),
        ("Hot = A(n > 1) FOR 1 s", "this episode"),
        ("X = A(n > 1) FOR 1 s PER k; SELECT k, FIRED(X) FROM A TUMBLE 1 s GROUP BY k", "this FIRED, at a deadline,"),
        ("EACH SEQ(A a, B) WHERE [k] WITHIN 5 s DO SELECT a.n AS k ONCE PER k WITHIN 1 h", "this ONCE"),
        (
            "SELECT a.n FROM A a LAST 3 s CROSS JOIN B b LAST 3 s LEFT JOIN C c LAST 3 s ON c.k = b.k AND c.k = a.k",
            "this join",
        ),
        ("INSERT INTO T SELECT site, k, top FROM A", "this table's KEY"),
        ("INSERT INTO D SELECT *, n AS k FROM A; SELECT COUNT(*) FROM D LAST 3 PER k", "this window"),
        ("INSERT INTO D SELECT site AS K, k FROM A; SELECT COUNT(*) FROM D LAST 3 PER K", "this window"),
        ("SELECT COUNT(*) FROM A a TUMBLE 1 s PER a.k JOIN T t ON a.site = t.site", "this aggregation"),
        ("SELECT a.n FROM A a JOIN T t ON a.site = t.site ONCE PER k WITHIN 1 h", "this ONCE"),
        ("SELECT n FROM A LAST 3 PER CASE WHEN n IS NULL THEN k ELSE n.m END", "this window"),
        ("SELECT COUNT(*) OVER (PARTITION BY k), COUNT(*) OVER (PARTITION BY site) FROM A", "this OVER"),
        ("SELECT * FROM A MATCH_RECOGNIZE (PARTITION BY site PATTERN (X Y) WITHIN 1 h)", "this MATCH_RECOGNIZE"),
        (
            "SELECT COUNT(*) FROM A MATCH_RECOGNIZE (PARTITION BY k MEASURES X.n AS k PATTERN (X Y) WITHIN 1 h) LAST 5 PER k",
            "this window",
        ),
        ("SELECT k, RANK() OVER (ORDER BY COUNT(*)) FROM A TUMBLE 1 min GROUP BY k", "this OVER"),
        ("SELECT SUM(n) FROM (SELECT k, n FROM A UNION ALL SELECT site, n FROM B) LAST 3 PER k", "this window"),
        ("SELECT n FROM (SELECT n FROM A BATCH 5)", "this window"),
        (
            "CREATE TABLE S (k TEXT) KEY k; INSERT INTO S SELECT k FROM B; SELECT (SELECT COUNT(*) FROM S) FROM A",
            "this subquery",
        ),
        ("G = GCMPR(A, k, place) WITHIN 1 s", "this operator"),
    ] {
        check(rules).expect(2, &[clause, "two jobs"]);
    }
}

#[test]
fn explain_shows_the_key() {
    for (rules, key) in [
        ("SELECT n FROM A a JOIN T t ON a.site = t.site", "any, since each event is taken alone"),
        ("SELECT k, AVG(n) FROM A TUMBLE 1 min GROUP BY k", "k"),
        ("SELECT n FROM A LAST 5 PER k, site", "k, or site"),
        ("SELECT n FROM A LAST 5 PER k, site ONCE PER site WITHIN 1 h", "site"),
        ("SELECT o.n FROM A o LAST 1 h JOIN B p LAST 1 h ON o.id = p.order", "o.id = p.order"),
        ("EACH SEQ(A, NOT B) WHERE [tag] WITHIN 1 s", "tag"),
        ("S = DCMPR(A, tag, place)", "tag"),
        ("SELECT k, SUM(n) AS s FROM A TUMBLE 1 min GROUP BY k ORDER BY s", "none, because of this ORDER BY"),
    ] {
        let done = lisep(&["explain", "-e", &format!("{TABLE} {rules}")], "");
        assert!(done.stdout.contains(&format!("\n  key        {key}\n")), "{}", done.stdout);
    }
}

#[test]
fn an_adapter_must_pass_the_key_on_unless_it_is_a_job_of_its_own() {
    let rules = |key, rest| format!("ON INPUT INSERT INTO R SELECT {key} AS id, r.ts FROM M m, UNNEST(m.rs) r; {rest}");
    let counts = "INSERT INTO D SELECT id FROM R; SELECT COUNT(*) FROM D LAST 3 PER id";
    check(&rules("m.k", counts)).expect(0, &[]);
    check(&rules("r.k", "")).expect(0, &[]);
    for key in ["r.k", "LOWER(m.k)"] {
        check(&rules(key, counts)).expect(2, &["this adapter does not pass on the input's `k`", "as a first job"]);
    }
}
