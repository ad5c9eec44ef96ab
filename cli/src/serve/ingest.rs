//! A message of JSON becomes events, whether it came by HTTP or by MQTT.

use std::cell::LazyCell;

use lisep::{Error, Handle, Value};
use serde::Serialize;

use crate::input::{JsonReader, Record};

const MOST_ERRORS_LISTED: usize = 100;

#[derive(Default, Serialize)]
pub struct Receipt {
    pub accepted: u64,
    pub rejected: u64,
    pub errors: Vec<Rejection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Rejection {
    /// Among the message's events, from 0.
    index: u64,
    line: u64,
    pub reason: String,
    /// The engine has not seen it, so it has given no notice of it.
    #[serde(skip)]
    pub is_unreadable: bool,
}

/// Calls `send` with each event and its type: the one given, else its `_type`, else the only one that the rules need.
pub fn each_event(
    engine: &Handle,
    message: Vec<u8>,
    given_type: Option<&str>,
    mut send: impl FnMut(&str, &mut Record) -> Result<(), Error>,
) -> Result<Receipt, Error> {
    let only_type = LazyCell::new(|| engine.only_input_type());
    let failed = |error: std::io::Error| Error::Failed(error.to_string());
    let (mut reader, mut record, mut receipt) =
        (JsonReader::of_message(message).map_err(failed)?, Record::default(), Receipt::default());
    while reader.read(&mut record).map_err(failed)? {
        let written = record.get("_type").filter(|_| given_type.is_none()).cloned();
        let event_type = given_type.or(written.as_ref().and_then(Value::as_str)).or_else(|| only_type.as_deref());
        let (reason, is_unreadable) = match (record.flaw.take(), event_type) {
            (Some((reason, _)), _) => (reason, true),
            (None, None) => ("it has no `_type`, and none was given for it".to_owned(), true),
            (None, Some(event_type)) => match send(event_type, &mut record) {
                Ok(()) => {
                    receipt.accepted += 1;
                    continue;
                }
                Err(Error::Rejected(reason)) => (reason, false),
                Err(Error::Invalid(reason)) => (reason, true),
                Err(error) => return Err(error),
            },
        };
        if receipt.errors.len() < MOST_ERRORS_LISTED {
            receipt.errors.push(Rejection {
                index: receipt.accepted + receipt.rejected,
                line: record.line,
                reason,
                is_unreadable,
            });
        }
        receipt.rejected += 1;
    }
    Ok(Receipt { warning: reader.doubt(), ..receipt })
}
