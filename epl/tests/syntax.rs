//! Printing and parsing again gives the same tree, and mistakes are told well.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

#[track_caller]
fn assert_survives_printing(text: &str) {
    for statement in epl::parse(text).unwrap_or_else(|mistake| panic!("{}", mistake.render(text, "test"))) {
        let printed = statement.to_string();
        assert_eq!(
            epl::parse(&printed).unwrap_or_else(|mistake| panic!("{}", mistake.render(&printed, "printed"))),
            [statement]
        );
    }
}

#[test]
fn every_construct_survives_printing() {
    assert_survives_printing(
        "CREATE EVENT ns.Order (id INT, `Order ID` TEXT, date TIMESTAMP, from-to LIST) TIME date + 1.5 ms;
        CREATE TABLE Limits (k TEXT, top FLOAT) KEY k, top;
        CREATE CONTEXT work shift INITIATOR S(group = ‘a’) TERMINATOR AFTER 8 hours DISCARD KEY line WITH role = 'it''s', n = -1;
        CREATE HIERARCHY location (reader, floor) VALUES ('r3', 'F1'), ('r4', NULL);
        CREATE STATEMENT big-orders AS INSERT INTO Big SELECT DISTINCT *, o.*, limit, COUNT(*) AS 'how many', ORDER BY 'how many' DESC
        FROM ns.Order AS o WHEN 5 ENDING_ON '2011-01-01T00:00:00Z' USING o.date PER k, j IDLE 1 h EXPIRES_ON 'x',
        P LAST 3 PER a.b, Q q HOP 1 min EVERY 10s FILTER q.x LEFT OUTER JOIN T ON TRUE CROSS JOIN U SESSION 1 d
        INNER_JOIN o AS a o AS b ON 1 = 1, CROSS_JOIN P, q, WHERE x, GROUP BY x, y HAVING z ONCE PER k WITHIN 1 s LIMIT 3;
        SELECT value FROM Order LAST 2 s EXCLUDING CURRENT; -- a comment
        EVENT UNMATCHED SEQ(!A(x > 1), B+ first, OR(C, D-E last) WITHIN 1 s, F{3,} f, NOT (AND(G, H))) WITHIN 2 s
        CAPACITY 2 AGING p WHERE a -> b AND [k, refrigerator-id], a ->> b CONTEXT work shift KEY z MODE deferred USE LAST
        INTERVAL august AT '17:00' CONSUME DELETE IF a BEFORE b DO alert(1, a OVERLAPS b) ONCE WITHIN 1 s;
        X = A INTERVAL 'a' AND 'b'; Hot = R(v > 1) FOR 1 min PER k; /* another */
        Stay = DCMPR(PRIM, tag, reader) GAP 5 s; Path = PCMPR(Stay) UNTIL Loc = “r” GAP 1 s; Bulk = GCMPR(PRIM) WITHIN 1 s",
    );
}

#[test]
fn alarms_and_calendars_survive_printing() {
    assert_survives_printing(
        "X = A(v > 1) PER a.b, tag-id, (NULL), LOWER(k) WITH n = COUNT(*), until = a OR b REPEAT EVERY 1 h UNTIL v < 1 IDLE 1 d
          FOR 1 s HAVING n > 0 LAST INTERVAL '1' MINUTE; Y = A last; Z = A PER key FOR 1 s;
        CREATE TABLE T (k INT, ts TIMESTAMP) TIME ts KEY k; CREATE CONTEXT c INITIATOR A TERMINATOR B KEY a.b;
        EACH SEQ(A for, NOT (B b) FOR 1 s, !OR(C, D) WITHIN 1 h FOR 1 s) WHERE [a.`b c`, d] CONTEXT c KEY e.f IF FIRED(ns.X);
        SELECT 1 FROM A TUMBLE INTERVAL '3 months' PER a, b OFFSET 1 month INCLUDING EMPTY, B HOP 2 WEEKS EVERY 1 d OFFSET 6 h",
    );
}

