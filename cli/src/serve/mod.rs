//! `lisep serve`: the event server of RTE-CEP's section 6.
//!
//! Rows always go through the engine's journal, on disk or in memory, and clients and sinks read them from there.
//! So no reader, however slow, can hold up the engine.

mod clock_doubts;
mod connections;
mod connectors;
mod edits;
mod fates;
mod files;
mod history;
mod ingest;
mod last_rules;
mod missing;
mod notices;
mod routes;
mod server;
mod settings;
mod sink;
mod startup;
mod table_files;

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::{Extension, Router};
use lisep::{Clock, Config, Engine, Storage, Timestamp};
use routes::{OtherPage, all_routes, token};
pub use routes::{Problem, asset, blocking};
pub use server::Server;
pub use settings::ServerSettings;
use tokio::sync::{Semaphore, watch};

use crate::args::{Listening, Serve};
use crate::exit::{Outcome, on_interrupt};
use crate::stderr;

/// For requests to finish, and again for streams and sinks to take the last rows.
const GRACE: Duration = Duration::from_secs(5);

const QUESTIONS_AT_ONCE: usize = 4;

/// A server whose port is bound and whose engine is open, and which takes no request yet.
pub struct Prepared {
    pub engine: Engine,
    pub server: Arc<Server>,
    listener: TcpListener,
    connectors: connectors::Connectors,
    table_files: Vec<table_files::Watched>,
    stop: watch::Sender<bool>,
}

pub fn run(args: &Serve) -> Result<Outcome> {
    startup::prepare(args)?.serve(Router::new(), "")
}

impl Prepared {
    /// Without `data`, the journal is in memory.
    pub fn new(
        listening: &Listening,
        config: Config,
        clock: Clock,
        data: Option<(&Path, Storage)>,
        settings: ServerSettings,
    ) -> Result<Self> {
        let token = token(listening)?;
        let addresses: Vec<_> = std::net::ToSocketAddrs::to_socket_addrs(&listening.listen)
            .with_context(|| {
                format!("--listen {}: expected an address and a port, as in 127.0.0.1:7878", listening.listen)
            })?
            .collect();
        if token.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
            bail!(
                "others could reach {}, so it needs a token; set LISEP_TOKEN, or give --token-file",
                listening.listen
            );
        }
        let (path, data) = data.unzip();
        let connectors = connectors::Connectors::new(settings.mqtt_source, settings.mqtt_sink, settings.webhook, path)?;
        let listener =
            TcpListener::bind(&addresses[..]).with_context(|| format!("cannot listen on {}", listening.listen))?;
        let ((committed, commits), (stop, stopping)) = (watch::channel(()), watch::channel(false));
        let is_durable = data.is_some();
        let storage = settings.storage.apply(data.unwrap_or_else(Storage::memory));
        let engine = Engine::open(config.clock(clock), storage.on_commit(move || committed.send_replace(())))?;
        let (limits, notices) = (settings.server, notices::Notices::default());
        let noted = notices.clone();
        engine.add_notice_listener(move |notice| noted.take(notice))?;
        engine.flush()?;
        let server = Server {
            engine: engine.handle(),
            edits: edits::Edits::open(path),
            start: (Timestamp::now(), engine.stats()),
            putting: Default::default(),
            filed: Default::default(),
            ignored_times: Default::default(),
            is_durable,
            sinks: connectors.sinks.clone(),
            turns: Arc::new(Semaphore::new(limits.max_requests.get().into())),
            body_bytes: Arc::new(Semaphore::new(
                limits.max_body.saturating_mul(4).clamp(32 << 20, Semaphore::MAX_PERMITS),
            )),
            questions: Arc::new(Semaphore::new(QUESTIONS_AT_ONCE)),
            clock,
            token,
            limits,
            notices,
            commits,
            stopping,
        };
        Ok(Self { engine, server: Arc::new(server), listener, connectors, table_files: Vec::new(), stop })
    }

    /// Until it is interrupted. `page` is the path to tell the user of.
    pub fn serve(self, more_routes: Router<Arc<Server>>, page: &'static str) -> Result<Outcome> {
        let Self { engine, server, listener, connectors, table_files, stop } = self;
        // The first answer, to `/healthz` too, must mean that events need not wait for statements to be set up.
        engine.flush()?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        on_interrupt(move || _ = stop.send_replace(true));
        let running = connectors.start(&server, runtime.handle())?;
        runtime.spawn(missing::report_for_ever(Arc::clone(&server)));
        if let (Clock::Event, (.., None)) = (server.clock, engine.config().tolerances()) {
            runtime.spawn(clock_doubts::tell_of_a_halt(
                engine.handle(),
                server.commits.clone(),
                server.notices.clone(),
            ));
        }
        table_files.into_iter().for_each(|file| drop(runtime.spawn(file.follow_for_ever(Arc::clone(&server)))));
        let clock = if server.clock == Clock::Event { "the event clock" } else { "the system clock" };
        let memory = if server.is_durable { "" } else { "; without --data, a restart forgets everything" };
        stderr::lines(&format!("listening on http://{}/{page}, on {clock}{memory}", listener.local_addr()?));
        let router = all_routes(more_routes, &server).layer(Extension(OtherPage(page)));
        let connections = runtime.block_on(connections::accept_until_stopped(listener, router, &server))?;

        // Taking every turn waits for the requests that have one.
        let all_turns = server.turns.acquire_many(server.limits.max_requests.get().into());
        let _turns = runtime.block_on(async { tokio::time::timeout(GRACE, all_turns).await });
        // With a directory, sinks must record how far they got. Without, the end of input gives them more rows.
        if server.is_durable {
            running.stop();
            running.wait(GRACE);
        }
        let outcome = engine.clean_up();
        if !server.is_durable {
            running.wait(GRACE);
        }
        let _ = runtime.block_on(async { tokio::time::timeout(GRACE, connections.shutdown()).await });
        runtime.shutdown_background();
        outcome?;
        stderr::lines(if server.is_durable { "stopped; the next start goes on from here" } else { "stopped" });
        Ok(Outcome::Clean)
    }
}
