//! Every function that is called by name. A test holds the manual's list to this one.

use std::cmp::Ordering;

use epl::ast::Operator;

use super::numbers::{self, on_float};
use super::time::{self, Part};
use super::{Outcome, join, list, nested, text, whole};
use crate::expr::AggregateFunction as Total;
use crate::expr::arithmetic::{self, finite, number};
use crate::model::known_by_name;
use crate::time::Calendar;
use crate::value::{Type, Value};

pub struct BuiltIn {
    /// All its names, with spaces between them.
    pub name: &'static str,
    /// The types that each argument may have. An empty list allows any.
    pub parameters: Parameters,
    /// The parameters after these may be left out.
    pub required: usize,
    /// The last parameter may be given any number of times.
    pub repeats: bool,
    pub result: Option<Type>,
    pub body: Body,
    /// A host's function of the same name does not take its place. No later function may be, or it would break hosts.
    pub is_reserved: bool,
    /// For the argument in that place, where it is a literal or a list of them.
    pub check: Option<(usize, Check)>,
}

known_by_name!(BuiltIn);

type Parameters = &'static [&'static [Type]];
type Scalar = fn(&[Value], &Calendar) -> Outcome;
type Check = fn(&str) -> Result<(), String>;

#[derive(Clone, Copy)]
pub enum Body {
    /// It gives `NULL` for a `NULL` argument.
    Strict(Scalar),
    Lenient(Scalar),
    Form(Form),
    Aggregate(Aggregation),
    Window(Windowing),
}

/// Those that read more than their arguments' values. The planner makes an expression of each.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Coalesce,
    If,
    NullIf,
    Begin,
    End,
    Now,
    Fired,
    WindowStart,
    WindowEnd,
    Previous,
    Next,
    Classifier,
    MatchNumber,
    Rollup,
    RegexpExtract,
    RegexpMatches,
    RegexpReplace,
    ListFilter,
    ListTransform,
}

/// How an aggregate is made of an accumulator's function.
#[derive(Clone, Copy, PartialEq)]
pub enum Aggregation {
    Plain(Total),
    /// Its second argument is a fraction.
    Quantile {
        is_exact: bool,
    },
    /// Of both arguments.
    OfPairs(Total),
    /// The first argument of the pair that it picks.
    By(Total),
    OfTruths(Total),
    OverTime,
    CountIf,
    Text,
    Array,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Windowing {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumulativeShare,
    Tile,
    Lag,
    Lead,
    FirstValue,
    LastValue,
}

impl BuiltIn {
    pub fn named(name: &str) -> Option<&'static Self> {
        BUILT_IN.iter().find(|entry| entry.names().any(|own| own.eq_ignore_ascii_case(name)))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.name.split(' ')
    }

    const fn needs(self, required: usize) -> Self {
        Self { required, ..self }
    }

    const fn repeating(self) -> Self {
        Self { repeats: true, ..self }
    }

    const fn reserved(self) -> Self {
        Self { is_reserved: true, ..self }
    }

    const fn checking(self, place: usize, check: Check) -> Self {
        Self { check: Some((place, check)), ..self }
    }
}

/// The result's type is known if just one is given.
const fn entry(name: &'static str, parameters: Parameters, result: &[Type], body: Body) -> BuiltIn {
    let result = if let [only] = result { Some(*only) } else { None };
    BuiltIn {
        name,
        parameters,
        required: parameters.len(),
        repeats: false,
        result,
        body,
        is_reserved: false,
        check: None,
    }
}

const fn scalar(name: &'static str, parameters: Parameters, result: &[Type], body: Scalar) -> BuiltIn {
    entry(name, parameters, result, Body::Strict(body))
}

const fn form(name: &'static str, parameters: Parameters, result: &[Type], form: Form) -> BuiltIn {
    entry(name, parameters, result, Body::Form(form))
}

const fn aggregate(name: &'static str, parameters: Parameters, result: &[Type], how: Aggregation) -> BuiltIn {
    entry(name, parameters, result, Body::Aggregate(how))
}

