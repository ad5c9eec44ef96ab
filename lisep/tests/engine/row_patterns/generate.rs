//! Random row patterns, as text and as a tree.

use std::fmt;

use proptest::prelude::*;
use proptest::sample::select;

pub const VARIABLES: [char; 3] = ['A', 'B', 'C'];

#[derive(Debug, Clone)]
pub enum Pattern {
    Variable(char),
    Start,
    End,
    Sequence(Vec<Pattern>),
    Choice(Vec<Pattern>),
    Permute(Vec<Pattern>),
    Excluded(Box<Pattern>),
    Repeated { inner: Box<Pattern>, fewest: usize, most: Option<usize>, is_greedy: bool },
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |parts: &[Self], between| parts.iter().map(Self::to_string).collect::<Vec<_>>().join(between);
        match self {
            Self::Variable(name) => write!(f, "{name}"),
            Self::Start => write!(f, "^"),
            Self::End => write!(f, "$"),
            Self::Sequence(parts) => write!(f, "({})", joined(parts, " ")),
            Self::Choice(parts) => write!(f, "({})", joined(parts, " | ")),
            Self::Permute(parts) => write!(f, "PERMUTE({})", joined(parts, ", ")),
            Self::Excluded(inner) => write!(f, "{{-{inner}-}}"),
            Self::Repeated { inner, fewest, most, is_greedy } => {
                let (most, reluctant) =
                    (most.map(|most| most.to_string()).unwrap_or_default(), if *is_greedy { "" } else { "?" });
                write!(f, "({inner}){{{fewest},{most}}}{reluctant}")
            }
        }
    }
}

fn patterns() -> impl Strategy<Value = Pattern> {
    let leaf = prop_oneof![
        30 => select(&VARIABLES[..]).prop_map(Pattern::Variable),
        1 => Just(Pattern::Start),
        2 => Just(Pattern::End),
        1 => Just(Pattern::Sequence(Vec::new())),
    ];
    let tree = leaf.prop_recursive(3, 8, 2, |inner| {
        let parts = || prop::collection::vec(inner.clone(), 2..=3);
        let bounds = select(&[(0, None), (1, None), (1, None), (2, None), (0, Some(1)), (2, Some(2)), (1, Some(3)), (0, Some(0))]);
        prop_oneof![
            3 => parts().prop_map(Pattern::Sequence),
            3 => parts().prop_map(Pattern::Choice),
            1 => parts().prop_map(Pattern::Permute),
            1 => inner.clone().prop_map(|inner| Pattern::Excluded(Box::new(inner))),
            9 => (inner.clone(), bounds, prop::bool::weighted(0.7))
                .prop_map(|(inner, (fewest, most), is_greedy)| Pattern::Repeated { inner: Box::new(inner), fewest, most, is_greedy }),
        ]
    });
    prop::collection::vec(tree, 1..=3).prop_map(Pattern::Sequence)
}

/// `U` is the subset of `A` and `B`. The twin knows each by its text.
const CONDITIONS: [&str; 21] = [
    "TRUE",
    "v >= 1",
    "v >= 1",
    "v = 0",
    "v = 5",
    "v % 2 = 0",
    "v > PREV(v)",
    "v <> PREV(v, 2)",
    "NEXT(v) > v",
    "NEXT(v, 2) <> v AND v > 1",
    "v <> A.v",
    "v <> LAST(U.v, 1)",
    "v >= FIRST(v)",
    "v <> FIRST(B.v, 1)",
    "NEXT(FIRST(v), 2) > 1",
    "SUM(v) < 14",
    "COUNT(A.*) < 3",
    "COUNT(DISTINCT U.v) = 2",
    "PREV(CLASSIFIER()) <> 'A'",
    "PREV(CLASSIFIER(B)) = 'A'",
    "v + MATCH_NUMBER() > 3",
];

const ROWS: [&str; 4] = [
    "ONE ROW PER MATCH",
    "ALL ROWS PER MATCH",
    "ALL ROWS PER MATCH OMIT EMPTY MATCHES",
    "ALL ROWS PER MATCH WITH UNMATCHED ROWS",
];
const SKIPS: [&str; 6] = ["PAST LAST ROW", "PAST LAST ROW", "PAST LAST ROW", "TO NEXT ROW", "TO FIRST B", "TO LAST U"];

#[derive(Debug, Clone)]
pub struct Statement {
    pub pattern: Pattern,
    pub conditions: [&'static str; 3],
    pub rows: &'static str,
    pub skip: &'static str,
    pub within: Option<i64>,
    pub measures_next: bool,
}

pub fn statements() -> impl Strategy<Value = Statement> {
    let conditions = prop::array::uniform3(prop_oneof![select(&CONDITIONS[..7]), select(&CONDITIONS[..])]);
    (
        patterns(),
        conditions,
        select(&ROWS[..]),
        select(&SKIPS[..]),
        prop::option::weighted(0.4, 2..40_i64),
        prop::bool::weighted(0.2),
    )
        .prop_map(|(pattern, conditions, rows, skip, within, measures_next)| {
            let rows =
                if rows.ends_with("UNMATCHED ROWS") && pattern.to_string().contains("{-") { ROWS[1] } else { rows };
            Statement { pattern, conditions, rows, skip, within, measures_next }
        })
}

impl fmt::Display for Statement {
    /// Every variable must stand in the pattern, so they follow it no times.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pattern, conditions: [a, b, c], rows, skip, .. } = self;
        let within = self.within.map(|within| format!("WITHIN {within} ms")).unwrap_or_default();
        let (neighbour, id) = (
            if self.measures_next { "NEXT(A.id, 2)" } else { "PREV(A.id, 2)" },
            if *rows == ROWS[0] { "NULL" } else { "id" },
        );
        write!(
            f,
            "SELECT k, {id}, m, c, f, l, s, n, neighbour FROM R MATCH_RECOGNIZE (PARTITION BY k
             MEASURES MATCH_NUMBER() AS m, CLASSIFIER() AS c, FIRST(B.id) AS f, LAST(U.id, 1) AS l, SUM(A.v) AS s,
               FINAL COUNT(*) AS n, {neighbour} AS neighbour
             {rows} AFTER MATCH SKIP {skip} PATTERN ({pattern} (A B C){{0}}) {within} SUBSET U = (A, B)
             DEFINE A AS {a}, B AS {b}, C AS {c})"
        )
    }
}