#[test]
fn sql_survives_printing() {
    assert_survives_printing(
        "INSERT INTO Limits (k, top) VALUES ('a', 1), ('b', -2.5); INSERT INTO T VALUES ([1], {'a': NULL});
        INSERT INTO X WITH a (x, y) AS (SELECT 1 one, t.b two FROM T t), b AS (WITH c AS (SELECT * FROM a) SELECT * FROM c)
        (SELECT x FROM (SELECT x FROM b UNION ALL SELECT y FROM a) s (x) LAST INTERVAL '1 hour 5 minutes' PER x,
          UNNEST(s.x) WITH ORDINALITY AS u(e, place) LEFT JOIN UNNEST(e) f ON TRUE)
        UNION ALL (WITH d AS (SELECT z FROM Z) SELECT z FROM d UNION ALL SELECT z FROM d) UNION ALL
        SELECT SUM(v) OVER w FROM T WINDOW w AS (PARTITION BY k), x AS (w ORDER BY ts DESC NULLS FIRST
          GROUPS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING EXCLUDE TIES) QUALIFY LAST(v) OVER x > 1 ORDER BY 1;
        SELECT qualify.over, window, union, interval, case, array, exists, date FROM R qualify, S union LAST 1, U window;
        EACH SEQ(A a, B b) WHERE [k] AND [a.x] = [b.x] AND a.y IN (SELECT y FROM T), INTERVAL 1 h DO SELECT a.x + 1 y",
    );
}

#[test]
fn row_patterns_survive_printing() {
    assert_survives_printing(
        r#"SELECT * FROM (SELECT * FROM T) t FILTER v > 0 MATCH_RECOGNIZE (PARTITION BY k, LOWER(j) ORDER BY ts, id
          MEASURES FINAL LAST(a.v, 1) AS l, RUNNING COUNT("b".*) n, COUNT(U.*) + final AS 'a b', final AND (running) AS x
          ALL ROWS PER MATCH OMIT EMPTY MATCHES AFTER MATCH SKIP TO LAST LAST
          PATTERN (^ a{2}? ("b" | () | (LAST (END))){,3} {- PERMUTE(a*?, (a | "!")+, a{2,}) -}?? (a+)* a{-a-} permute $)
          WITHIN INTERVAL '1' HOUR SUBSET U = (a, "b"), V = (LAST) DEFINE "b" AS "b".v > PREV(v), LAST AS TRUE) AS m(a, b) LAST 3,
        U MATCH_RECOGNIZE (ALL ROWS PER MATCH WITH UNMATCHED ROWS AFTER MATCH SKIP TO FIRST PATTERN (FIRST)) JOIN match_recognize ON TRUE;
        SELECT final FROM T match_recognize WHERE running IN (1) ORDER BY final"#,
    );
}

fn expressions() -> impl Strategy<Value = String> {
    let atoms = [
        "a",
        "o.date",
        "`from`.`a b`",
        "1",
        "-9223372036854775808",
        "2.50e-7",
        "'it''s'",
        "NULL",
        "true",
        "90 s",
        "f()",
    ];
    select(atoms.to_vec()).prop_map(String::from).prop_recursive(4, 24, 3, |inner| {
        let forms = [
            "(#) + #",
            "# - (#)",
            "(#) * (#)",
            "(#) / (#) % (#)",
            "(#) || (#)",
            "-(#)",
            "(NOT #)",
            "(# AND # & #)",
            "(# | #)",
            "((#) <> (#))",
            "((#) NOT IN (#, #))",
            "((#) IN x)",
            "((#) NOT BETWEEN (#) AND (#))",
            "((#) IS NOT NULL)",
            "((#) LIKE (#))",
            "CASE WHEN # THEN # ELSE # END",
            "CAST(# AS INT)",
            "COUNT(DISTINCT #)",
            "LAST(#)",
            "CASE (#) WHEN # THEN # END",
            "((#) IS NOT DISTINCT FROM (#))",
            "((#) NOT ILIKE (#))",
            "(#)::VARCHAR(3)",
            "TRY_CAST(# AS BIGINT)",
            "EXTRACT(year FROM #)",
            "[#, {'a b': #}][#]",
            "(#).a[1].b",
            "IF(#, INTERVAL 5 MINUTE, TIMESTAMP '2020-01-01')",
            "LIST_FILTER(#, lambda x: #)",
            "ARRAY_AGG(DISTINCT # ORDER BY # DESC) FILTER (WHERE #)",
            "LAST_VALUE(# IGNORE NULLS) OVER (PARTITION BY # ORDER BY # RANGE 1.5 s PRECEDING EXCLUDE CURRENT ROW)",
            "((#) NOT IN (SELECT # FROM T))",
            "(SELECT # FROM T WHERE EXISTS (SELECT * FROM U WHERE #))",
        ];
        (select(forms.to_vec()), prop::array::uniform3(inner))
            .prop_map(|(form, parts)| parts.iter().fold(form.to_owned(), |text, part| text.replacen('#', part, 1)))
    })
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn expressions_survive_printing(expr in expressions()) {
        assert_survives_printing(&format!("SELECT {expr} FROM A WHERE {expr}"));
    }
}

