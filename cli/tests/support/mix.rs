//! Random scripts in which adapters, windows, `OVER`, row patterns, rules, contexts, alarms and tables feed one another.
//!
//! Every stream has a key `k` and a whole number `n`, so any statement can read any other, and all keep to the key.
//! `MIX_SEEDS` sets how many scripts each test tries.
#![allow(dead_code, reason = "each test program uses a part")]

use std::ops::Range;
use std::sync::mpsc::{Receiver, channel};

use fastrand::Rng;
use lisep::{Config, Engine, Listener, Row, listener};
use serde_json::{Value as Json, json};

pub const KEYS: u64 = 4;
const STATEMENTS: usize = 20;
const EVENTS: u64 = 250;

const START: &str = "
CREATE TABLE Limits (k TEXT, most INT) KEY k;
INSERT INTO Limits VALUES ('k0', 50), ('k1', 30);
CREATE TABLE Tariff (k TEXT, most INT, ts TIMESTAMP) KEY k TIME ts;
CREATE TABLE Kept (k TEXT, most INT) KEY k;
INSERT INTO Kept VALUES ('k2', 60);
CREATE STATEMENT opened AS ON INPUT INSERT INTO Box SELECT m.k, m.ts, b.parts FROM Message m, UNNEST(m.boxes) b;
CREATE STATEMENT parts AS ON INPUT INSERT INTO Part SELECT b.k, b.ts + p.after AS ts, p.n FROM Box b, UNNEST(b.parts) p;
CREATE STATEMENT priced AS ON INPUT INSERT INTO Tariff SELECT k, price AS most, ts FROM Message WHERE price > 70;
CREATE STATEMENT limited AS INSERT INTO Limits SELECT k, n AS most FROM C WHERE n % 5 = 0;
";

/// `#` is the stream that each makes, and `@` a name of its own. What stands before the last `;` is its support.
const FORMS: &[&str] = &[
    "INSERT INTO # SELECT k, {total} AS n FROM {stream} {window} {per} {once}",
    "INSERT INTO # SELECT k, TRY_CAST(TIME_WEIGHTED_AVG(n) AS INT) AS n FROM {stream} TUMBLE {time} PER k IDLE 1 s INCLUDING EMPTY",
    "INSERT INTO # SELECT k, {across} % 100 AS n FROM {stream} WINDOW w AS (PARTITION BY k) {qualify}",
    "INSERT INTO # SELECT k, RANK() OVER (PARTITION BY k ORDER BY n DESC) * 20 AS n FROM {stream} TUMBLE {time} PER k QUALIFY n < 50",
    "INSERT INTO # SELECT s.k, SUM(s.n - t.most) OVER (PARTITION BY s.k {frame}) AS n FROM {stream} s {join} {table} t ON s.k = t.k",
    "INSERT INTO # SELECT k, {across} % 100 AS n FROM {matches} WINDOW w AS (PARTITION BY k)",
    "INSERT INTO # SELECT k, n FROM {matches}",
    "INSERT INTO # SELECT k, {total} AS n FROM {matches} {window} {per}",
    "INSERT INTO # SELECT k, n FROM {stream} s WHERE n > (SELECT most FROM {table} t WHERE t.k = s.k)",
    "INSERT INTO # SELECT a.k, ABS(a.n - b.n) AS n FROM {stream} a LAST {time} FILTER n > 70 {join} {stream} b LAST 2 PER k ON a.k = b.k",
    "INSERT INTO # WITH both AS (SELECT k, n FROM {stream} UNION ALL SELECT k, n FROM {stream}) SELECT k, {total} AS n FROM both {window} {per}",
    "EACH {pattern} {policy} WHERE [k] WITHIN {time} DO INSERT INTO # SELECT k, a.n",
    "UNMATCHED SEQ({stream} a, {stream} b) WHERE [k] WITHIN {time} DO INSERT INTO # SELECT k, a.n",
    "CREATE CONTEXT @ INITIATOR {stream}(n < 40) TERMINATOR {ending} KEY k;
     EACH {pattern} {policy} WHERE [k] CONTEXT @ {mode} WITHIN {time} DO INSERT INTO # SELECT k, (a.n + context.n) % 100 AS n",
    "{alarm}; INSERT INTO # SELECT k, IF(active, latest.n, 0) AS n FROM @",
    "{alarm}; EACH SEQ(@(active) a, NOT {stream} b FOR {time}) WHERE [k] DO INSERT INTO # SELECT k, a.latest.n",
    "{alarm}; CREATE CONTEXT While@ INITIATOR @(active) TERMINATOR @(NOT active) KEY k;
     EACH {stream} a WHERE [k] CONTEXT While@ {mode} DO INSERT INTO # SELECT k, a.n",
    "CREATE STATEMENT keeps@ AS INSERT INTO Kept SELECT k, n AS most FROM {input} WHERE n > 80;
     INSERT INTO # SELECT k, IF(FIRED({stream}), n, 100 - n) AS n FROM {input}",
];

