//! How the server is doing, for the console, for Prometheus and for a supervisor.

use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use lisep::{Clock, Error, Timestamp};
use serde_json::{Value, json};

use super::problem::Reply;
use super::work::App;
use super::{Problem, blocking, sinks};
use crate::metrics::{self, Metrics};
use crate::serve::notices::Group;

pub async fn health(State(server): App) -> Reply<Json<Value>> {
    blocking(server, |server| match server.engine.storage_stats()?.failure {
        _ if *server.stopping.borrow() => Err(Error::Closed.into()),
        // This route needs no token, so it names no file.
        Some(_) => Err(Error::Storage("the journal cannot be written".to_owned()).into()),
        None => Ok(Json(json!({"status": "ok"}))),
    })
    .await
}

/// The path of a page that is served beside the console, or nothing.
#[derive(Clone, Copy)]
pub struct OtherPage(pub &'static str);

pub async fn notices(State(server): App) -> Json<Vec<Group>> {
    Json(server.notices.groups())
}

pub async fn stats(State(server): App, Extension(OtherPage(page)): Extension<OtherPage>) -> Reply<Json<Value>> {
    blocking(server, move |server| {
        let (stats, storage) = (server.engine.stats(), server.engine.storage_stats()?);
        let stages = stats.stages.iter().map(|own| {
            let (stage, service_seconds) = (own.stage.to_string(), own.service.as_secs_f64());
            json!({"stage": stage, "threads": own.threads, "depth": own.depth, "messages": own.messages, "service_seconds": service_seconds})
        });
        let statements = stats.statements.iter().map(|own| {
            json!({"name": *own.id, "events": own.events, "rows": own.rows, "held": own.held, "keys": own.keys, "bytes": own.bytes, "forgotten": own.forgotten, "pending": own.pending, "dropped": own.dropped})
        });
        let ((started, before), rejected) = (&server.start, stats.rejected + server.notices.unreadable());
        Ok(Json(json!({
            "clock": if server.clock == Clock::Event { "event" } else { "system" },
            "time": stats.clock,
            "events": stats.events,
            "rejected": rejected,
            "late": stats.late,
            "now": Timestamp::now(),
            "started": started,
            "since_start": {
                "events": stats.events.saturating_sub(before.events),
                "rejected": rejected.saturating_sub(before.rejected),
                "late": stats.late.saturating_sub(before.late),
                "dropped": stats.limits_hit.saturating_sub(before.limits_hit),
            },
            "waiting": stats.waiting,
            "senders_blocked_seconds": stats.senders_blocked.as_secs_f64(),
            "page": Some(page).filter(|page| !page.is_empty()),
            "duplicates": storage.duplicates,
            "max_memory": server.engine.config().memory_budget(),
            "durable": server.is_durable,
            "journal_bytes": storage.bytes,
            "failure": storage.failure.map(|failure| failure.to_string()),
            "stages": stages.collect::<Value>(),
            "statements": statements.collect::<Value>(),
            "subscriptions": storage.subscriptions.iter().map(|own| json!({"name": own.name, "behind": own.behind})).collect::<Value>(),
            "sinks": sinks::statuses(server)?,
            "notices": server.notices.latest(),
        })))
    })
    .await
}

pub async fn metrics(State(server): App) -> Reply<impl IntoResponse> {
    let text = blocking(server, |server| {
        let (stats, storage, mut out) = (server.engine.stats(), server.engine.storage_stats()?, Metrics::default());
        out.one("events_total", "Events accepted.", stats.events);
        out.one("rejected_total", "Events, records and bodies rejected.", stats.rejected + server.notices.unreadable());
        out.one("late_total", "Late events that a statement skipped.", stats.late);
        out.one("duplicates_total", "Events not processed because of their _id.", storage.duplicates);
        out.one("limits_hit_total", "Times that a limit dropped state or rows.", stats.limits_hit);
        out.one("journal_bytes", "The size of the journal.", storage.bytes);
        out.one("journal_failing", "1 while the journal cannot be written.", u8::from(storage.failure.is_some()));
        let (stages, statements) = (|| stats.stages.iter(), || stats.statements.iter());
        out.by("stage", "stage_threads", "A stage's threads.", stages().map(|own| (own.stage, own.threads)));
        out.by("stage", "stage_queue_depth", "Messages waiting.", stages().map(|own| (own.stage, own.depth)));
        out.by("stage", "stage_messages_total", "Messages handled.", stages().map(|own| (own.stage, own.messages)));
        let service = stages().map(|own| (own.stage, own.service.as_secs_f64()));
        out.by("stage", "stage_service_seconds_total", "Time on its own work.", service);
        out.by("statement", "statement_rows_total", "Rows given.", statements().map(|own| (&own.id, own.rows)));
        out.by("statement", "statement_held", "Events and matches held.", statements().map(|own| (&own.id, own.held)));
        out.by("statement", "statement_keys", "Keys held.", statements().map(|own| (&own.id, own.keys)));
        out.by(
            "statement",
            "statement_bytes",
            "The memory of its state.",
            statements().map(|own| (&own.id, own.bytes)),
        );
        let forgotten = statements().map(|own| (&own.id, own.forgotten));
        out.by("statement", "statement_forgotten_keys_total", "Keys forgotten for max_memory.", forgotten);
        if let Some(bytes) = server.engine.config().memory_budget() {
            out.one("max_memory_bytes", "The budget for all state.", bytes);
        }
        let behind = storage.subscriptions.iter().map(|own| (&own.name, own.behind));
        out.by("subscription", "subscription_behind", "Rows that a sink has yet to deliver.", behind);
        let sinks = || server.sinks.iter().map(|sink| (&sink.definition.name, sink));
        let stuck = sinks().map(|(name, sink)| (name, sink.stuck_for().as_secs_f64()));
        out.by("sink", "sink_stuck_seconds", "For how long it has been trying the same row.", stuck);
        let set_aside = sinks().map(|(name, sink)| (name, sink.count_set_aside()));
        out.by("sink", "sink_set_aside", "Rows in its list of those set aside.", set_aside);
        Ok(out.0)
    });
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text.await?))
}

pub async fn forget_subscription(State(server): App, Path(name): Path<String>) -> Reply<StatusCode> {
    if server.sinks.iter().any(|sink| sink.definition.name == name) {
        return Err(Problem::new(StatusCode::CONFLICT, "a sink is reading it; remove that from the settings first"));
    }
    blocking(server, move |server| match server.engine.forget_subscription(&name) {
        Ok(()) => Ok(StatusCode::NO_CONTENT),
        Err(Error::Invalid(reason)) => Err(Problem::new(StatusCode::NOT_FOUND, reason)),
        Err(error) => Err(error.into()),
    })
    .await
}
