//! What a syntax error most likely means: a form of another dialect, or a missing comma.

use super::error::is_name_char;
use crate::{Diagnostic, Span};

const AS_JOIN: &str = "swap the sources, and write LEFT JOIN";
const AS_WINDOW: &str = "write the window after the source: `FROM T TUMBLE 1 min`, `HOP 5 min EVERY 1 min` or `SESSION 30 s`, \
    and read its bounds with WINDOW_START() and WINDOW_END()";
const AS_SLIDING: &str = "write the window after the source: `FROM T LAST 30 s`, `LAST 100`, `TUMBLE 1 min` or `BATCH 100`, \
    with `PER key` for one per key";
const AS_ABSENCE: &str =
    "write `WHERE x NOT IN (SELECT … FROM Table)`, or between streams a LEFT JOIN with `WHERE b.key IS NULL`";
const AS_DERIVED: &str = "write `INSERT INTO Name SELECT …`, which other statements can read";
const AS_UNNEST: &str = "write `FROM T t, UNNEST(t.items) AS item`";
const AS_ROW: &str =
    "an event of a table's type replaces the row with its key, and so does `INSERT INTO Table SELECT …`";
const AS_EVENT: &str = "write `CREATE EVENT Name (field TYPE, …) TIME field`; where events come from is a setting";

