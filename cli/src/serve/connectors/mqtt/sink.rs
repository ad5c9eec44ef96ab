//! Rows going out.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use tokio::task::JoinHandle;

use super::broker::{Broker, Session};
use super::link::{Client, Link, is_of_size};
use crate::serve::settings::{MqttSink, Retain};
use crate::serve::sink::{Definition, Destination, Failure, Row};

const ROWS_AT_A_TIME: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(30);
/// Mosquitto hangs up on more.
const MOST_LEVELS: usize = 200;
/// The most that a packet has beside its topic and its payload.
const HEADER_BYTES: usize = 10;

enum Topic {
    Fixed(String),
    Column(String),
}

pub struct Publisher {
    pub broker: Broker,
    topic: Topic,
    retain: Retain,
    body: Option<String>,
    connection: Option<Connection>,
}

struct Connection {
    client: Client,
    largest_packet: usize,
    /// It also pings while there are no rows, and ends with the reason why the connection did.
    serving: JoinHandle<anyhow::Error>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

/// A broker answers these by hanging up, so the row would stop the sink.
fn is_topic(topic: &str) -> bool {
    let is_no_character = |own: char| matches!(own, '\u{fdd0}'..='\u{fdef}') || u32::from(own) & 0xfffe == 0xfffe;
    (1..=usize::from(u16::MAX)).contains(&topic.len())
        && topic.split('/').count() <= MOST_LEVELS
        && !topic.contains(|own: char| matches!(own, '+' | '#') || own.is_control() || is_no_character(own))
}

pub fn sink(settings: MqttSink) -> Result<(Definition, Publisher)> {
    let MqttSink { url, statement, name, body, start, on_refusal, username, password, tls, protocol, .. } = settings;
    let retain = settings.retain.unwrap_or(Retain::All(false));
    let mut columns = Vec::from_iter(body.iter().chain(&settings.topic_column).cloned());
    if let Retain::Column(column) = &retain {
        columns.push(column.clone());
    }
    let topic = match (settings.topic, settings.topic_column) {
        (Some(topic), None) if is_topic(&topic) => Topic::Fixed(topic),
        (Some(topic), None) => bail!("`{topic}` is not a topic to publish to"),
        (None, Some(column)) => Topic::Column(column),
        _ => bail!("give either `topic` or `topic_column`"),
    };
    let client_id = settings.client_id.unwrap_or_else(|| format!("lisep{:016x}", RandomState::new().hash_one(0)));
    let broker = Broker::new(&url, client_id, [username, password], &tls, protocol)?;
    let name = name.unwrap_or_else(|| format!("mqtt:{statement}"));
    let definition = Definition { name, statement, start, on_refusal, columns };
    Ok((definition, Publisher { broker, topic, retain, body, connection: None }))
}

impl Publisher {
    /// Its topic, its payload, and whether it is to be retained.
    fn message(&self, row: &Row, largest_packet: usize) -> Result<(String, String, bool), Failure> {
        let topic = match &self.topic {
            Topic::Fixed(topic) => topic.clone(),
            Topic::Column(column) => match row.text_of(column)? {
                // Those are the broker's own, and some give it orders.
                topic if is_topic(&topic) && !topic.starts_with('$') => topic,
                topic => {
                    return Err(Failure::Unfit(format!(
                        "`{:.100}` is not a topic to publish to",
                        topic.escape_debug().to_string()
                    )));
                }
            },
        };
        let retain = match &self.retain {
            Retain::All(retain) => *retain,
            Retain::Column(column) => match row.column(column)? {
                "true" => true,
                "false" | "null" => false,
                _ => return Err(Failure::Unfit(format!("its column `{column}` is not TRUE or FALSE"))),
            },
        };
        let payload = row.body(self.body.as_deref())?;
        if HEADER_BYTES + topic.len() + payload.len() > largest_packet {
            return Err(Failure::Refused(format!(
                "it is larger than the {largest_packet} bytes that the broker takes"
            )));
        }
        Ok((topic, payload, retain))
    }

    async fn connect(&self) -> Result<Connection> {
        let Link { client, mut events, largest_packet, has_qos_1, .. } = self.broker.connect(Session::Clean).await?;
        if !has_qos_1 {
            bail!("the broker takes only QoS 0, and a sink needs QoS 1");
        }
        let serving = tokio::spawn(async move {
            loop {
                if let Err(error) = events.next().await {
                    return error;
                }
            }
        });
        Ok(Connection { client, largest_packet, serving })
    }

    async fn publish(&mut self, rows: &[Row]) -> Result<Vec<Result<(), Failure>>> {
        let mut connection = match self.connection.take().filter(|own| !own.serving.is_finished()) {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let mut answers = Vec::new();
        for row in rows {
            answers.push(match self.message(row, connection.largest_packet) {
                Ok((topic, payload, retain)) => connection.client.publish(topic, payload, retain)?,
                Err(failure) => Box::pin(std::future::ready(Err(failure))),
            });
        }
        let outcomes = tokio::select! {
            biased;
            ending = &mut connection.serving => return Err(ending?),
            outcomes = tokio::time::timeout(TIMEOUT, join_all(answers)) => outcomes.ok().context("the broker does not answer")?,
        };
        self.connection = Some(connection);
        Ok(outcomes)
    }
}

impl Destination for Publisher {
    fn rows_at_a_time(&self) -> usize {
        ROWS_AT_A_TIME
    }

    fn deliver(&mut self, rows: &[Row]) -> Vec<Result<(), Failure>> {
        match tokio::runtime::Handle::current().block_on(self.publish(rows)) {
            Ok(outcomes) => outcomes,
            // The answer does not say which row it is about.
            Err(error) if is_of_size(&error) && rows.len() == 1 => {
                vec![Err(Failure::Refused("it is larger than the broker takes".to_owned()))]
            }
            Err(error) => vec![Err(Failure::Unavailable(error.to_string(), None))],
        }
    }
}
