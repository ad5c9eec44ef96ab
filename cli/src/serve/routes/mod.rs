//! The HTTP API. One list gives both its routes and their description.

mod content;
mod declarations;
mod events;
mod filter;
mod guard;
mod openapi;
mod parameters;
mod problem;
mod questions;
mod rows;
mod search;
mod sinks;
mod statements;
mod status;
mod table_rows;
mod tryout;
mod work;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get};
use declarations::{Declaration, Input};
use events::Typed;
pub use guard::token;
use lisep::DeclarationKind;
use openapi::{Api, Object};
pub use problem::Problem;
use questions::{Alarm, OfAlarms, Sifting};
use sinks::{Chosen, Delivered, OneRow, SinkStatus};
use statements::{Changing, Statement};
pub use status::OtherPage;
use table_rows::{Formatted, Putting};
use tryout::{Tried, Trying};
pub use work::blocking;

use super::Server;
use super::notices::Group;

/// Files that are built into the binary, by the paths that they are served at.
macro_rules! assets {
    ($($path:literal),*) => {
        [$((concat!("/", $path), include_str!(concat!("../../../web/", $path)))),*]
    };
}

const ASSETS: &[(&str, &str)] = &assets![
    "console/alarms.js",
    "console/api.js",
    "console/base.css",
    "console/bottleneck.js",
    "console/causes.js",
    "console/chart.js",
    "console/codebox.js",
    "console/console.css",
    "console/declarations.js",
    "console/dom.js",
    "console/drafts.js",
    "console/editor.js",
    "console/flow.js",
    "console/format.js",
    "console/grid.js",
    "console/guesses.js",
    "console/health.js",
    "console/icon.svg",
    "console/latest.js",
    "console/main.js",
    "console/notices.js",
    "console/places.js",
    "console/plot.js",
    "console/pulse.js",
    "console/records.js",
    "console/removal.js",
    "console/rows.js",
    "console/send.js",
    "console/series.js",
    "console/session.js",
    "console/sidebar.js",
    "console/sinks.js",
    "console/statement.js",
    "console/stream.js",
    "console/table-changes.js",
    "console/table.js",
    "console/tryout.js",
    "vendor/uplot.css",
    "vendor/uplot.js"
];

pub fn asset(name: &str, text: &'static str) -> MethodRouter<Arc<Server>> {
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",

        _ => "text/html; charset=utf-8",
    };
    get(async move || ([(header::CONTENT_TYPE, content_type)], text))
}