/// The forms' words, any of which may be given as `a|b`, or as `_` for any at all. Then their name, and what works.
const FOREIGN: &[(&str, &str, &str)] = &[
    ("WITH RECURSIVE", "recursive WITH", "for levels above a value, use CREATE HIERARCHY and ROLLUP"),
    ("RIGHT JOIN|OUTER", "RIGHT JOIN", AS_JOIN),
    (
        "FULL JOIN|OUTER",
        "FULL JOIN",
        "write a LEFT JOIN each way, with `IS NULL` on the second, and UNION ALL between them",
    ),
    ("NATURAL JOIN|LEFT|INNER", "NATURAL JOIN", "write `JOIN … ON a.key = b.key`"),
    ("ASOF JOIN|LEFT", "ASOF JOIN", "join a table that is declared with `KEY key TIME ts`"),
    ("SEMI|ANTI JOIN", "a SEMI or ANTI JOIN", "write `WHERE [NOT] EXISTS (SELECT … FROM Table …)`"),
    ("USING (", "JOIN … USING", "write `ON a.key = b.key`"),
    (
        "UNION SELECT|DISTINCT|(",
        "UNION without ALL",
        "write UNION ALL; to drop repeats, select from that with `ONCE PER columns WITHIN 1 h`",
    ),
    ("EXCEPT|MINUS SELECT|ALL|DISTINCT", "EXCEPT", AS_ABSENCE),
    ("EXCEPT ( SELECT", "EXCEPT", AS_ABSENCE),
    (
        "INTERSECT SELECT|ALL|DISTINCT|(",
        "INTERSECT",
        "join the two, each with a window, or write `IN (SELECT … FROM Table)`",
    ),
    ("* EXCLUDE|EXCEPT|REPLACE", "leaving columns out of `*`", "list the columns"),
    ("DISTINCT ON (", "DISTINCT ON", "write `QUALIFY ROW_NUMBER() OVER (PARTITION BY key) = 1`"),
    (") FILTER (", "FILTER without WHERE", "write `FILTER (WHERE condition)`"),
    ("INSERT INTO _ (", "a list of columns before SELECT", "name the columns in the SELECT, with AS"),
    ("( _ , _ )", "a row of values", "write a list: `[a, b] IN ([1, 2], [3, 4])`"),
    ("FROM|JOIN \"", "a name in double quotes", "write it bare, or in backticks"),
    ("TO SECOND|MINUTE|HOUR|DAY|MONTH|YEAR", "FLOOR(… TO …)", "write DATE_TRUNC('minute', ts)"),
    (
        "PARTITION BY _",
        "PARTITION BY here",
        "it stands first in OVER or MATCH_RECOGNIZE; for a window, write `PER key` after it",
    ),
    (": : INTERVAL", "the type INTERVAL", "write `INTERVAL '5 minutes'` or `5 min`"),
    ("- > >|'", "`->` into JSON", "write `doc.field`, or `PARSE_JSON(text).field`"),
    ("@ >", "`@>`", "write `x IN list`, or LIST_CONTAINS(list, x)"),
    ("= > _", "an arrow function", "write `lambda x: x > 1`"),
    ("TABLESAMPLE", "TABLESAMPLE", "results never depend on chance, so write a filter such as `id % 10 = 0`"),
    ("DIV", "DIV", "write CAST(x / y AS INT)"),
    ("IN [ _ :", "Esper's range", "write BETWEEN"),
    ("SELECT TOP", "TOP", "write LIMIT at the end, which acts on each frame of a window"),
    ("OFFSET", "OFFSET", "write `QUALIFY ROW_NUMBER() OVER (ORDER BY …) > n`"),
    ("FETCH FIRST|NEXT", "FETCH FIRST", "write LIMIT, which acts on each frame of a window"),
    ("GROUPING SETS", "GROUPING SETS", "write a SELECT for each grouping, with UNION ALL between them"),
    ("WITHIN GROUP", "WITHIN GROUP", "write `PERCENTILE(x, 0.95)`, or `STRING_AGG(x, ',' ORDER BY y)`"),
    ("SIMILAR TO", "SIMILAR TO", "write REGEXP or LIKE"),
    ("RLIKE|~", "this operator", "write `x REGEXP 'pattern'`"),
    ("ESCAPE", "LIKE … ESCAPE", "write REGEXP, or CONTAINS(text, part)"),
    (
        "ANY|ALL|SOME ( SELECT",
        "ANY or ALL with a subquery",
        "write `IN (SELECT …)`, or compare with `(SELECT MAX(x) …)`",
    ),
    ("AT TIME ZONE", "AT TIME ZONE", "dates go by the engine's zone, which is a setting"),
    ("TRIM ( BOTH|LEADING|TRAILING", "TRIM(… FROM …)", "write TRIM, LTRIM or RTRIM(text, characters)"),
    ("DECIMAL|NUMERIC", "a decimal type", "write FLOAT, with ROUND(x, 2) where digits matter, or INT for cents"),
    ("AS|: DATE", "the type DATE", "write DATE_TRUNC('day', ts), or STRFTIME(ts, '%Y-%m-%d') for text"),
    ("AS|: JSON|JSONB", "the type JSON", "write `PARSE_JSON(text).field`"),
    ("ARRAY|MAP|STRUCT|ROW <", "a type with parameters", "write LIST or RECORD"),
    ("[ _ :", "a slice", "write `xs[1]` for one element, or LIST_FILTER(xs, lambda x: …)"),
    ("- > _ >|<|=", "an arrow function", "write `lambda x: x > 1`"),
    ("^", "`^`", "write POWER(x, y)"),
    ("LATERAL VIEW|TABLE|FLATTEN|(", "LATERAL", AS_UNNEST),
    ("FROM|JOIN TABLE (", "a table function", AS_WINDOW),
    ("FROM TUMBLE|HOP|SESSION|CUMULATE (", "a table function", AS_WINDOW),
    ("WINDOW TUMBLING|HOPPING|SESSION (", "this WINDOW clause", AS_WINDOW),
    (
        "FOR SYSTEM_TIME",
        "FOR SYSTEM_TIME AS OF",
        "leave it out: a join reads a table as it stands at each event, and `CREATE TABLE … TIME ts` gives its rows their times",
    ),
    (") FOR _", "FOR after a pattern", "write it inside, after the absence: `SEQ(A, NOT B FOR 5 min)`"),
    ("EMIT CHANGES|FINAL", "EMIT", "leave it out: rows come as they are made, and a TUMBLE's at its end"),
    ("WITHIN _ _ ON", "JOIN … WITHIN", "give each source its window: `FROM A a LAST 1 h JOIN B b LAST 1 h ON …`"),
    (
        "# time|length|time_batch|length_batch|unique|lastevent|keepall|groupwin|ext_timed|firstunique",
        "Esper's `#` window",
        AS_SLIDING,
    ),
    ("win|std|ext :", "Esper's window", AS_SLIDING),
    ("FROM PATTERN [", "Esper's PATTERN", "write a rule: `EVENT EACH SEQ(A a, B b) WHERE [key] WITHIN 1 min`"),
    ("FROM _ (", "a filter in parentheses", "write `FROM Type FILTER condition`, or WHERE"),
    (
        "OUTPUT EVERY|FIRST|LAST|ALL|SNAPSHOT",
        "OUTPUT",
        "write `ONCE PER key WITHIN 1 min` for the first row, or a TUMBLE or HOP window for one per period",
    ),
    ("IRSTREAM|RSTREAM * FROM", "a remove stream", "no row is ever taken back, so leave the word out"),
    ("SELECT IRSTREAM|RSTREAM", "a remove stream", "no row is ever taken back, so leave the word out"),
    ("CONTEXT _ SELECT", "a context on a SELECT", "write `PER key` after the window, or a rule with CONTEXT"),
    ("ON INPUT SELECT", "an adapter with no type to make", "write `ON INPUT INSERT INTO Type SELECT …`"),
    (
        "ON _ AS|SELECT|MERGE|UPDATE|DELETE|SET",
        "Esper's ON",
        "join the events with a table, which `INSERT INTO Table SELECT …` updates",
    ),
    ("@ _", "an annotation", "name a statement with `CREATE STATEMENT name AS …`"),
    (
        "MATCH_RECOGNIZE ( PARTITION|ORDER|MEASURES|ONE|ALL|AFTER|PATTERN",
        "MATCH_RECOGNIZE here",
        "it goes right after a type or a subquery; before it, write FILTER for WHERE, and put a join in a subquery",
    ),
    ("MATCH RECOGNIZE|RECOGNISE", "this spelling", "write MATCH_RECOGNIZE"),
    ("MATCH_RECOGNISE|MATCHRECOGNIZE (", "this spelling", "write MATCH_RECOGNIZE"),
    (
        "ALL MATCHES",
        "Esper's ALL MATCHES",
        "AFTER MATCH SKIP TO NEXT ROW gives the best match from each row, and a rule with EACH every combination",
    ),
    (
        "SKIP TO CURRENT ROW",
        "Esper's SKIP TO CURRENT ROW",
        "write SKIP TO NEXT ROW, or SKIP TO LAST and the variable of the match's last row",
    ),
    (
        ") INTERVAL _",
        "Esper's INTERVAL after a pattern",
        "write `WITHIN 5 s`; with `$` at the pattern's end, a match waits that long for no further row",
    ),
    ("CREATE STREAM|VIEW|TABLE _ AS", "CREATE … AS SELECT", AS_DERIVED),
    ("CREATE VIEW|MATERIALIZED|TEMPORARY|OR", "a view", AS_DERIVED),
    ("CREATE STREAM|SCHEMA", "CREATE STREAM or SCHEMA", AS_EVENT),
    (
        "CREATE WINDOW",
        "a named window",
        "write the window in each statement, where equal ones are shared, or CREATE TABLE",
    ),
    ("CREATE INDEX|UNIQUE", "CREATE INDEX", "leave it out: equalities are always hashed"),
    ("WATERMARK FOR", "WATERMARK", "write `CREATE EVENT Name (…) TIME field`, and set `lateness`"),
    (") WITH (", "a connector's WITH", AS_EVENT),
    ("PRIMARY KEY", "PRIMARY KEY", "write `CREATE TABLE Name (…) KEY field`"),
    ("_ _ NOT NULL ,|)", "NOT NULL", "leave it out: any field may be NULL"),
    ("IF NOT EXISTS", "IF NOT EXISTS", "leave it out: repeating a declaration does nothing"),
    ("ON CONFLICT", "ON CONFLICT", AS_ROW),
    ("UPDATE _ SET", "UPDATE", AS_ROW),
    ("MERGE|UPSERT INTO", "MERGE", AS_ROW),
    ("DELETE FROM", "DELETE", "the host deletes a table's row by its key, with `delete_row` or over HTTP"),
    (
        "DROP|ALTER|TRUNCATE TABLE|STREAM|VIEW|STATEMENT|EVENT",
        "DROP or ALTER",
        "the host removes and replaces statements and declarations",
    ),
];