fn choices(name: &str) -> &'static [&'static str] {
    match name {
        "input" => &["A", "B", "C", "Part"],
        "time" => &["40 ms", "100 ms", "250 ms"],
        "bound" => &["20", "50", "70"],
        "total" => &["COUNT(*) * 20", "SUM(n) % 100", "MAX(n)", "COUNT(DISTINCT n) * 20", "FIRST(n)"],
        "window" => &["LAST {time}", "LAST 4", "BATCH 3", "TUMBLE {time}", "HOP 500 ms EVERY 250 ms", "SESSION 60 ms"],
        "per" => &["PER k", "PER k IDLE 300 ms"],
        "once" => &["", "", "ONCE PER k WITHIN {time}"],
        "table" => &["Limits", "Tariff", "Kept"],
        "join" => &["JOIN", "LEFT JOIN"],
        "frame" => &["", "ROWS 3 PRECEDING", "RANGE {time} PRECEDING"],
        "across" => {
            &["SUM(n) OVER (w {frame})", "(MAX(n) OVER (w {frame}) + LAG(n, 1, 0) OVER w)", "ROW_NUMBER() OVER w"]
        }
        "qualify" => &["", "QUALIFY COUNT(*) OVER (w {frame}) > 1"],
        "matches" => &["{stream} MATCH_RECOGNIZE (PARTITION BY k MEASURES {measure} AS n {rows} {skip}
            PATTERN ({shape}) {within} DEFINE Low AS n < {bound}, High AS {high})"],
        "measure" => &["COUNT(*) * 20", "LAST(Low.n)", "SUM(n) % 100"],
        "rows" => &["", "", "ALL ROWS PER MATCH"],
        "skip" => &["", "", "AFTER MATCH SKIP TO NEXT ROW"],
        "shape" => &["Low High+", "Low+ High", "Low High*? Low", "(Low | High) High", "High? Low $"],
        "within" => &["", "WITHIN {time}"],
        "high" => &["n >= {bound}", "n > PREV(n)", "n > (SELECT most FROM {table} t WHERE t.k = High.k)"],
        "pattern" => &[
            "SEQ({stream} a, {stream} b)",
            "AND({stream} a, {stream} b)",
            "SEQ({stream} a, NOT {stream} b)",
            "SEQ(NOT {stream} b, {stream} a)",
            "SEQ({stream} a, NOT {stream} b, {stream} c)",
            "SEQ({stream}+ b, {stream} a)",
        ],
        "policy" => &["USE FIRST", "USE LAST", "CONSUME DELETE", "CAPACITY 1"],
        "ending" => &["{stream}(n > 70)", "AFTER {time}"],
        "mode" => &["", "MODE DEFERRED"],
        "alarm" => &[
            "@ = {stream}(n > {bound}) FOR 40 ms PER k {clause}",
            "@ = {stream} LAST {time} HAVING MAX(n) > {bound} PER k {clause}",
            "@ = {stream} LAST {time} HAVING COUNT(*) = 0 PER k",
        ],
        "clause" => &["", "UNTIL n < 10", "REPEAT EVERY {time}", "IDLE 300 ms"],
        other => panic!("there is no {{{other}}}"),
    }
}

pub struct Mix {
    pub seed: u64,
    pub rules: String,
    /// As in a `--config` file.
    pub settings: String,
    /// Each has its `_type`. Some are out of order.
    pub events: Vec<Json>,
}

pub fn seeds(usually: u64) -> Range<u64> {
    0..std::env::var("MIX_SEEDS").map_or(usually, |count| count.parse().unwrap())
}

