//! A message of JSON becomes events, whether it came by HTTP or by MQTT.

use std::cell::LazyCell;

use lisep::{Error, Handle, Value};
use lisep_io::{Event, Message};
use schemars::JsonSchema;
use serde::Serialize;

use crate::rules::only_input_type;

const MOST_ERRORS_LISTED: usize = 100;

#[derive(Default, Serialize, JsonSchema)]
pub struct Receipt {
    pub accepted: u64,
    pub rejected: u64,
    /// The first 100.
    pub errors: Vec<Rejection>,
    /// Present if some of the body was not UTF-8, and its encoding was guessed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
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
    mut send: impl FnMut(&str, &mut Event) -> Result<(), Error>,
) -> Result<Receipt, Error> {
    let only_type = LazyCell::new(|| only_input_type(engine));
    let failed = |error: std::io::Error| Error::Failed(error.to_string());
    let (mut message, mut receipt) = (Message::new(message).map_err(failed)?, Receipt::default());
    while let Some(record) = message.next_event().map_err(failed)? {
        let written = record.get("_type").filter(|_| given_type.is_none()).cloned();
        let event_type = given_type.or(written.as_ref().and_then(Value::as_str)).or_else(|| only_type.as_deref());
        let (reason, is_unreadable) = match (record.flaw(), event_type) {
            (Some(reason), _) => (reason.to_owned(), true),
            (None, None) => ("it has no `_type`, and none was given for it".to_owned(), true),
            (None, Some(event_type)) => match send(event_type, record) {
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
            let index = receipt.accepted + receipt.rejected;
            receipt.errors.push(Rejection { index, line: record.line(), reason, is_unreadable });
        }
        receipt.rejected += 1;
    }
    Ok(Receipt { warning: message.warning(), ..receipt })
}
