//! Functions of other dialects, with the nearest thing here.

const ADVICE: &[(&str, &str)] = &[
    ("NVL ISNULL", "COALESCE(x, otherwise)"),
    ("IIF DECODE", "IF(condition, x, y) or CASE"),
    ("LOG", "LN, LOG10 or LOG2"),
    ("TRUNC TRUNCATE", "CAST(x AS INT), or DATE_TRUNC('day', ts)"),
    ("RANDOM RAND UUID", "something of the event, such as `id % 10 = 0`, since results never depend on chance"),
    ("HAVERSINE GEO_DISTANCE ST_DISTANCE", "DISTANCE(lat, lon, lat2, lon2), in metres"),
    ("UCASE", "UPPER"),
    ("LCASE", "LOWER"),
    ("CHAR_LENGTH CHARACTER_LENGTH CARDINALITY ARRAY_LENGTH SIZE", "LENGTH"),
    ("POSITION INSTR LOCATE CHARINDEX", "STRPOS(text, part)"),
    ("SPLIT_INDEX", "SPLIT_PART(text, separator, place), which counts from 1"),
    ("STRING_TO_ARRAY", "STRING_SPLIT"),
    ("ARRAY_JOIN ARRAY_TO_STRING", "JOIN_TEXT(list, separator)"),
    ("REGEXP REGEXP_CONTAINS", "REGEXP_MATCHES"),
    ("REGEXP_SUBSTR", "REGEXP_EXTRACT"),
    ("FORMAT", "PRINTF('%s is %.1f', name, x)"),
    ("TO_CHAR DATE_FORMAT FORMAT_TIMESTAMP TIMESTAMPTOSTRING", "STRFTIME(ts, '%Y-%m-%d %H:%M')"),
    ("STRPTIME TO_DATE PARSE_TIMESTAMP STRINGTOTIMESTAMP", "PARSE_TIME(text, '%d.%m.%Y')"),
    ("FROM_UNIXTIME TO_TIMESTAMP_LTZ", "TO_TIMESTAMP(seconds) or EPOCH_MS(milliseconds)"),
    ("UNIX_TIMESTAMP TO_UNIXTIME EPOCH", "EXTRACT(epoch FROM ts) or EPOCH_MS(ts)"),
    ("DATEDIFF DATE_DIFF TIMESTAMPDIFF AGE", "`(later - earlier) / 1 s`, with the unit that you want"),
    ("DATEADD DATE_ADD DATE_SUB TIMESTAMPADD", "`ts + INTERVAL 5 MINUTE`, or `ts + n * 1 min`"),
    ("DATE", "DATE_TRUNC('day', ts)"),
    ("DAYOFWEEK", "WEEKDAY(ts), where Monday is 1"),
    ("PROCTIME CURRENT_TIMESTAMP GETDATE", "NOW()"),
    (
        "TUMBLE HOP SESSION TIME_BUCKET DATE_BIN",
        "the window after the source, as in `FROM T TUMBLE 1 min`, and WINDOW_START() for its start",
    ),
    ("TUMBLE_START HOP_START SESSION_START", "WINDOW_START(), with the window after the source: `FROM T TUMBLE 1 min`"),
    ("TUMBLE_END HOP_END SESSION_END", "WINDOW_END(), with the window after the source: `FROM T TUMBLE 1 min`"),
    (
        "JSON_VALUE JSON_EXTRACT JSON_EXTRACT_STRING JSON_EXTRACT_SCALAR JSON_QUERY EXTRACTJSONFIELD GET_JSON_OBJECT",
        "PARSE_JSON(text).field",
    ),
    ("JSON_OBJECT JSON_BUILD_OBJECT STRUCT NAMED_STRUCT ROW MAP", "a record, as in {'key': x}"),
    ("ARRAY LIST_VALUE", "a list, as in [1, 2]"),
    ("ELEMENT_AT", "xs[1]"),
    ("UNNEST EXPLODE FLATTEN JSONB_ARRAY_ELEMENTS", "it after FROM: `FROM T t, UNNEST(t.items) AS item`"),
    ("TRANSFORM", "LIST_TRANSFORM(xs, lambda x: …)"),
    ("FILTER", "LIST_FILTER(xs, lambda x: …)"),
    ("ANY", "`x IN list`"),
    ("COLLECT_LIST LIST WINDOW", "ARRAY_AGG(x)"),
    ("COLLECT_SET", "COLLECT(DISTINCT x)"),
    ("GROUP_CONCAT", "STRING_AGG(x, ',')"),
    ("COUNT_DISTINCT", "COUNT(DISTINCT x)"),
    ("APPROX_DISTINCT", "APPROX_COUNT_DISTINCT"),
    ("EVERY", "BOOL_AND"),
    ("LATEST_BY_OFFSET LASTEVER", "LAST(x)"),
    ("EARLIEST_BY_OFFSET FIRSTEVER", "FIRST(x)"),
    ("PRIOR", "LAG(x) OVER (), or PREV(x) with a LAST window"),
    ("PERCENTILE_CONT PERCENTILE_DISC QUANTILE QUANTILE_CONT", "PERCENTILE(x, 0.95)"),
    ("APPROX_PERCENTILE", "APPROX_QUANTILE(x, 0.95)"),
    (
        "STDDEV_POP VAR_POP",
        "STDDEV or VARIANCE, which are a sample's: the population's variance is `VARIANCE(x) * (COUNT(x) - 1) / COUNT(x)`",
    ),
    ("NTH_VALUE", "(ARRAY_AGG(x) OVER (…))[n]"),
    ("TOPK MODE", "GROUP BY with `QUALIFY ROW_NUMBER() OVER (ORDER BY COUNT(*) DESC) <= k`"),
    ("ON", "`QUALIFY ROW_NUMBER() OVER (PARTITION BY key) = 1` in the place of DISTINCT ON"),
    ("MATCH_ROWTIME MATCH_PROCTIME", "T(variable) for the time of its last row, or NOW()"),
    ("MATCH_SEQUENCE_NUMBER", "RUNNING COUNT(*)"),
    ("CUBE GROUPING", "a SELECT for each grouping, with UNION ALL between them"),
];

pub fn nearest_to(name: &str) -> Option<&'static str> {
    ADVICE
        .iter()
        .find(|(names, _)| names.split(' ').any(|own| own.eq_ignore_ascii_case(name)))
        .map(|(_, advice)| *advice)
}

/// For a word that is a value in another dialect, and a field here.
pub fn instead_of_word(name: &str) -> Option<&'static str> {
    Some(match name.to_uppercase().as_str() {
        "CURRENT_TIMESTAMP" | "LOCALTIMESTAMP" => "NOW()",
        "CURRENT_DATE" => "DATE_TRUNC('day', NOW())",
        "ROWTIME" => "T(alias)",
        "WINDOWSTART" | "WINDOW_START" => "WINDOW_START()",
        "WINDOWEND" | "WINDOW_END" => "WINDOW_END()",
        _ => return None,
    })
}
