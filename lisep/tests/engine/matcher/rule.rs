//! Events, rules and contexts as plain data, and their text.

use serde_json::{Value as Json, json};

const TYPES: [&str; 4] = ["A", "B", "C", "D"];

/// The `WITH` attribute of every context.
pub const FLOOR: i64 = 1;

/// `g` is the key of contexts, and `k` that of partitions. An event is known by its place in the stream.
#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub kind: usize,
    pub g: i64,
    pub k: i64,
    pub v: i64,
    pub ts: i64,
}

#[derive(Debug, Clone)]
pub struct Case {
    pub context: Option<Context>,
    pub rules: Vec<Rule>,
    pub events: Vec<Event>,
    /// How long the clock runs on after the last event, before the input ends.
    pub silence: i64,
}

#[derive(Debug, Clone, Copy)]
pub struct Context {
    pub initiator: Trigger,
    pub terminator: Terminator,
    pub discards: bool,
    pub is_keyed: bool,
}

/// A type, and perhaps the value that `v` must have.
#[derive(Debug, Clone, Copy)]
pub struct Trigger(pub usize, pub Option<i64>);

#[derive(Debug, Clone, Copy)]
pub enum Terminator {
    Event(Trigger),
    After(i64),
}

#[derive(Debug, Clone)]
pub struct Rule {
    pub pattern: Pattern,
    pub reports_each: bool,
    pub is_partitioned: bool,
    pub is_in_context: bool,
    pub is_deferred: bool,
    pub within: Option<i64>,
    /// An `IF` that the first operand's values add up to more than 0.
    pub has_if: bool,
}

#[derive(Debug, Clone)]
pub enum Pattern {
    Operand(Operand),
    Or(Vec<Pattern>),
    Group(Group),
}

#[derive(Debug, Clone, Copy)]
pub struct Operand {
    pub kind: usize,
    pub filter: Option<Filter>,
    pub repetition: Option<Repetition>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Filter {
    BelowTwo,
    ReachesFloor,
    UnlikeInitiator,
}

#[derive(Debug, Clone, Copy)]
pub struct Repetition {
    pub at_least: usize,
    /// Chooses the run's members, by comparing each with an operand at one end of the group.
    pub members: Option<(Comparison, End)>,
    pub least_sum: Option<i64>,
}

#[derive(Debug, Clone, Copy)]
pub enum End {
    First,
    Last,
}

/// Of two events' `v`.
#[derive(Debug, Clone, Copy)]
pub enum Comparison {
    Equal,
    Less,
}

/// A `SEQ` or an `AND`.
#[derive(Debug, Clone)]
pub struct Group {
    pub is_sequence: bool,
    /// The positive ones.
    pub parts: Vec<Pattern>,
    pub using: Use,
    pub deletes: bool,
    pub capacity: Option<Capacity>,
    pub negated: Option<Negated>,
    /// Compares the first operand with the negated one if there is one, and else with the last.
    pub test: Option<Comparison>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Use {
    Each,
    First,
    Last,
    Next,
}

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub most: usize,
    pub ages_by_v: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Negated {
    pub kind: usize,
    /// The number of positive parts before it.
    pub place: usize,
}

impl Case {
    pub fn end(&self) -> i64 {
        self.events.last().map_or(0, |last| last.ts) + self.silence
    }

    pub fn script(&self) -> String {
        self.context.iter().map(Context::text).chain(self.rules.iter().map(Rule::text)).collect()
    }

