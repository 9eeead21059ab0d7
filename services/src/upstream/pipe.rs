//! Many calls in flight on one channel in each direction: a process's pipes, or the older HTTP+SSE transport.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::incoming::Incoming;
use super::link::{Request, cancellation};
use super::signals::{Channel, Response, Signals};
use super::{Answer, Failure};

const QUEUED_LINES: usize = 256;

pub struct Pipe {
    shared: Arc<Shared>,
    _stop: DropGuard,
}

/// What a transport needs to carry a pipe's messages until it is dropped.
pub struct FarEnd {
    pub shared: Arc<Shared>,
    pub queued: mpsc::Receiver<Line>,
    pub stop: CancellationToken,
}

pub struct Shared {
    lines: mpsc::Sender<Line>,
    /// `None` once the channel has ended.
    waiting: Mutex<Option<HashMap<u64, Waiter>>>,
    signals: Arc<Signals>,
}

pub struct Line {
    pub request: Option<u64>,
    pub text: String,
}

struct Waiter {
    answer: oneshot::Sender<Result<Answer, Failure>>,
    is_written: bool,
}

impl Pipe {
    pub fn new(signals: Arc<Signals>) -> (Self, FarEnd) {
        let ((lines, queued), stop) = (mpsc::channel(QUEUED_LINES), CancellationToken::new());
        let shared = Arc::new(Shared { lines, waiting: Mutex::new(Some(HashMap::new())), signals });
        (Self { shared: shared.clone(), _stop: stop.clone().drop_guard() }, FarEnd { shared, queued, stop })
    }

    pub async fn exchange(&self, request: Request<'_>) -> Result<Answer, Failure> {
        let (answer, answered) = oneshot::channel();
        let waiter = Waiter { answer, is_written: false };
        let gone = || Failure::NotRun(self.shared.signals.reason());
        self.shared.with_waiting(|waiting| waiting.insert(request.id, waiter)).ok_or_else(gone)?;
        let _abandon = Abandon { shared: &self.shared, id: request.id, tells_server: request.is_cancellable };
        _ = self.shared.lines.send(Line { request: Some(request.id), text: request.body }).await;
        answered.await.unwrap_or_else(|_| Err(Failure::Lost(self.shared.signals.reason())))
    }

    pub fn tell(&self, notification: String) {
        self.shared.tell(notification);
    }
}

/// Withdraws a request whose answer nobody waits for any more.
struct Abandon<'a> {
    shared: &'a Shared,
    id: u64,
    tells_server: bool,
}

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        if self.shared.take_waiter(self.id).is_some_and(|waiter| waiter.is_written && self.tells_server) {
            self.shared.tell(cancellation(self.id));
        }
    }
}

impl Shared {
    /// Whether the line is still to be written. A request that was cancelled while it queued must never run.
    pub fn release(&self, line: &Line) -> bool {
        let mark =
            |id| self.with_waiting(|waiting| waiting.get_mut(&id).map(|waiter| waiter.is_written = true)).flatten();
        line.request.is_none_or(|id| mark(id).is_some())
    }

    pub fn deliver(&self, incoming: Incoming) {
        if let Incoming::Reply { id, answer } = incoming {
            _ = id.and_then(|id| self.take_waiter(id)).map(|waiter| waiter.answer.send(answer));
            return;
        }
        match self.signals.hear(incoming, Channel::Shared) {
            Some(Response::Now(reply)) => self.tell(reply),
            Some(Response::Later(reply)) => {
                let lines = self.lines.clone();
                tokio::spawn(async move { _ = lines.send(Line { request: None, text: reply.await }).await });
            }
            None => {}
        }
    }

    pub fn end(&self, reason: String) {
        self.signals.close(reason.clone());
        for waiter in self.waiting.lock().take().unwrap_or_default().into_values() {
            let failure = if waiter.is_written { Failure::Lost } else { Failure::NotRun };
            _ = waiter.answer.send(Err(failure(reason.clone())));
        }
    }

    fn tell(&self, text: String) {
        _ = self.lines.try_send(Line { request: None, text });
    }

    fn take_waiter(&self, id: u64) -> Option<Waiter> {
        self.with_waiting(|waiting| waiting.remove(&id)).flatten()
    }

    fn with_waiting<T>(&self, work: impl FnOnce(&mut HashMap<u64, Waiter>) -> T) -> Option<T> {
        self.waiting.lock().as_mut().map(work)
    }
}