fn api() -> Api {
    let mut api = Api::default();
    let (statement, rows) = ("/v1/statements/{name}", "/v1/tables/{name}/rows");
    api.add(Method::POST, "/v1/events", "Send events", events::send).query::<Typed>().takes_events();
    api.add(Method::GET, "/v1/statements", "List the statements", statements::list)
        .json::<Vec<Statement>>(200, "In order of creation.");
    api.add(Method::GET, statement, "Show a statement", statements::show).json::<Statement>(200, "The statement.");
    api.add(Method::PUT, statement, "Create or replace a statement", statements::put)
        .query::<Changing>()
        .takes_text::<Statement>("Replaced.")
        .json::<Problem>(412, "If-Match or If-None-Match does not hold.");
    api.add(
        Method::POST,
        "/v1/statements/{name}/try",
        "Try a text on the stored events, and change nothing",
        tryout::run,
    )
    .query::<Trying>()
    .takes_plain_text()
    .json::<Tried>(200, "What it would have given under this name.");
    api.add(Method::POST, "/v1/statements/{name}/refill", "Refill a statement as it stands", statements::refill)
        .json::<Statement>(200, "What became of its state.");
    api.add(Method::DELETE, statement, "Remove a statement", statements::remove).done();
    api.add(Method::GET, "/v1/statements/{name}/rows", "Read or follow a statement's rows", rows::of_statement)
        .gives_rows();
    api.add(Method::GET, "/v1/statements/{name}/active", "List an alarm's active keys", questions::active)
        .query::<Sifting>()
        .text(&[rows::JSON_LINES], "One a line, the oldest first.");
    api.add(Method::GET, "/v1/alarms", "List all alarms, with their active keys", questions::alarms)
        .query::<OfAlarms>()
        .json::<Vec<Alarm>>(200, "In order of creation.");
    api.add(Method::GET, "/v1/inputs", "List the types that statements need from outside", declarations::inputs)
        .json::<Vec<Input>>(200, "By name.");
    api.add(Method::POST, "/v1/query", "Run a SELECT once over tables", questions::query)
        .takes_plain_text()
        .text(&[rows::JSON_LINES], "One row a line.");
    for (all, noun, kind) in [
        ("/v1/types", "event type", DeclarationKind::Type),
        ("/v1/tables", "table", DeclarationKind::Table),
        ("/v1/contexts", "context", DeclarationKind::Context),
    ] {
        let one = &format!("{all}/{{name}}");
        api.add(Method::GET, all, &format!("List the declared {noun}s"), move |app| declarations::list(kind, app))
            .json::<Vec<Declaration>>(200, "By name.");
        api.add(Method::GET, one, &format!("Show the {noun}"), move |app, name| declarations::show(kind, app, name))
            .json::<Declaration>(200, "Its declaration.");
        let put = move |app, name, body| declarations::put(kind, app, name, body);
        api.add(Method::PUT, one, &format!("Declare the {noun}"), put)
            .takes_text::<Declaration>("It was declared so already, or has gained fields.");
        let remove = move |app, name| declarations::remove(kind, app, name);
        api.add(Method::DELETE, one, &format!("Remove the {noun}"), remove)
            .done()
            .json::<Problem>(409, "It is in use.");
    }
    api.add(Method::GET, "/v1/types/{name}/events", "Read or follow a type's events, sent or derived", rows::of_type)
        .gives_rows();
    api.add(Method::GET, rows, "List a table's rows", questions::table_rows)
        .query::<Sifting>()
        .text(&[rows::JSON_LINES], "One a line.");
    api.add(Method::PUT, rows, "Add, update or replace rows", table_rows::put_rows).query::<Putting>().takes_events();
    api.add(Method::DELETE, rows, "Delete the rows with the keys in the body", table_rows::delete_rows)
        .query::<Formatted>()
        .takes_events();
    api.add(Method::GET, "/v1/sinks", "List the sinks", sinks::list).json::<Vec<SinkStatus>>(200, "How each is doing.");
    let set_aside = "/v1/sinks/{name}/set-aside";
    api.add(Method::GET, set_aside, "List the rows that a sink has set aside", sinks::set_aside)
        .text(&[rows::JSON_LINES], "One a line, oldest first, with seq, time, answer and row.");
    api.add(Method::DELETE, set_aside, "Give up rows that were set aside", sinks::discard).query::<Chosen>().done();
    api.add(Method::POST, "/v1/sinks/{name}/skip", "Set aside the row that a sink is stuck at", sinks::skip)
        .query::<OneRow>()
        .done()
        .json::<Problem>(409, "It is not stuck at that row.");
    api.add(Method::POST, "/v1/sinks/{name}/resend", "Send rows that were set aside again", sinks::resend)
        .query::<Chosen>()
        .json::<Delivered>(200, "They have left the list.")
        .json::<Problem>(502, "One or more failed again, and stay in the list.");
    let forget = "Forget the subscription of a sink that has been removed";
    api.add(Method::DELETE, "/v1/subscriptions/{name}", forget, status::forget_subscription).done();
    let figures = "Counts, stages, statements, subscriptions and the latest notices";
    api.add(Method::GET, "/v1/stats", figures, status::stats).json::<Object>(200, "A reading.");
    api.add(Method::GET, "/v1/notices", "List the notices since the start, with repeats grouped", status::notices)
        .json::<Vec<Group>>(200, "The latest 50 groups of each kind.");
    api.add(Method::GET, "/metrics", "Metrics", status::metrics).text(&["text/plain"], "Prometheus text.");
    api.add(Method::GET, "/healthz", "Health", status::health)
        .json::<Object>(200, "It takes events.")
        .json::<Problem>(503, "It is stopping, or cannot write.");
    api
}

/// Of `more`, the paths under `/v1` need the token.
pub fn all_routes(more: Router<Arc<Server>>, server: &Arc<Server>) -> Router {
    let api = api().finish(server).route("/", asset("index.html", include_str!("../../../web/console/index.html")));
    ASSETS
        .iter()
        .fold(api.merge(more), |router, (path, text)| router.route(path, asset(path, text)))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route has other methods; /openapi.json lists them")
        })
        .layer(from_fn_with_state(Arc::clone(server), problem::note_failure))
        .layer(from_fn_with_state(Arc::clone(server), guard::authorised))
        .layer(from_fn_with_state(Arc::clone(server), guard::same_origin))
        .with_state(Arc::clone(server))
}