    pub fn input(&self) -> Vec<Json> {
        let json =
            |(n, e): (usize, &Event)| json!({"_type": TYPES[e.kind], "n": n, "g": e.g, "k": e.k, "v": e.v, "ts": e.ts});
        self.events.iter().enumerate().map(json).chain([json!({"_type": "Later", "ts": self.end()})]).collect()
    }
}

fn only_if(is_wanted: bool, text: &str) -> &str {
    if is_wanted { text } else { "" }
}

impl Context {
    fn text(&self) -> String {
        let trigger = |Trigger(kind, v)| TYPES[kind].to_owned() + &v.map_or(String::new(), |v| format!("(v = {v})"));
        let terminator = match self.terminator {
            Terminator::Event(event) => trigger(event),
            Terminator::After(duration) => format!("AFTER {duration} ms"),
        };
        format!(
            "CREATE CONTEXT shift INITIATOR {} TERMINATOR {terminator}{}{} WITH floor = {FLOOR};\n",
            trigger(self.initiator),
            only_if(self.discards, " DISCARD"),
            only_if(self.is_keyed, " KEY g"),
        )
    }
}

impl Rule {
    fn text(&self) -> String {
        // In a context the same partitions are written as the rule's own `KEY`.
        let has_key = self.is_partitioned && self.is_in_context;
        let mut conditions = Vec::from_iter((self.is_partitioned && !has_key).then(|| "[k]".to_owned()));
        let pattern = self.pattern.text(0, 0, &mut conditions);
        let operands = self.pattern.operands();
        let columns = operands.iter().enumerate().map(|(e, operand)| match operand.repetition {
            None => format!("e{e}.n"),
            Some(_) => format!("COLLECT(e{e}.n), COUNT(e{e}), SUM(e{e}.v), MAX(e{e}.v), LAST(e{e}.v)"),
        });
        let columns: Vec<_> = columns.chain(self.is_in_context.then(|| "context.n AS initiator".to_owned())).collect();
        [
            if self.reports_each { "EACH " } else { "EVENT " },
            &pattern,
            only_if(!conditions.is_empty(), " WHERE "),
            &conditions.join(", "),
            only_if(self.is_in_context, " CONTEXT shift"),
            only_if(has_key, " KEY k"),
            only_if(self.is_deferred, " MODE DEFERRED"),
            &self.within.map_or(String::new(), |within| format!(" WITHIN {within} ms")),
            only_if(self.has_if, if operands[0].repetition.is_some() { " IF SUM(e0.v) > 0" } else { " IF e0.v > 0" }),
            " DO SELECT ",
            &columns.join(", "),
            ";\n",
        ]
        .concat()
    }
}

impl Pattern {
    pub fn parts(&self) -> &[Pattern] {
        if let Self::Or(parts) | Self::Group(Group { parts, .. }) = self { parts } else { &[] }
    }

    /// The positive ones, as written.
    pub fn operands(&self) -> Vec<Operand> {
        if let Self::Operand(operand) = self {
            vec![*operand]
        } else {
            self.parts().iter().flat_map(Self::operands).collect()
        }
    }

    pub fn repetition(&self) -> Option<Repetition> {
        if let Self::Operand(operand) = self { operand.repetition } else { None }
    }

    /// Operands are called e0, e1 and so on from `first`. A negated one is called after `first` and its depth.
    fn text(&self, first: usize, depth: usize, conditions: &mut Vec<String>) -> String {
        let last = first + self.operands().len() - 1;
        let (mut parts, mut own) = (Vec::new(), first);
        for part in self.parts() {
            parts.push(part.text(own, depth + 1, conditions));
            if let Some(Repetition { members, least_sum, .. }) = part.repetition() {
                conditions
                    .extend(members.map(|(test, end)| format!("e{own}.v {} e{}.v", test.text(), end.of(first, last))));
                conditions.extend(least_sum.map(|least| format!("SUM(e{own}.v) >= {least}")));
            }
            own += part.operands().len();
        }
        match self {
            Self::Operand(operand) => format!("{} e{first}", operand.text()),
            Self::Or(_) => format!("OR({})", parts.join(", ")),
            Self::Group(group) => {
                let mut other = format!("e{last}");
                if let Some(Negated { kind, place }) = group.negated {
                    other = format!("x{first}_{depth}");
                    parts.insert(place, format!("NOT {} {other}", TYPES[kind]));
                }
                conditions.extend(group.test.map(|test| format!("e{first}.v {} {other}.v", test.text())));
                format!("{}({}) {}", if group.is_sequence { "SEQ" } else { "AND" }, parts.join(", "), group.policy())
            }
        }
    }
}

impl Operand {
    fn text(&self) -> String {
        let filter = self.filter.map_or("", |filter| match filter {
            Filter::BelowTwo => "(v < 2)",
            Filter::ReachesFloor => "(v >= context.floor)",
            Filter::UnlikeInitiator => "(v != context.v)",
        });
        let repetition = self.repetition.map_or(String::new(), |repetition| match repetition.at_least {
            1 => "+".to_owned(),
            n => format!("{{{n},}}"),
        });
        format!("{}{filter}{repetition}", TYPES[self.kind])
    }
}

impl Group {
    /// Whether its `NOT` is settled only at a deadline.
    pub fn looks_ahead(&self) -> bool {
        self.negated.is_some_and(|negated| !self.is_sequence || negated.place == self.parts.len())
    }

    fn policy(&self) -> String {
        let capacity = self.capacity.map_or(String::new(), |Capacity { most, ages_by_v }| {
            format!(" CAPACITY {most}{}", only_if(ages_by_v, " AGING v"))
        });
        let using = format!("{:?}", self.using).to_uppercase();
        format!("USE {using}{}{capacity}", only_if(self.deletes, " CONSUME DELETE"))
    }
}

impl Comparison {
    fn text(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::Less => "<",
        }
    }
}

impl End {
    pub fn of<T>(self, first: T, last: T) -> T {
        match self {
            Self::First => first,
            Self::Last => last,
        }
    }
}
