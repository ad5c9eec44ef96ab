//! `lisep demo`: the server, with the LiSEP paper's ship behind it and a page of its own.

mod ship;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use lisep::{Clock, Config};
use parking_lot::Mutex;
use ship::{RULES, Scenario, Ship};

use crate::args::Demo;
use crate::exit::Outcome;
use crate::serve::{Prepared, Problem, Server, ServerSettings, asset, blocking};

const READING_EVERY: Duration = Duration::from_secs(1);

pub fn run(args: &Demo) -> Result<Outcome> {
    let config = Config::default().track_causes(true).accept_any_action(true);
    let prepared = Prepared::new(&args.listening, config, Clock::System, None, ServerSettings::default())?;
    prepared.engine.create_statements(RULES, [])?;
    let ship = Arc::new(Mutex::new(Ship::load(prepared.engine.handle())?));
    let sensors = Arc::clone(&ship);
    std::thread::Builder::new().spawn(move || {
        while !matches!(sensors.lock().read_sensors(), Err(lisep::Error::Closed)) {
            std::thread::sleep(READING_EVERY);
        }
    })?;
    let trigger = move |State(server): State<Arc<Server>>, Path((container, scenario)): Path<(String, String)>| {
        blocking(server, move |server| {
            let scenario = Scenario::ALL.into_iter().find(|(name, _)| *name == scenario);
            let Some(((_, scenario), container)) = scenario.zip(Ship::find(&container)) else {
                return Err(Problem::new(StatusCode::NOT_FOUND, "there is no such container or scenario"));
            };
            ship.lock().trigger(scenario, container)?;
            // The page reads what came of it next.
            server.engine.flush().and_then(|()| server.engine.sync())?;
            Ok(StatusCode::NO_CONTENT)
        })
    };
    let page = || asset("index.html", include_str!("../../web/demo/index.html"));
    let routes = Router::new()
        .route("/demo", page())
        .route("/demo/", page())
        .route("/demo/alarms.js", asset("alarms.js", include_str!("../../web/demo/alarms.js")))
        .route("/demo/scenarios.js", asset("scenarios.js", include_str!("../../web/demo/scenarios.js")))
        .route("/demo/ship.js", asset("ship.js", include_str!("../../web/demo/ship.js")))
        .route("/demo/ship.css", asset("ship.css", include_str!("../../web/demo/ship.css")))
        .route("/v1/demo/{container}/{scenario}", post(trigger));
    prepared.serve(routes, "demo")
}
