//! A message becomes events, whether it came by HTTP or by MQTT.

use std::cell::LazyCell;

use epl::same_name;
use lisep::{Error, TypeInfo, Value};
use lisep_io::{Event, MessageFormat};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Server;

use crate::rules::only_input_type;

const MOST_ERRORS_LISTED: u64 = 100;

#[derive(Default, Serialize, JsonSchema)]
pub struct Receipt {
    pub accepted: u64,
    /// A record counts in both if an adapter made rows of it, and only some of them were rejected.
    pub rejected: u64,
    /// Of those accepted, the ones that were older than the clock.
    pub late: u64,
    /// The ones that still wait for lateness, and have given no row yet. Present with return, or if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<u64>,
    /// The ones that were not processed because of their _id. Present with return, or if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicates: Option<u64>,
    /// With return, what that statement gave in the steps of these events.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<serde_json::Map<String, serde_json::Value>>>")]
    pub rows: Option<Vec<Box<RawValue>>>,
    /// It ends in something unreadable, as one that is cut off does.
    #[serde(skip)]
    pub is_broken_off: bool,
    /// The first 100.
    errors: Vec<Rejection>,
    /// Present if something was guessed, such as an encoding or a column's type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Rejection {
    /// Among the message's events, from 0.
    index: u64,
    line: u64,
    reason: String,
}

/// How sending an event went, and whether it or any of its rows entered.
pub type Sent = (Result<(), Error>, bool);

impl Receipt {
    pub fn warn(&mut self, warning: impl IntoIterator<Item = String>) {
        self.warning = self.warning.take().into_iter().chain(warning).reduce(|all, next| all + "\n" + &next);
    }

    /// Of a record that has counted as accepted.
    pub fn take_back(&mut self, index: u64, line: u64, reason: String) {
        self.accepted -= 1;
        self.reject(Rejection { index, line, reason });
        self.errors.sort_by_key(|own| own.index);
    }

    fn reject(&mut self, rejection: Rejection) {
        self.rejected += 1;
        self.errors.extend(Some(rejection).filter(|_| self.rejected <= MOST_ERRORS_LISTED));
    }
}

/// Whether a text with no rows is meant to empty a table. An error message is one line too, as is a file without its line breaks.
pub fn is_empty_table(bytes: &[u8], table: &TypeInfo) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let mut cells = text.split([',', ';', '\t', '|']).map(|cell| cell.trim().trim_matches(['"', '\u{feff}']));
    text.split_whitespace().collect::<String>() == "[]"
        || cells.all(|cell| table.fields().any(|(name, _)| same_name(name, cell)))
}

pub const TO_EMPTY: &str = "to empty the table, give [] or a header of its fields alone";

/// Calls `send` with each event, its index and its type: the one given, else its `_type`, else the only one that the rules need.
/// What cannot be read gets a notice that begins with `what`.
pub fn each_event(
    server: &Server,
    (format, bytes): (&MessageFormat, Vec<u8>),
    given_type: Option<&str>,
    what: &str,
    mut send: impl FnMut(&str, &mut Event, u64) -> Sent,
) -> Result<Receipt, Error> {
    let engine = &server.engine;
    let (only_type, mut receipt) = (LazyCell::new(|| only_input_type(engine)), Receipt::default());
    let unusable = |index, error: std::io::Error| {
        let reason = error.to_string();
        server.notices.reject(what, &reason, None);
        Rejection { index, line: 1, reason }
    };
    let read = format.read(bytes, engine, given_type);
    let Ok(mut message) = read.map_err(|error| receipt.reject(unusable(0, error))) else { return Ok(receipt) };
    for index in 0.. {
        let next = message.next_event().inspect_err(|_| receipt.is_broken_off = true);
        let Ok(Some(record)) = next.map_err(|error| receipt.reject(unusable(index, error))) else { break };
        let written = record.get("_type").filter(|_| given_type.is_none()).cloned();
        let event_type = given_type.or(written.as_ref().and_then(Value::as_str)).or_else(|| only_type.as_deref());
        let (outcome, has_entered) = match (record.flaw(), event_type) {
            (Some(reason), _) => (Err(Error::Invalid(reason.to_owned())), false),
            (None, None) => (Err(Error::Invalid("it has no `_type`, and none was given for it".to_owned())), false),
            (None, Some(event_type)) => send(event_type, record, index),
        };
        receipt.accepted += u64::from(outcome.is_ok() || has_entered);
        if let Some(event_type) = event_type.filter(|_| index == 0 && outcome.is_ok()) {
            server.ignored_times.look_at(event_type, record, engine, &server.notices);
        }
        let line = record.line();
        receipt.is_broken_off = matches!(outcome, Err(Error::Invalid(_)));
        match outcome {
            Err(Error::Rejected(reason)) => receipt.reject(Rejection { index, line, reason }),
            Err(Error::Invalid(reason)) => {
                let text = record.flawed_text().map(str::to_owned).or_else(|| serde_json::to_string(record).ok());
                server.notices.reject(what, &reason, text);
                receipt.reject(Rejection { index, line, reason });
            }
            other => other?,
        }
    }
    let warnings = message.warnings();
    Ok(Receipt { warning: (!warnings.is_empty()).then(|| warnings.join("\n")), ..receipt })
}