/// Words of SQL, before which no comma is missing.
const NEVER_FIELDS: &str = "ALL AND ANY AS AT BY COLLATE DISTINCT DIV END FOR INTO IS LATERAL NOT OR OUTER OVER PARTITION \
    PIVOT SAMPLE TABLESAMPLE THEN TO UNIDIRECTIONAL UNPIVOT USING WINDOW WITH XOR";

/// How many tokens before the mistake a form may start.
const LOOK_BACK: usize = 5;

/// `start` is where the statement with the mistake may begin, and `parses` tells whether a text starts with a sound one.
pub fn improve(mistake: Diagnostic, source: &str, start: usize, parses: impl Fn(&str) -> bool) -> Diagnostic {
    let at = mistake.span.start;
    if mistake.message.contains("limit")
        || mistake.message.contains("duration")
        || mistake.help.as_deref().is_some_and(|help| help.contains("PATTERN"))
        || at < start
        || !source.is_char_boundary(at)
    {
        return mistake;
    }
    if mistake.help.is_none()
        && source[..at].ends_with(|c: char| c.is_ascii_digit())
        && source[at..].starts_with(['_', 'x'])
    {
        return mistake.help("write a number in decimal digits alone, such as 1000");
    }
    let before: Vec<Span> = tokens(&source[..at], start).collect();
    let before = &before[before.len().saturating_sub(LOOK_BACK)..];
    let near: Vec<Span> = before.iter().copied().chain(tokens(source, at).take(LOOK_BACK)).collect();
    let word = |span: &Span| &source[span.start..span.end];
    let is_a_keyword = near.get(before.len()).is_none_or(|own| super::is_one_of(NEVER_FIELDS, word(own)));
    let lacks_a_comma = !is_a_keyword && parses(&format!("{},{}", &source[start..at], &source[at..]));
    // A form of one word may be a field.
    for (form, name, advice) in FOREIGN.iter().filter(|(form, ..)| !lacks_a_comma || form.contains(' ')) {
        let length = form.split(' ').count();
        let fits = |(wanted, own): (&str, &Span)| {
            wanted == "_" || wanted.split('|').any(|one| one.eq_ignore_ascii_case(word(own)))
        };
        // It must reach the mistake, or end just before it.
        let mut places = near.windows(length).take(before.len() + 2).skip(before.len().saturating_sub(length));
        if let Some(found) = places.find(|own| form.split(' ').zip(*own).all(fits)) {
            return Diagnostic::error(found[0].to(found[length - 1]), format!("{name} is not supported")).help(*advice);
        }
    }
    if mistake.help.is_none() && lacks_a_comma {
        return mistake.help("is a comma missing before it? A name with a space in it goes in backticks");
    }
    mistake
}

/// Words and single signs, from this byte on.
fn tokens(text: &str, mut at: usize) -> impl Iterator<Item = Span> {
    std::iter::from_fn(move || {
        let rest = text[at..].trim_start();
        let length = rest.find(|c| !is_name_char(c)).unwrap_or(rest.len()).max(rest.chars().next()?.len_utf8());
        let start = text.len() - rest.len();
        at = start + length;
        Some(Span { start, end: at })
    })
}
