//! Running a request's work, within the server's limits.

use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::sync::OwnedSemaphorePermit;

use super::Problem;
use super::problem::Reply;
use crate::serve::Server;

pub type App = axum::extract::State<Arc<Server>>;

/// The engine's calls may wait, so they stay off the threads that serve connections.
pub async fn blocking<T: Send + 'static>(
    server: Arc<Server>,
    work: impl FnOnce(&Server) -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let failed = |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; this is a bug in LiSEP");
    tokio::task::spawn_blocking(move || work(&server)).await.map_err(failed)?
}

/// As [`blocking`], once fewer than the most questions are being answered.
pub async fn searching<T: Send + 'static>(
    server: Arc<Server>,
    work: impl FnOnce(&Server) -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let turn = tokio::time::timeout(server.limits.timeout, Arc::clone(&server.questions).acquire_owned()).await;
    let turn = turn.ok().and_then(Result::ok).ok_or(lisep::Error::Full)?;
    blocking(server, move |server| {
        let _held = turn;
        work(server)
    })
    .await
}

pub fn table(server: &Server, name: String) -> Reply<String> {
    match server.engine.declared_type(&name) {
        Some(declared) if declared.is_table() => Ok(name),
        _ => Err(Problem::new(StatusCode::NOT_FOUND, format!("there is no table `{name}`"))),
    }
}

/// A body, and its share of the memory that all bodies may take.
pub async fn read_body(server: &Server, body: Body) -> Reply<(Vec<u8>, Option<OwnedSemaphorePermit>)> {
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
pub async fn with_body<T: Send + 'static>(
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

pub fn as_text(body: Vec<u8>) -> Reply<String> {
    let text = String::from_utf8(body).map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the body is not UTF-8"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}
