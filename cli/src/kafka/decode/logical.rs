//! What a schema says that a number or some bytes stand for.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lisep::{TimeReader, Timestamp, Value};

const DAY: i64 = 86_400_000_000;
/// 0001-01-01 and 9999-12-30, the calendar's first and last whole days.
const EARLIEST: i64 = -719_162 * DAY;
const LATEST: i64 = 2_932_895 * DAY;
/// PostgreSQL's date `infinity`, which Debezium cuts to 32 bits.
const INFINITE_DAYS: i64 = -2_147_472_692;
/// Beyond any database's decimals that a float could hold.
const LONGEST_DECIMAL: usize = 128;

#[derive(Clone, Copy)]
pub enum Logical {
    Decimal {
        scale: i64,
    },
    /// A record of `scale` and `value`.
    VariableDecimal,
    /// Since 1970.
    Days,
    Millis,
    Micros,
    Nanos,
    DateText,
    TimeText,
}

/// Turns the fields of one message into what they stand for.
pub struct Conversion<'a> {
    /// It knows the zone.
    pub times: &'a mut TimeReader,
    /// The fields that are declared as something else than a time, and so stay as they came.
    pub untimed: &'a [String],
    /// The fields that have become times.
    pub timed: Vec<String>,
}

impl Logical {
    /// By its name in Kafka Connect or Debezium.
    pub fn named(name: &str, parameters: Option<&Value>) -> Option<Self> {
        let short = ["org.apache.kafka.connect.data.", "io.debezium.time.", "io.debezium.data."];
        Some(match short.iter().find_map(|package| name.strip_prefix(package))? {
            "Decimal" => Self::Decimal { scale: parameters?.as_record()?.get("scale")?.to_string().parse().ok()? },
            "VariableScaleDecimal" => Self::VariableDecimal,
            "Date" => Self::Days,
            "Timestamp" => Self::Millis,
            "MicroTimestamp" => Self::Micros,
            "NanoTimestamp" => Self::Nanos,
            "IsoDate" => Self::DateText,
            "ZonedTimestamp" | "IsoTimestamp" => Self::TimeText,
            _ => return None,
        })
    }

    pub fn of_avro(name: &str, scale: Option<i64>) -> Option<Self> {
        Some(match name.trim_start_matches("local-") {
            "decimal" => Self::Decimal { scale: scale.unwrap_or(0) },
            "date" => Self::Days,
            "timestamp-millis" => Self::Millis,
            "timestamp-micros" => Self::Micros,
            "timestamp-nanos" => Self::Nanos,
            _ => return None,
        })
    }
}

/// Of a number in two's complement, with its most significant byte first.
fn digits(bytes: &[u8]) -> String {
    let is_negative = bytes.first().is_some_and(|first| *first >= 0x80);
    // A negative number's size is its complement plus one. The digits stand with the least significant first.
    let mut digits = vec![0];
    let steps = bytes.iter().map(|byte| (256, u32::from(if is_negative { !byte } else { *byte })));
    for (factor, mut carry) in steps.chain([(1, u32::from(is_negative))]) {
        for digit in &mut digits {
            carry += *digit * factor;
            (*digit, carry) = (carry % 10, carry / 10);
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    }
    is_negative
        .then_some('-')
        .into_iter()
        .chain(digits.iter().rev().filter_map(|own| char::from_digit(*own, 10)))
        .collect()
}

/// It becomes what the same number in JSON would.
fn decimal(base64: &str, scale: i64) -> Option<Value> {
    let digits = digits(&STANDARD.decode(base64).ok().filter(|bytes| bytes.len() <= LONGEST_DECIMAL)?);
    let number = if scale == 0 { digits } else { format!("{digits}e{}", scale.checked_neg()?) };
    lisep_io::parse_json(number.as_bytes()).ok()
}

/// `infinity` and 9999-12-31 mean that there is no end, and must still compare as later than all else.
fn within_calendar(micros: i64) -> Timestamp {
    Timestamp::from_micros(micros.clamp(EARLIEST, LATEST)).expect("both ends are in the calendar")
}

impl Conversion<'_> {
    pub fn apply(&mut self, logical: Logical, field: &str, value: Value) -> Result<Value, String> {
        let not_a_decimal = || format!("`{field}` is not the decimal that its schema says");
        let time = match (logical, &value) {
            (Logical::Decimal { scale }, Value::Text(text)) => return decimal(text, scale).ok_or_else(not_a_decimal),
            (Logical::VariableDecimal, Value::Record(parts)) => {
                let parts = parts.get("value").and_then(Value::as_str).zip(parts.get("scale").and_then(Value::as_i64));
                return parts.and_then(|(text, scale)| decimal(text, scale)).ok_or_else(not_a_decimal);
            }
            _ if self.untimed.iter().any(|own| epl::same_name(own, field)) => return Ok(value),
            (Logical::Days, Value::Int(INFINITE_DAYS)) => Some(within_calendar(i64::MAX)),
            (Logical::Days, Value::Int(days)) => {
                let utc = within_calendar(days.saturating_mul(DAY));
                Some(
                    self.midnight(&utc.to_string())
                        .filter(|_| (EARLIEST + 1..LATEST).contains(&utc.as_micros()))
                        .unwrap_or(utc),
                )
            }
            (Logical::Millis, Value::Int(count)) => Some(within_calendar(count.saturating_mul(1000))),
            (Logical::Micros, Value::Int(count)) => Some(within_calendar(*count)),
            (Logical::Nanos, Value::Int(count)) => Some(within_calendar(count.div_euclid(1000))),
            (Logical::DateText | Logical::TimeText, Value::Text(text)) => match logical {
                _ if ["9999-12-3", "+", "infinity"].iter().any(|start| text.starts_with(start)) => {
                    Some(within_calendar(i64::MAX))
                }
                _ if ["0000", "-"].iter().any(|start| text.starts_with(start)) => Some(within_calendar(i64::MIN)),
                Logical::DateText => self.midnight(text),
                _ => self.times.read(&value).ok(),
            },
            _ => None,
        };
        self.timed.extend(time.map(|_| field.to_owned()));
        Ok(time.map_or(value, Value::from))
    }

    /// In the engine's zone, so that it is the same day to its functions.
    fn midnight(&mut self, date: &str) -> Option<Timestamp> {
        self.times.read(&date.split(['T', 'Z']).next()?.into()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_agree_with_the_standard_librarys() {
        let mut random = fastrand::Rng::with_seed(1);
        let numbers = (0..1000).map(|_| random.i128(..) >> random.u32(..128)).collect::<Vec<_>>();
        for number in numbers.into_iter().chain([0, -1, -256, i128::MIN, i128::MAX]) {
            assert_eq!(digits(&number.to_be_bytes()), number.to_string());
        }
    }

    #[test]
    fn a_decimal_is_whole_only_with_a_scale_of_0() {
        let of =
            |unscaled: i128, scale| format!("{:?}", decimal(&STANDARD.encode(unscaled.to_be_bytes()), scale).unwrap());
        let expected = [Value::Float(-123.45), Value::Int(7), Value::Float(700.0), "18446744073709551616".into()];
        assert_eq!([of(-12345, 2), of(7, 0), of(7, -2), of(1 << 64, 0)], expected.map(|own| format!("{own:?}")));
    }
}
