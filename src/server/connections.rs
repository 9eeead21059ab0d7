//! Accepts connections, with a bound on their number and on how slowly a request may come.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::{Service, ServiceExt};
use tower_http::timeout::DeadlineBody;

/// For a request's head, for its body, and for the next request on an idle connection.
pub const REQUEST_PATIENCE: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 128 << 10;
const MAX_CONNECTIONS: u64 = 10_000;
/// A call also needs a connection to its upstream, and the database needs some.
const FILES_PER_CONNECTION: u64 = 3;
const FULL: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// Returns once `stop` is cancelled and every request in progress has been answered.
pub async fn serve<S>(mut listener: TcpListener, service: S, stop: CancellationToken)
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    let files = rlimit::increase_nofile_limit(MAX_CONNECTIONS * FILES_PER_CONNECTION).unwrap_or(u64::MAX);
    let (most, open) = (MAX_CONNECTIONS.min(files / FILES_PER_CONNECTION), TaskTracker::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(REQUEST_PATIENCE).max_header_size(MAX_HEAD_BYTES);
    // A connection keeps its buffer, which would otherwise grow to 400 KiB.
    http.max_buf_size(MAX_HEAD_BYTES);
    while let Some((mut stream, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        if open.len() as u64 >= most {
            // A new socket has room for it, so this does not wait for the client.
            _ = stream.write_all(FULL).await;
            continue;
        }
        _ = stream.set_nodelay(true);
        let (service, stop) = (service.clone(), stop.child_token());
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            service.clone().oneshot(request.map(|body| Body::new(DeadlineBody::new(REQUEST_PATIENCE, body))))
        });
        let connection = http.serve_connection(TokioIo::new(stream), service);
        open.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        });
    }
    drop(listener);
    open.close();
    open.wait().await;
}
