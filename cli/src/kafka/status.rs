//! A worker's `/metrics`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::header;
use axum::routing::get;
use parking_lot::Mutex;

use crate::metrics::{self, Metrics};
use crate::stderr;

#[derive(Default, Clone, Copy)]
pub struct Counts {
    pub events: u64,
    pub rows: u64,
    pub dead_letters: u64,
}

#[derive(Default)]
pub struct Status {
    pub committed: Counts,
    pub commits: u64,
    pub rebalances: u64,
    pub failures: u64,
    pub partitions: usize,
    pub last_commit: Duration,
    pub last_state_bytes: usize,
    /// By partition, over all input topics.
    pub lag: BTreeMap<i32, i64>,
}

pub type Shared = Arc<Mutex<Status>>;

impl Status {
    pub fn add(&mut self, counts: Counts) {
        self.committed.events += counts.events;
        self.committed.rows += counts.rows;
        self.committed.dead_letters += counts.dead_letters;
    }

    fn text(&self) -> String {
        let mut out = Metrics::default();
        out.one("kafka_events_total", "Input messages committed.", self.committed.events);
        out.one("kafka_rows_total", "Rows committed.", self.committed.rows);
        out.one("kafka_dead_letters_total", "Dead letters committed.", self.committed.dead_letters);
        out.one("kafka_commits_total", "Transactions committed.", self.commits);
        out.one("kafka_rebalances_total", "Assignments received.", self.rebalances);
        out.one("kafka_failures_total", "Times that the worker went back to its last commit.", self.failures);
        out.one("kafka_partitions", "Partitions being run.", self.partitions);
        out.one("kafka_last_commit_seconds", "The time that the last commit took.", self.last_commit.as_secs_f64());
        out.one("kafka_last_state_bytes", "The state that the last commit wrote.", self.last_state_bytes);
        out.by("partition", "kafka_lag", "Messages yet to be read.", &self.lag);
        out.0
    }
}

pub fn serve(address: Option<&str>) -> Result<Shared> {
    let status = Shared::default();
    let Some(address) = address else { return Ok(status) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind(address))
        .with_context(|| format!("cannot listen on {address}"))?;
    stderr::lines(&format!("metrics at http://{}/metrics", listener.local_addr()?));
    let shared = Arc::clone(&status);
    let router = Router::new()
        .route("/metrics", get(async move || ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], shared.lock().text())));
    std::thread::Builder::new().spawn(move || runtime.block_on(axum::serve(listener, router).into_future()))?;
    Ok(status)
}
