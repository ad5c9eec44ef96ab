//! Random statements, and a stream for them.

use serde_json::{Value as Json, json};

pub struct Random(pub u64);

/// What a generated statement may read, beside `A`, `B` and `C`.
pub const FEEDERS: &str = "CREATE TABLE Limits (k TEXT, most INT) KEY k;
    INSERT INTO Limits VALUES ('k0', 50);
    CREATE TABLE Tariff (k TEXT, most INT, ts TIMESTAMP) KEY k TIME ts;
    CREATE TABLE Newest (k TEXT, most INT) KEY k;
    CREATE CONTEXT Shift INITIATOR C(n < 30) TERMINATOR C(n > 80) KEY k;
    ON INPUT INSERT INTO Part SELECT m.k, m.ts, p AS n FROM Message m, UNNEST(m.parts) p;
    INSERT INTO Newest SELECT k, n AS most FROM C;
    INSERT INTO Sum SELECT k, SUM(n) % 100 AS n FROM A TUMBLE 70 ms GROUP BY k;
    INSERT INTO Peak SELECT k, MAX(n) AS n FROM A LAST 100 ms PER k;
    INSERT INTO Third SELECT k, MAX(n) AS n FROM B BATCH 3 PER k;
    INSERT INTO Over SELECT a.k, a.n FROM A a JOIN Limits l ON a.k = l.k WHERE a.n > l.most;
    EACH SEQ(A a, B b) WHERE [k] WITHIN 100 ms DO INSERT INTO Pair SELECT k, b.n";

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 33) % bound
    }

    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.below(options.len() as u64) as usize]
    }

    /// Fills in each `{name}` of a form.
    fn expand(&mut self, form: &str) -> String {
        let Some((before, (name, rest))) =
            form.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
        else {
            return form.to_owned();
        };
        let chosen = match name {
            "type" => self.pick(&["A", "A", "A", "B", "B", "Part", "Sum", "Peak", "Third", "Over", "Pair"]),
            "time" => self.pick(&["40 ms", "100 ms", "100 ms", "250 ms"]),
            "bound" => self.pick(&["20", "50", "70"]),
            "total" => {
                self.pick(&["COUNT(*)", "SUM(n)", "MAX(n)", "COLLECT(n)", "COUNT(DISTINCT n)", "MEDIAN(n)", "FIRST(n)"])
            }
            "window" => self.pick(&[
                "LAST {time}",
                "LAST {time}",
                "LAST 4",
                "BATCH 3",
                "TUMBLE {time}",
                "TUMBLE {time}",
                "HOP 250 ms EVERY {time}",
                "SESSION 60 ms",
            ]),
            "per" => self.pick(&["PER k", "PER k IDLE 300 ms", "GROUP BY k"]),
            "once" => self.pick(&["", "", "", "ONCE PER k WITHIN {time}"]),
            "table" => self.pick(&["Limits", "Tariff", "Newest"]),
            "join" => self.pick(&["JOIN", "LEFT JOIN"]),
            "frame" => self.pick(&["", "ROWS 3 PRECEDING", "RANGE {time} PRECEDING"]),
            "policy" => self.pick(&["", "", "USE FIRST", "USE LAST", "CONSUME DELETE", "CONTEXT Shift"]),
            "pattern" => self.pick(&[
                "SEQ({type} a, B)",
                "AND({type} a, C)",
                "SEQ({type} a, NOT B)",
                "SEQ(NOT C, {type} a)",
                "SEQ({type} a, NOT C, B)",
                "SEQ(AND({type} a, B), C)",
                "SEQ({type} a, OR(B, C))",
                "SEQ(B{many} b, {type} a)",
            ]),
            "many" => return format!("{before}{{2,}}{}", self.expand(rest)),
            "clauses" => self.pick(&["", "UNTIL n < 10", "REPEAT EVERY {time}", "IDLE 300 ms"]),
            other => panic!("there is no {{{other}}}"),
        };
        [before, &self.expand(chosen), &self.expand(rest)].concat()
    }

    pub fn alarm(&mut self) -> String {
        let form = self.pick(&[
            "Alarm = {type}(n > {bound}) FOR 40 ms PER k {clauses}",
            "Alarm = {type} LAST {time} HAVING MAX(n) > {bound} PER k {clauses}",
            "Alarm = {type} LAST {time} HAVING COUNT(*) = 0 PER k",
        ]);
        self.expand(form)
    }

    pub fn statement(&mut self) -> String {
        let form = self.pick(&[
            "SELECT k, {total} AS v FROM {type} {window} {per} {once}",
            "SELECT k, {total} AS v FROM {type} {window} {per} {once}",
            "SELECT k, n FROM {type} {window} PER k",
            "SELECT k, n - PREV(n, 2) AS v FROM {type} LAST {time} PER k",
            "SELECT k, TIME_WEIGHTED_AVG(n) AS v FROM {type} TUMBLE {time} PER k",
            "SELECT k, COUNT(*) AS v FROM {type} TUMBLE {time} PER k INCLUDING EMPTY",
            "SELECT k, {total} AS v FROM {type} {window} FILTER n > (SELECT most FROM {table} t WHERE t.k = 'k0') GROUP BY k",
            "SELECT a.n, b.n AS m FROM {type} a LAST {time} {join} B b LAST {time} ON a.k = b.k",
            "SELECT a.n, b.n AS m FROM {type} a {window} FILTER n > 90 JOIN B b {window} ON a.k = b.k",
            "SELECT a.n, b.n AS m FROM {type} a BATCH 1 FILTER n > 90 {join} B b LAST 40 ms ON a.k = b.k",
            "SELECT a.n, t.most FROM {type} a {window} {join} {table} t ON a.k = t.k",
            "SELECT k, SUM(n) OVER (PARTITION BY k {frame}) AS v FROM {type}",
            "SELECT k, {total} AS v FROM (SELECT k, MAX(n) AS n FROM {type} {window} {per}) {window} {per}",
            "SELECT k, SUM(n) AS v FROM A LAST {time} PER k UNION ALL SELECT k, MAX(n) FROM A LAST {time} PER k",
            "SELECT * FROM {type} MATCH_RECOGNIZE (PARTITION BY k MEASURES COUNT(*) AS v PATTERN (Low High+) DEFINE Low AS n < {bound}, High AS n >= {bound})",
            "EACH {pattern} {policy} WHERE [k] WITHIN {time} DO SELECT k, a.n",
            "EACH {pattern} {policy} WHERE [k] WITHIN {time} DO SELECT k, a.n",
            "EACH {pattern} {policy} WHERE [k] WITHIN {time} DO SELECT k, a.n",
            "EACH SEQ({type} a, B, C) USE NEXT WHERE [k] WITHIN {time} DO SELECT k, a.n",
"SEQ({type}(n > 95) a, C(n > 95)) WHERE [k] WITHIN {time} DO SELECT k, a.n",
            "EACH SEQ(A a, B b) WHERE [k] WITHIN 100 ms DO SELECT k, a.n",
            "EACH SEQ(B a, Third b) WHERE [k] AND a -> b WITHIN 1 s DO SELECT k, a.n",
            "EACH SEQ(A a, {type} b) WHERE [k] AND (a -> b OR a ->> b) WITHIN {time} DO SELECT k, a.n",
            "Stay = DCMPR({type}, k, n) GAP {time}",
        ]);
        if self.below(6) == 0 { self.alarm() } else { self.expand(form) }
    }

    /// Some come out of order. With no type, it deletes a row of `Limits`.
    pub fn event(&mut self, index: u64) -> (&'static str, Json) {
        let (ts, k, n) = (index * 10 + self.below(25), format!("k{}", self.below(3)), self.below(100));
        match self.below(24) {
            0 => ("Limits", json!({"k": k, "most": n})),
            1 => ("", json!({"k": k})),
            2 => ("Tariff", json!({"k": k, "most": n, "ts": ts + n})),
            3..6 => ("Message", json!({"k": k, "ts": ts, "parts": [n, 99 - n]})),
            kind => (
                ["A", "B", "C"][kind as usize % 3],
                json!({"_id": index, "_causes": [index.saturating_sub(1 + n % 3)], "ts": ts, "k": k, "n": n}),
            ),
        }
    }
}
