//! The HTTP API. `openapi.json` describes it.

mod declarations;
mod events;
mod problem;
mod rows;
mod statements;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response_with_state};
use axum::routing::{MethodRouter, delete, get, post};
use futures_util::StreamExt;
use lisep::DeclarationKind;
pub use problem::{Problem, Reply};
use tokio::sync::OwnedSemaphorePermit;

use super::{Server, guard};

type App = axum::extract::State<Arc<Server>>;

/// Files that are built into the binary, by the paths that they are served at.
macro_rules! assets {
    ($($path:literal),*) => {
        [$((concat!("/", $path), include_str!(concat!("../../../web/", $path)))),*]
    };
}

const ASSETS: &[(&str, &str)] = &assets![
    "console/api.js",
    "console/causes.js",
    "console/chart.js",
    "console/console.css",
    "console/dom.js",
    "console/editor.js",
    "console/icon.svg",
    "console/main.js",
    "console/monitor.js",
    "console/stages.js",
    "vendor/uplot.css",
    "vendor/uplot.js",
    "openapi.json"
];

pub fn asset(name: &str, text: &'static str) -> MethodRouter<Arc<Server>> {
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("json") => "application/json",
        _ => "text/html; charset=utf-8",
    };
    get(async move || ([(header::CONTENT_TYPE, content_type)], text))
}

/// Of `more`, the paths under `/v1` need the token.
pub fn all(more: Router<Arc<Server>>, server: &Arc<Server>) -> Router {
    let api = Router::new()
        .route("/v1/events", post(events::send))
        .route("/v1/statements", get(statements::list))
        .route("/v1/statements/{name}", get(statements::show).put(statements::put).delete(statements::remove))
        .route("/v1/statements/{name}/rows", get(rows::of_statement))
        .route("/v1/types/{name}/events", get(rows::of_type))
        .route("/v1/tables/{name}/rows", get(events::table_rows).put(events::put_rows).delete(events::delete_rows))
        .nest("/v1/types", declarations::routes(DeclarationKind::Type))
        .nest("/v1/tables", declarations::routes(DeclarationKind::Table))
        .nest("/v1/contexts", declarations::routes(DeclarationKind::Context))
        .route("/v1/subscriptions/{name}", delete(status::forget_subscription))
        .route("/v1/stats", get(status::stats))
        .route("/metrics", get(status::metrics))
        .route("/healthz", get(status::health))
        .route("/", asset("index.html", include_str!("../../../web/console/index.html")));
    ASSETS
        .iter()
        .fold(api.merge(more), |router, (path, text)| router.route(path, asset(path, text)))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route has other methods; /openapi.json lists them")
        })
        .layer(map_response_with_state(Arc::clone(server), problem::note_failure))
        .layer(from_fn_with_state(Arc::clone(server), guard::authorised))
        .layer(from_fn_with_state(Arc::clone(server), guard::same_origin))
        .with_state(Arc::clone(server))
}

/// The engine's calls may wait, so they stay off the threads that serve connections.
pub async fn blocking<T: Send + 'static>(
    server: Arc<Server>,
    work: impl FnOnce(&Server) -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let failed = |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; this is a bug in LiSEP");
    tokio::task::spawn_blocking(move || work(&server)).await.map_err(failed)?
}

/// A body, and its share of the memory that all bodies may take.
async fn read_body(server: &Server, body: Body) -> Reply<(Vec<u8>, Option<OwnedSemaphorePermit>)> {
    let (mut pieces, mut bytes, mut share, mut length) =
        (body.into_data_stream(), Vec::new(), None::<OwnedSemaphorePermit>, 0);
    let limit = server.limits.max_body;
    let read = async {
        // A body that is refused is still read, within reason, or the client might miss the answer.
        while let Some(piece) = pieces.next().await.filter(|_| length <= limit.saturating_mul(4)) {
            let piece = piece
                .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("the body is cut off: {error}")))?;
            let is_whole = bytes.len() == length;
            length += piece.len();
            match Arc::clone(&server.body_bytes).try_acquire_many_owned(piece.len() as u32) {
                Ok(more) if is_whole && length <= limit => {
                    bytes.extend_from_slice(&piece);
                    match &mut share {
                        Some(share) => share.merge(more),
                        None => share = Some(more),
                    }
                }
                _ => (bytes, share) = (Vec::new(), None),
            }
        }
        Ok::<_, Problem>(())
    };
    let too_slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly");
    tokio::time::timeout(server.limits.timeout, read).await.map_err(too_slow)??;
    match length {
        _ if length > limit => {
            Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have {limit} bytes (`max_body`)")))
        }
        _ if bytes.len() < length => Err(lisep::Error::Full.into()),
        _ => Ok((bytes, share)),
    }
}

/// Runs `work` on the body, if the server has a turn free. It holds the turn even if the client goes away.
async fn with_body<T: Send + 'static>(
    server: Arc<Server>,
    body: Body,
    work: impl FnOnce(&Server, Vec<u8>) -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let (bytes, share) = read_body(&server, body).await?;
    let refusal = if *server.stopping.borrow() { lisep::Error::Closed } else { lisep::Error::Full };
    let turn =
        Arc::clone(&server.turns).try_acquire_owned().ok().filter(|_| !*server.stopping.borrow()).ok_or(refusal)?;
    blocking(server, move |server| {
        let _held = (turn, share);
        work(server, bytes)
    })
    .await
}

fn as_text(body: Vec<u8>) -> Reply<String> {
    let text = String::from_utf8(body).map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the body is not UTF-8"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}