#[test]
fn mistakes_name_the_spot_and_the_fix() {
    let mistakes = [
        (
            "SELECT a b FROM R",
            "b",
            "expected `,` or `FROM`, found `b`; is a comma missing before it? A name with a space in it goes in backticks",
        ),
        ("SELECT a FORM R", "FORM", "expected `,` or `FROM`, found `FORM`; did you mean `FROM`?"),
        ("SELECT a FROM R BTCH 5", "BTCH", "`BTCH` is not a keyword; did you mean `BATCH`?"),
        ("SELECT a FROM R WHERE", "", "expected an expression, found the end of the text"),
        ("SELECT 'a FROM R", "'a FROM R", "this quote is never closed; end it with the same kind of quote"),
        ("EACH SEQ(A, B) WITHIN 30", "30", "a duration needs a unit; write `30 s`, or use `ms`, `min`, `h` or `d`"),
        ("EACH A WITHIN 1 s WITHIN 2 s", "WITHIN", "this clause is given twice"),
        (
            "SELECT 99999999999999999999 FROM R",
            "99999999999999999999",
            "this number is too large; an id this long goes in quotes",
        ),
    ];
    for (text, spot, message) in mistakes {
        let mistake = epl::parse(text).unwrap_err();
        assert_eq!((&text[mistake.span.start..mistake.span.end], mistake.to_string().as_str()), (spot, message));
    }
}

#[test]
fn a_rendered_mistake_has_the_line_and_a_caret() {
    let text = "SELECT a\nFROM R TUMBLE 5";
    let rendered = epl::parse(text).unwrap_err().render(text, "rules.epl");
    assert!(
        rendered.contains("rules.epl:2:15") && rendered.contains("2 | FROM R TUMBLE 5\n  |               ^\n"),
        "{rendered}"
    );
}

#[test]
fn huge_and_deep_statements_are_refused() {
    let many = |piece: &str| piece.repeat(100_000);
    let statements = [
        format!("SELECT {}1 FROM R", many("(")),
        format!("SELECT {}x FROM R", many("NOT ")),
        format!("SELECT {}x FROM R", many("- ")),
        format!("SELECT {}1 FROM R", many("1+")),
        format!("EACH {}A", many("SEQ(")),
        format!("SELECT x{} FROM R", many("[1]")),
        format!("SELECT {}1 FROM R", many("case(")),
        format!("SELECT {}1 FROM R", many("{a: [")),
        format!("SELECT 1 FROM {}R", "(SELECT 1 FROM ".repeat(50_000)),
        format!("SELECT '{}' FROM R", many("twenty bytes of text")),
    ];
    for statement in statements {
        assert!(epl::parse(&statement).unwrap_err().message.contains("limit"), "{}", &statement[..20]);
    }
    assert_eq!(epl::parse(&"SELECT a FROM a_type_with_a_long_name;".repeat(30_000)).unwrap().len(), 30_000);
}