const fn window(name: &'static str, parameters: Parameters, result: &[Type], how: Windowing) -> BuiltIn {
    entry(name, parameters, result, Body::Window(how))
}

const ANY: &[Type] = &[];
const BOOL: &[Type] = &[Type::Bool];
const NUMBER: &[Type] = &[Type::Float];
const TEXT: &[Type] = &[Type::Text];
const TIME: &[Type] = &[Type::Timestamp];
const LIST: &[Type] = &[Type::List];
const TEXT_OR_LIST: &[Type] = &[Type::Text, Type::List];
const TEXT_OR_TIME: &[Type] = &[Type::Text, Type::Timestamp];

pub static BUILT_IN: &[BuiltIn] = &[
    // Choice
    form("COALESCE", &[ANY], ANY, Form::Coalesce).repeating().reserved(),
    form("IFNULL", &[ANY; 2], ANY, Form::Coalesce),
    form("IF", &[BOOL, ANY, ANY], ANY, Form::If),
    form("NULLIF", &[ANY; 2], ANY, Form::NullIf),
    scalar("LEAST", &[ANY], ANY, |a, _| numbers::extreme(a, Ordering::Less)).repeating().reserved(),
    scalar("GREATEST", &[ANY], ANY, |a, _| numbers::extreme(a, Ordering::Greater)).repeating().reserved(),
    // Numbers
    scalar("ABS", &[NUMBER], NUMBER, |a, _| numbers::with_sign(&a[0], i64::checked_abs, f64::abs)),
    scalar("SIGN", &[NUMBER], NUMBER, |a, _| numbers::sign(&a[0])),
    scalar("ROUND", &[NUMBER; 2], NUMBER, |a, _| numbers::round(&a[0], a.get(1).map_or(Ok(0), whole)?)).needs(1),
    scalar("FLOOR", &[NUMBER], NUMBER, |a, _| numbers::to_whole(&a[0], f64::floor)),
    scalar("CEIL CEILING", &[NUMBER], NUMBER, |a, _| numbers::to_whole(&a[0], f64::ceil)),
    scalar("MOD", &[NUMBER; 2], NUMBER, |a, _| arithmetic::apply(&a[0], Operator::Remainder, &a[1])),
    scalar("SQRT", &[NUMBER], NUMBER, |a, _| on_float(a, f64::sqrt)),
    scalar("POWER POW", &[NUMBER; 2], NUMBER, |a, _| finite(number(&a[0])?.powf(number(&a[1])?))),
    scalar("EXP", &[NUMBER], NUMBER, |a, _| on_float(a, f64::exp)),
    scalar("LN", &[NUMBER], NUMBER, |a, _| on_float(a, f64::ln)),
    scalar("LOG10", &[NUMBER], NUMBER, |a, _| on_float(a, f64::log10)),
    scalar("LOG2", &[NUMBER], NUMBER, |a, _| on_float(a, f64::log2)),
    scalar("SIN", &[NUMBER], NUMBER, |a, _| on_float(a, f64::sin)),
    scalar("COS", &[NUMBER], NUMBER, |a, _| on_float(a, f64::cos)),
    scalar("TAN", &[NUMBER], NUMBER, |a, _| on_float(a, f64::tan)),
    scalar("ATAN2", &[NUMBER; 2], NUMBER, |a, _| finite(number(&a[0])?.atan2(number(&a[1])?))),
    scalar("RADIANS", &[NUMBER], NUMBER, |a, _| on_float(a, f64::to_radians)),
    scalar("DEGREES", &[NUMBER], NUMBER, |a, _| on_float(a, f64::to_degrees)),
    scalar("PI", &[], NUMBER, |_, _| finite(std::f64::consts::PI)),
    scalar("DISTANCE", &[NUMBER; 4], NUMBER, |a, _| numbers::distance(a)),
    // Text
    scalar("LOWER", &[TEXT], TEXT, |a, _| Ok(text(&a[0])?.to_lowercase().into())),
    scalar("UPPER", &[TEXT], TEXT, |a, _| Ok(text(&a[0])?.to_uppercase().into())),
    scalar("TRIM", &[TEXT; 2], TEXT, |a, _| text::trim(a, (true, true))).needs(1),
    scalar("LTRIM", &[TEXT; 2], TEXT, |a, _| text::trim(a, (true, false))).needs(1),
    scalar("RTRIM", &[TEXT; 2], TEXT, |a, _| text::trim(a, (false, true))).needs(1),
    scalar("LENGTH LEN", &[TEXT_OR_LIST], NUMBER, |a, _| text::length(&a[0])),
    scalar("SUBSTR", &[TEXT, NUMBER, NUMBER], TEXT, |a, _| text::substring(a)).needs(2),
    scalar("SUBSTRING", &[TEXT, NUMBER, NUMBER], TEXT, |a, _| text::substring_from_either_end(a)).needs(2),
    scalar("LEFT", &[TEXT, NUMBER], TEXT, |a, _| text::left(text(&a[0])?, whole(&a[1])?)),
    scalar("RIGHT", &[TEXT, NUMBER], TEXT, |a, _| text::right(text(&a[0])?, whole(&a[1])?)),
    scalar("LPAD", &[TEXT, NUMBER, TEXT], TEXT, |a, _| text::pad(a, true)).needs(2),
    scalar("RPAD", &[TEXT, NUMBER, TEXT], TEXT, |a, _| text::pad(a, false)).needs(2),
    entry("CONCAT", &[ANY], TEXT_OR_LIST, Body::Lenient(|a, _| text::concat(a))).repeating(),
    entry("CONCAT_WS", &[TEXT, ANY], TEXT, Body::Lenient(|a, _| text::concat_with_separator(a))).repeating(),
    scalar("JOIN_TEXT", &[LIST, TEXT], TEXT, |a, _| join(list(&a[0])?, text(&a[1])?)),
    scalar("REPLACE", &[TEXT; 3], TEXT, |a, _| text::replace(text(&a[0])?, text(&a[1])?, text(&a[2])?)),
    scalar("SPLIT_PART", &[TEXT, TEXT, NUMBER], TEXT, |a, _| {
        text::split_part(text(&a[0])?, text(&a[1])?, whole(&a[2])?)
    }),
    scalar("STRING_SPLIT SPLIT", &[TEXT; 2], LIST, |a, _| text::split(text(&a[0])?, text(&a[1])?)),
    scalar("STARTS_WITH", &[TEXT; 2], BOOL, |a, _| Ok(text(&a[0])?.starts_with(text(&a[1])?).into())),
    scalar("ENDS_WITH", &[TEXT; 2], BOOL, |a, _| Ok(text(&a[0])?.ends_with(text(&a[1])?).into())),
    scalar("CONTAINS", &[TEXT_OR_LIST, ANY], BOOL, |a, _| match &a[0] {
        Value::List(elements) => nested::contains(elements, &a[1]),
        other => Ok(text(other)?.contains(text(&a[1])?).into()),
    }),
    scalar("STRPOS", &[TEXT; 2], NUMBER, |a, _| text::position(text(&a[0])?, text(&a[1])?)),
    form("REGEXP_EXTRACT", &[TEXT, TEXT, NUMBER], TEXT, Form::RegexpExtract).needs(2),
    form("REGEXP_MATCHES REGEXP_LIKE", &[TEXT; 3], BOOL, Form::RegexpMatches).needs(2),
    form("REGEXP_REPLACE", &[TEXT; 4], TEXT, Form::RegexpReplace).needs(3),
    scalar("PRINTF", &[TEXT, ANY], TEXT, |a, _| text::printf(a)).needs(1).repeating(),
    scalar("IP_IN", &[TEXT, TEXT_OR_LIST], BOOL, |a, _| text::is_in_network(text(&a[0])?, &a[1])).checking(1, |cidr| {
        text::network(cidr).map(drop).ok_or_else(|| "expected a network such as '10.0.0.0/8'".to_owned())
    }),
    // Time
    form("T TE", &[ANY], TIME, Form::End).reserved(),
    form("TB", &[ANY], TIME, Form::Begin).reserved(),
    form("NOW", &[], TIME, Form::Now),
    form("FIRED", &[ANY], BOOL, Form::Fired),
    form("WINDOW_START", &[], TIME, Form::WindowStart).reserved(),
    form("WINDOW_END", &[], TIME, Form::WindowEnd).reserved(),
    scalar("PARSE_TIME", &[&[Type::Text, Type::Float], TEXT], TIME, time::read_time),
    scalar("STRFTIME", &[TEXT_OR_TIME; 2], TEXT, time::format)
        .checking(1, |format| time::formatted(0, format, &Calendar::default()).map(drop)),
    scalar("TO_TIMESTAMP", &[NUMBER], TIME, |a, _| time::from_epoch(&a[0], 1_000_000)),
    scalar("EPOCH_MS", &[&[Type::Timestamp, Type::Float]], ANY, |a, _| time::epoch_millis(&a[0])),
    scalar("DATE_TRUNC", &[TEXT, TIME], TIME, time::truncate).checking(0, |unit| Part::named(unit, true).map(drop)),
    scalar("DATE_PART", &[TEXT, TIME], NUMBER, time::part).checking(0, |part| Part::named(part, false).map(drop)),
    scalar("YEAR", &[TIME], NUMBER, |a, calendar| Part::Year.of(&a[0], calendar)),
    scalar("MONTH", &[TIME], NUMBER, |a, calendar| Part::Month.of(&a[0], calendar)),
    scalar("DAY", &[TIME], NUMBER, |a, calendar| Part::Day.of(&a[0], calendar)),
    scalar("HOUR", &[TIME], NUMBER, |a, calendar| Part::Hour.of(&a[0], calendar)),
    scalar("MINUTE", &[TIME], NUMBER, |a, calendar| Part::Minute.of(&a[0], calendar)),
    scalar("SECOND", &[TIME], NUMBER, |a, calendar| Part::Second.of(&a[0], calendar)),
    scalar("WEEKDAY", &[TIME], NUMBER, |a, calendar| Part::IsoDayOfWeek.of(&a[0], calendar)),
    // Lists and records
    scalar("LIST_CONTAINS ARRAY_CONTAINS", &[LIST, ANY], BOOL, |a, _| nested::contains(list(&a[0])?, &a[1])),
    scalar("LIST_SUM", &[LIST], NUMBER, |a, _| nested::aggregate(&a[0], Total::Sum)),
    scalar("LIST_MIN", &[LIST], ANY, |a, _| nested::aggregate(&a[0], Total::Min)),
    scalar("LIST_MAX", &[LIST], ANY, |a, _| nested::aggregate(&a[0], Total::Max)),
    form("LIST_FILTER", &[LIST, ANY], LIST, Form::ListFilter),
    form("LIST_TRANSFORM", &[LIST, ANY], LIST, Form::ListTransform),
    scalar("TO_JSON", &[ANY], TEXT, |a, _| nested::to_json(&a[0])),
    scalar("PARSE_JSON", &[ANY], ANY, |a, _| nested::from_json(&a[0])),
    form("ROLLUP", &[ANY; 2], ANY, Form::Rollup).reserved(),
    // Aggregates
    aggregate("COUNT", &[ANY], NUMBER, Aggregation::Plain(Total::Count)).needs(0).reserved(),
    aggregate("COUNT_IF", &[BOOL], NUMBER, Aggregation::CountIf),
    aggregate("SUM", &[NUMBER], NUMBER, Aggregation::Plain(Total::Sum)).reserved(),
    aggregate("AVG", &[NUMBER], NUMBER, Aggregation::Plain(Total::Avg)).reserved(),
    aggregate("TIME_WEIGHTED_AVG", &[NUMBER], NUMBER, Aggregation::OverTime),
    aggregate("MIN", &[ANY], ANY, Aggregation::Plain(Total::Min)).reserved(),
    aggregate("MAX", &[ANY], ANY, Aggregation::Plain(Total::Max)).reserved(),
    aggregate("MIN_BY ARG_MIN", &[ANY; 2], ANY, Aggregation::By(Total::MinBy)),
    aggregate("MAX_BY ARG_MAX", &[ANY; 2], ANY, Aggregation::By(Total::MaxBy)),
    aggregate("BOOL_AND", &[BOOL], BOOL, Aggregation::OfTruths(Total::Min)),
    aggregate("BOOL_OR", &[BOOL], BOOL, Aggregation::OfTruths(Total::Max)),
    aggregate("STDDEV", &[NUMBER], NUMBER, Aggregation::Plain(Total::Stddev)).reserved(),
    aggregate("STDDEV_SAMP", &[NUMBER], NUMBER, Aggregation::Plain(Total::Stddev)),
    aggregate("VARIANCE VAR_SAMP", &[NUMBER], NUMBER, Aggregation::Plain(Total::Variance)),
    aggregate("CORR", &[NUMBER; 2], NUMBER, Aggregation::OfPairs(Total::Correlation)),
    aggregate("REGR_SLOPE", &[NUMBER; 2], NUMBER, Aggregation::OfPairs(Total::Slope)),
    aggregate("MEDIAN", &[NUMBER], NUMBER, Aggregation::Plain(Total::Percentile(0.5))).reserved(),
    aggregate("PERCENTILE", &[NUMBER; 2], NUMBER, Aggregation::Quantile { is_exact: true }).reserved(),
    aggregate("APPROX_QUANTILE", &[NUMBER; 2], NUMBER, Aggregation::Quantile { is_exact: false }),
    aggregate("APPROX_COUNT_DISTINCT", &[ANY], NUMBER, Aggregation::Plain(Total::RoughCountDistinct)),
    aggregate("FIRST", &[ANY], ANY, Aggregation::Plain(Total::First)).reserved(),
    aggregate("LAST", &[ANY], ANY, Aggregation::Plain(Total::Last)).reserved(),
    aggregate("ANY_VALUE", &[ANY], ANY, Aggregation::Plain(Total::First)),
    aggregate("ARBITRARY", &[ANY], ANY, Aggregation::Plain(Total::FirstValue)),
    aggregate("COLLECT", &[ANY], LIST, Aggregation::Plain(Total::Collect)).reserved(),
    aggregate("ARRAY_AGG", &[ANY], LIST, Aggregation::Array),
    aggregate("STRING_AGG LISTAGG", &[ANY, TEXT], TEXT, Aggregation::Text).needs(1),
    // Across rows
    form("PREV", &[ANY; 2], ANY, Form::Previous).needs(1).reserved(),
    form("NEXT", &[ANY; 2], ANY, Form::Next).needs(1),
    form("CLASSIFIER", &[ANY], TEXT, Form::Classifier).needs(0),
    form("MATCH_NUMBER", &[], NUMBER, Form::MatchNumber),
    window("ROW_NUMBER", &[], NUMBER, Windowing::RowNumber),
    window("RANK", &[], NUMBER, Windowing::Rank),
    window("DENSE_RANK", &[], NUMBER, Windowing::DenseRank),
    window("PERCENT_RANK", &[], NUMBER, Windowing::PercentRank),
    window("CUME_DIST", &[], NUMBER, Windowing::CumulativeShare),
    window("NTILE", &[NUMBER], NUMBER, Windowing::Tile),
    window("LAG", &[ANY; 3], ANY, Windowing::Lag).needs(1),
    window("LEAD", &[ANY; 3], ANY, Windowing::Lead).needs(1),
    window("FIRST_VALUE", &[ANY], ANY, Windowing::FirstValue),
    window("LAST_VALUE", &[ANY], ANY, Windowing::LastValue),
];

#[test]
fn the_manual_lists_these_functions_and_no_others() {
    use std::collections::BTreeSet;
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/functions.md")).unwrap();
    let first_cells = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    let call = regex::Regex::new(r"\b([A-Z][A-Z_0-9]*)\(").unwrap();
    let listed: BTreeSet<_> =
        first_cells.flat_map(|cell| call.captures_iter(cell).map(|own| own.extract::<1>().1[0])).collect();
    let known: Vec<_> = BUILT_IN.iter().flat_map(BuiltIn::names).collect();
    assert_eq!(listed, known.iter().copied().collect());
    assert_eq!(listed.len(), known.len(), "a name stands twice");
}
