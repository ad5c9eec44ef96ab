//! Accepting connections, with limits on their number and on their slowness.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;

use super::Server;

const BUSY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
const LARGEST_HEAD: usize = 64 << 10;
const MOST_BEING_REFUSED: usize = 128;

/// Returns the connections that are still open.
pub async fn accept_until_stopped(
    listener: std::net::TcpListener,
    router: Router,
    server: &Server,
) -> std::io::Result<GracefulShutdown> {
    listener.set_nonblocking(true)?;
    let (listener, open, mut stopping) =
        (TcpListener::from_std(listener)?, GracefulShutdown::new(), server.stopping.clone());
    let [places, refusals] =
        [server.limits.max_connections.get().into(), MOST_BEING_REFUSED].map(|count| Arc::new(Semaphore::new(count)));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(server.limits.timeout).max_buf_size(LARGEST_HEAD);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stopping.wait_for(|is_stopping| *is_stopping) => return Ok(open),
        };
        let (stream, place) = match (accepted, Arc::clone(&places).try_acquire_owned()) {
            (Ok((stream, _)), Ok(place)) => (stream, place),
            (Ok((stream, _)), Err(_)) => {
                if let Ok(place) = Arc::clone(&refusals).try_acquire_owned() {
                    tokio::spawn(
                        async move { (tokio::time::timeout(Duration::from_secs(1), refuse(stream)).await, place) },
                    );
                }
                continue;
            }
            // Most likely it is out of file descriptors, which time may mend.
            (Err(error), _) => {
                server.notices.add(format!("cannot accept a connection: {error}"));
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(server.limits.timeout));
        let connection =
            open.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router.clone())));
        tokio::spawn(async move { (connection.await, place) });
    }
}

/// Closing with the request unread would reset the connection, and the client would miss the answer.
async fn refuse(mut stream: TcpStream) -> std::io::Result<u64> {
    stream.write_all(BUSY).await?;
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
