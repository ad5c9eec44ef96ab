//! Telling trouble that passes from trouble that stays.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::stderr;

const BETWEEN_WARNINGS: Duration = Duration::from_secs(20);

/// Trouble that trying again cannot mend.
#[derive(Debug)]
pub struct Fatal(pub &'static str);

impl fmt::Display for Fatal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

fn cause_that_stays(error: &KafkaError) -> Option<&'static str> {
    Some(match error.rdkafka_error_code()? {
        Code::TopicAuthorizationFailed => "this user may not read or write one of the topics",
        Code::GroupAuthorizationFailed => "this user may not join the group",
        Code::TransactionalIdAuthorizationFailed => {
            "this user may not write with a transactional id that starts with the group's name"
        }
        Code::ClusterAuthorizationFailed => "this user lacks a right on the cluster",
        Code::InvalidTransactionTimeout => "transaction.timeout.ms is beyond the brokers' transaction.max.timeout.ms",
        Code::InvalidSessionTimeout => "session.timeout.ms is outside what the brokers allow",
        Code::InvalidGroupId | Code::InconsistentGroupProtocol => {
            "the group cannot be joined; is another program using its name?"
        }
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            "a topic's max.message.bytes is less than the worker's; give it as -X message.max.bytes"
        }
        Code::InvalidRecord | Code::InvalidTimestamp | Code::PolicyViolation => {
            "a topic refuses what is written; if it is compacted, every row needs a key"
        }
        Code::UnsupportedVersion
        | Code::UnsupportedFeature
        | Code::UnsupportedForMessageFormat
        | Code::UnsupportedCompressionType => "the brokers lack something that is needed",
        Code::NotImplemented => "a topic has messages in a compression that cannot be read",
        _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => "the consumer has failed",
        _ => return None,
    })
}

/// Marks the error as [`Fatal`] if Kafka's code in it says that it will stay.
pub fn judge(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref().and_then(cause_that_stays).filter(|_| !error.is::<Fatal>()) {
        Some(cause) => error.context(Fatal(cause)),
        None => error,
    }
}

/// On one line. rdkafka's errors say again what their sources say.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::from_iter(error.chain().map(ToString::to_string));
    parts.dedup_by(|next, last| last.contains(&**next));
    parts.join(": ")
}

#[derive(Default)]
struct Heard {
    latest: Option<String>,
    refusal: Option<String>,
    last_warning: Option<Instant>,
}

/// What all of a worker's clients report on the side. A failed login comes only so, and librdkafka tries it for ever.
#[derive(Clone, Default)]
pub struct Troubles(Arc<Mutex<Heard>>);

impl ClientContext for Troubles {
    fn error(&self, error: KafkaError, reason: &str) {
        // The codes alone also come with a connection that broke in the middle.
        let words: &[&str] = match error.rdkafka_error_code() {
            Some(Code::Authentication) => {
                &["SASL authentication error", "Unsupported SASL mechanism", "not valid in current SASL state"]
            }
            Some(Code::SSL) => &[
                "certificate verify failed",
                "Failed to verify broker",
                "alert bad certificate",
                "alert certificate",
                "alert unknown ca",
            ],
            Some(Code::AllBrokersDown | Code::PartitionEOF) => return,
            _ => &[],
        };
        let mut heard = self.0.lock();
        heard.latest = Some(reason.to_owned());
        if words.iter().any(|own| reason.contains(own)) {
            heard.refusal = Some(reason.to_owned());
        }
    }
}

impl ConsumerContext for Troubles {}

impl Troubles {
    pub fn latest(&self) -> Option<String> {
        self.0.lock().latest.clone()
    }

    pub fn check_login(&self) -> Result<()> {
        self.0
            .lock()
            .refusal
            .clone()
            .map_or(Ok(()), |reason| Err(anyhow!(reason).context(Fatal("the login has failed"))))
    }

    /// Of an error that a consumer gave in place of a message. librdkafka mends those that pass.
    pub fn weigh(&self, error: KafkaError) -> Result<()> {
        self.check_login()?;
        let said = self.0.lock().latest.take();
        let error = said.into_iter().fold(anyhow::Error::from(error), anyhow::Error::context);
        match judge(error) {
            error if error.is::<Fatal>() => return Err(error),
            error => self.warn(&error.to_string()),
        }
        Ok(())
    }

    pub fn warn(&self, message: &str) {
        let last = &mut self.0.lock().last_warning;
        if last.is_none_or(|last| last.elapsed() > BETWEEN_WARNINGS) {
            *last = Some(Instant::now());
            stderr::warning(message);
        }
    }
}