/// Fills in each `{name}` of a form. A `{stream}` is an input, or one of the first `made`.
fn expand(form: &str, made: usize, random: &mut Rng) -> String {
    let Some((before, rest)) = form.split_once('{') else { return form.to_owned() };
    let (name, rest) = rest.split_once('}').unwrap();
    let chosen = match name {
        "stream" if made > 0 && random.u8(..3) > 0 => format!("S{}", random.usize(..made)),
        "stream" => expand("{input}", made, random),
        _ => expand(random.choice(choices(name)).unwrap(), made, random),
    };
    [before, &chosen, &expand(rest, made, random)].concat()
}

fn event(index: u64, random: &mut Rng) -> Json {
    let (ts, k, n) = (index * 10 + random.u64(..25), format!("k{}", random.u64(..KEYS)), random.u64(..100));
    if random.u8(..4) > 0 {
        return json!({"_type": random.choice(["A", "B", "C"]), "_id": index, "k": k, "ts": ts, "n": n});
    }
    let parts = [json!({"after": 0, "n": n}), json!({"after": random.u64(..30), "n": 99 - n})];
    let boxes = vec![json!({"parts": parts}); random.usize(..3)];
    json!({"_type": "Message", "_id": index, "k": k, "ts": ts, "price": n, "boxes": boxes})
}

/// Gives each row to `describe`, and the results in order.
pub fn recorder<T: Send + 'static>(describe: fn(Row) -> T) -> (Listener, Receiver<T>) {
    let (sender, rows) = channel();
    (listener(move |rows| rows.iter().for_each(|row| sender.send(describe(row)).unwrap())), rows)
}

impl Mix {
    pub fn new(seed: u64) -> Self {
        let (mut random, mut rules) = (Rng::with_seed(seed), START.to_owned());
        for made in 0..STATEMENTS {
            let text = expand(random.choice(FORMS).unwrap(), made, &mut random);
            let text = text.replace('#', &format!("S{made}")).replace('@', &format!("N{made}"));
            let (support, last) = text.split_at(text.rfind(';').map_or(0, |at| at + 1));
            rules += &format!("{support}\nCREATE STATEMENT makes{made} AS {last};\n");
        }
        let lateness = random.choice(["0 ms", "15 ms", "60 ms"]).unwrap();
        let (late, has_causes) = (random.choice(["skip", "now"]).unwrap(), random.bool());
        let settings =
            format!("clock = 'event'\nlateness = '{lateness}'\nlate = '{late}'\ntrack_causes = {has_causes}");
        Self { seed, rules, settings, events: (0..EVENTS).map(|index| event(index, &mut random)).collect() }
    }

    pub fn config(&self) -> Config {
        toml::from_str::<Config>(&self.settings).unwrap().all_threads(0)
    }

    pub fn start(&self, config: Config, record: Listener) -> Engine {
        let engine = Engine::init(config).unwrap();
        if let Err(error) = engine.create_statements(&self.rules, [record]) {
            panic!("{error}\n{self}");
        }
        engine
    }

    /// What one engine with no threads gives for these events, while the input has not ended.
    pub fn rows_so_far<'a>(&self, events: impl IntoIterator<Item = &'a Json>) -> Vec<Json> {
        let (record, rows) = recorder(|row| {
            let mut own: Json = serde_json::from_str(&lisep_io::row_json(row)).unwrap();
            own["_statement"] = row.statement().to_string().into();
            own
        });
        let engine = self.start(self.config(), record);
        events.into_iter().for_each(|event| send(&engine, event));
        engine.suspend().unwrap();
        rows.try_iter().collect()
    }

    #[track_caller]
    pub fn expect_equal<T: PartialEq + std::fmt::Debug>(&self, got: &[T], expected: &[T], way: &str) {
        if let Some(at) = (0..got.len().max(expected.len())).find(|&at| got.get(at) != expected.get(at)) {
            panic!("{way}, row {at} is\n{:?} and not\n{:?}\n{self}", got.get(at), expected.get(at));
        }
    }
}

pub fn send(engine: &Engine, event: &Json) {
    engine.send_event(event["_type"].as_str().unwrap(), event).unwrap();
}

impl std::fmt::Display for Mix {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "seed {}\n{}\n{}", self.seed, self.settings, self.rules)
    }
}
