//! One connection, the same whichever version of the protocol it speaks.

use std::time::Duration;

use anyhow::{Result, bail};
use axum::body::Bytes;
use futures_util::future::{BoxFuture, pending};
use rumqttc_v5::{PubAckReason, PublishNoticeError, QoS, RetainForwardRule};
use {rumqttc_v4 as v3, rumqttc_v5 as v5};

use crate::serve::sink::Failure;

const LONGEST_GOODBYE: Duration = Duration::from_secs(2);

pub struct Link {
    pub client: Client,
    pub events: Events,
    pub has_session: bool,
    pub largest_packet: usize,
    pub has_qos_1: bool,
    /// Whether the broker can say for which subscription it sends a message.
    pub numbers_subscriptions: bool,
}

#[derive(Clone)]
pub enum Client {
    V5(v5::AsyncClient),
    V3(v3::AsyncClient),
}

/// Nothing is sent or received unless it is asked for the next.
pub enum Events {
    V5(Box<v5::EventLoop>),
    V3(Box<v3::EventLoop>),
}

pub enum Heard {
    Subscribed { is_acknowledged: bool },
    Message(Message),
}

#[derive(Clone, Default)]
pub struct Message {
    pub topic: Bytes,
    pub payload: Bytes,
    /// Its packet's number, which one of QoS 0 lacks.
    pub id: Option<u16>,
    /// It comes because of our subscribing, and not because it was published.
    pub is_retained: bool,
    pub is_sent_again: bool,
    pub subscriptions: Vec<usize>,
}

impl Events {
    pub async fn next(&mut self) -> Result<Heard> {
        let message = |topic, payload, qos, id, is_retained, is_sent_again, subscriptions| {
            let id = Some(id).filter(|_| qos != QoS::AtMostOnce);
            Ok(Heard::Message(Message { topic, payload, id, is_retained, is_sent_again, subscriptions }))
        };
        let subscribed = |qos| Ok(Heard::Subscribed { is_acknowledged: qos != QoS::AtMostOnce });
        loop {
            match self {
                Self::V5(events) => match events.poll().await? {
                    v5::Event::Incoming(v5::Incoming::Publish(own)) => {
                        let numbers = own.properties.map(|own| own.subscription_identifiers).unwrap_or_default();
                        return message(own.topic, own.payload, own.qos, own.pkid, own.retain, own.dup, numbers);
                    }
                    v5::Event::Incoming(v5::Incoming::SubAck(answer)) => match answer.return_codes[..] {
                        [v5::SubscribeReasonCode::Success(qos)] => return subscribed(qos),
                        ref reasons => bail!("the broker refused the subscription: {reasons:?}"),
                    },
                    _ => {}
                },
                Self::V3(events) => match events.poll().await? {
                    v3::Event::Incoming(v3::Incoming::Publish(own)) => {
                        return message(own.topic, own.payload, own.qos, own.pkid, own.retain, own.dup, Vec::new());
                    }
                    v3::Event::Incoming(v3::Incoming::SubAck(answer)) => match answer.return_codes[..] {
                        [v3::SubscribeReasonCode::Success(qos)] => return subscribed(qos),
                        _ => bail!("the broker refused the subscription"),
                    },
                    _ => {}
                },
            }
        }
    }
}

/// `None` if it is no answer of the broker's.
fn failure(error: PublishNoticeError) -> Option<Failure> {
    match error {
        PublishNoticeError::V5PubAck(reason @ (PubAckReason::QuotaExceeded | PubAckReason::PacketIdentifierInUse)) => {
            Some(Failure::Unavailable(format!("the broker answered {reason:?}"), None))
        }
        PublishNoticeError::V5PubAck(reason) => Some(Failure::Refused(format!("the broker answered {reason:?}"))),
        PublishNoticeError::RetainNotSupported => Some(Failure::Refused("the broker retains no messages".to_owned())),
        _ => None,
    }
}

/// Mosquitto's `message_size_limit` answers with a reason that an acknowledgement may not have, which ends the connection.
pub fn is_of_size(error: &anyhow::Error) -> bool {
    const PACKET_TOO_LARGE: u8 = 0x95;
    let Some(v5::ConnectionError::MqttState(error)) = error.downcast_ref() else { return false };
    matches!(error, v5::StateError::Deserialization(v5::Error::InvalidConnectReturnCode(PACKET_TOO_LARGE)))
}

/// These only queue their packets. If the connection has gone, its events tell why.
impl Client {
    pub fn is_v5(&self) -> bool {
        matches!(self, Self::V5(_))
    }

    /// In version 3.1.1 the retained messages come whether they are wanted or not.
    pub fn subscribe(&self, filter: &str, number: Option<usize>, wants_retained: bool) -> Result<()> {
        match self {
            Self::V5(client) => {
                let rule = if wants_retained {
                    RetainForwardRule::OnEverySubscribe
                } else {
                    RetainForwardRule::OnNewSubscribe
                };
                let filter = v5::SubscribeFilterInput::new(filter, QoS::AtLeastOnce).retain_forward_rule(rule);
                let properties = v5::SubscribeProperties { id: number, user_properties: Vec::new() };
                Ok(client.try_subscribe_many_with_properties([filter], properties)?)
            }
            Self::V3(client) => Ok(client.try_subscribe(filter, QoS::AtLeastOnce)?),
        }
    }

    pub fn unsubscribe(&self, filter: &str) {
        match self {
            Self::V5(client) => drop(client.try_unsubscribe(filter)),
            Self::V3(client) => drop(client.try_unsubscribe(filter)),
        }
    }

    pub fn acknowledge(&self, id: u16) {
        match self {
            Self::V5(client) => drop(client.try_manual_ack(v5::ManualAck::PubAck(v5::PubAck::new(id, None)))),
            Self::V3(client) => drop(client.try_manual_ack(v3::ManualAck::PubAck(v3::PubAck::new(id)))),
        }
    }

    /// Waits for an answer first. A socket that is closed on unread messages is reset, and the broker would miss the
    /// last acknowledgements.
    pub async fn disconnect(&self) {
        const NO_SUBSCRIPTION: &str = "lisep/goodbye";
        let answer = async {
            match self {
                Self::V5(client) => drop(client.try_unsubscribe_tracked(NO_SUBSCRIPTION)?.wait_async().await),
                Self::V3(client) => drop(client.try_unsubscribe_tracked(NO_SUBSCRIPTION)?.wait_async().await),
            }
            anyhow::Ok(())
        };
        let _ = tokio::time::timeout(LONGEST_GOODBYE, answer).await;
        match self {
            Self::V5(client) => drop(client.try_disconnect_now()),
            Self::V3(client) => drop(client.try_disconnect_now()),
        }
    }

    /// Returns the broker's answer, to be waited for. If the connection ends first, none comes.
    pub fn publish(
        &self,
        topic: String,
        payload: String,
        retain: bool,
    ) -> Result<BoxFuture<'static, Result<(), Failure>>> {
        Ok(match self {
            Self::V5(client) => {
                let sent =
                    client.try_publish_tracked(topic, payload, v5::PublishOptions::at_least_once().retain(retain))?;
                Box::pin(async {
                    match sent.wait_completion_async().await.map_err(failure) {
                        Ok(()) => Ok(()),
                        Err(Some(failure)) => Err(failure),
                        Err(None) => pending().await,
                    }
                })
            }
            Self::V3(client) => {
                let sent =
                    client.try_publish_tracked(topic, payload, v3::PublishOptions::at_least_once().retain(retain))?;
                Box::pin(async { if sent.wait_completion_async().await.is_ok() { Ok(()) } else { pending().await } })
            }
        })
    }
}
