//! The HTTP+SSE transport of 2024-11-05: one stream brings every message, and names the address that takes ours.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use http::StatusCode;
use sse_stream::Sse;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;

use super::http::Http;
use super::incoming::{Incoming, too_large};
use super::pipe::{FarEnd, Line, Pipe, Shared};
use super::reader::Break;
use super::signals::Signals;
use super::{Failure, HttpEndpoint};

/// `None` if the server does not speak it.
pub async fn start(
    endpoint: &HttpEndpoint,
    signals: Arc<Signals>,
    tasks: &TaskTracker,
) -> Result<Option<Pipe>, Failure> {
    let http = Arc::new(Http::new(endpoint, signals.clone())?);
    let Ok(Some(body)) = http.open_stream(None, None).await else { return Ok(None) };
    let mut events =
        http.reader.events(body).filter(|event| std::future::ready(!matches!(event, Ok(Sse { data: None, .. }))));
    let Some(Ok(Sse { event: Some(name), data: Some(address), .. })) = events.next().await else { return Ok(None) };
    if name != "endpoint" {
        return Ok(None);
    }
    if !http.move_to(address.trim()) {
        return Err(Failure::NotRun("wants its messages at another origin, where its credentials must not go".into()));
    }
    let (pipe, FarEnd { shared, queued, stop }) = Pipe::new(signals);
    tasks.spawn(async move {
        let reason = tokio::select! {
            reason = read(&shared, events) => reason,
            _ = stop.run_until_cancelled(write(&shared, &http, queued)) => "was disconnected".into(),
        };
        shared.end(reason);
    });
    Ok(Some(pipe))
}

async fn read(shared: &Shared, mut events: impl Stream<Item = Result<Sse, Break>> + Unpin) -> String {
    loop {
        match events.next().await {
            Some(Ok(event)) => {
                event.data.as_deref().and_then(Incoming::read).into_iter().for_each(|it| shared.deliver(it))
            }
            Some(Err(Break::TooLarge)) => return too_large(),
            Some(Err(Break::Cut(_))) | None => return "ended its stream".into(),
        }
    }
}

async fn write(shared: &Arc<Shared>, http: &Arc<Http>, mut queued: mpsc::Receiver<Line>) {
    let mut requests = JoinSet::new();
    while let Some(line) = queued.recv().await {
        while requests.try_join_next().is_some() {}
        let is_request = line.request.is_some();
        let posting = post(shared.clone(), http.clone(), line);
        // Some servers do a request's work before they accept it, and that must not hold up the others.
        if is_request { _ = requests.spawn(posting) } else { posting.await }
    }
}

async fn post(shared: Arc<Shared>, http: Arc<Http>, line: Line) {
    if !shared.release(&line) {
        return;
    }
    let failure = match http.tell(line.text, None).await {
        Ok(status) if status.is_success() => return,
        Ok(StatusCode::NOT_FOUND) => http.lose_session(),
        Ok(status) if status.is_client_error() => Failure::NotRun(format!("answered HTTP {status}")),
        Ok(status) => Failure::Lost(format!("answered HTTP {status}")),
        Err(failure) => failure,
    };
    shared.deliver(Incoming::Reply { id: line.request, answer: Err(failure) });
}
