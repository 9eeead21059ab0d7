//! The stdio transport: a line of JSON for each message, with many calls in flight on one process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::incoming::{Incoming, too_large};
use super::link::{Request, Signals, cancellation};
use super::process::Process;
use super::{Answer, Failure, Launch, ProgressSender, Tail};
use crate::json::{self, MAX_MESSAGE_BYTES};

const QUEUED_LINES: usize = 256;
/// How long a server gets to exit once its input is closed, and its output to drain once it has exited.
const GRACE: Duration = Duration::from_millis(500);

pub struct Stdio {
    shared: Arc<Shared>,
    _stop: DropGuard,
}

struct Shared {
    lines: mpsc::Sender<Line>,
    /// `None` once the process has ended.
    waiting: Mutex<Option<HashMap<u64, Waiter>>>,
    signals: Arc<Signals>,
    log: Arc<Tail>,
}

struct Line {
    request: Option<u64>,
    text: String,
}

struct Waiter {
    answer: oneshot::Sender<Result<Answer, Failure>>,
    progress: Option<ProgressSender>,
    is_written: bool,
}

impl Stdio {
    pub fn start(launch: &Launch, log: Arc<Tail>, signals: Arc<Signals>, tasks: &TaskTracker) -> Result<Self, Failure> {
        let process = launch.spawn().map_err(|cause| {
            let place = launch.cwd.as_ref().map(|folder| format!(" in {folder}")).unwrap_or_default();
            Failure::NotRun(format!("cannot be started: {}{place}: {cause}", launch.command))
        })?;
        let (lines, queued) = mpsc::channel(QUEUED_LINES);
        let shared = Arc::new(Shared { lines, waiting: Mutex::new(Some(HashMap::new())), signals, log });
        let stop = CancellationToken::new();
        tasks.spawn(shared.clone().run(process, queued, stop.clone()));
        Ok(Self { shared, _stop: stop.drop_guard() })
    }

    pub async fn exchange(&self, request: Request<'_>) -> Result<Answer, Failure> {
        let (answer, answered) = oneshot::channel();
        let waiter = Waiter { answer, progress: request.progress.cloned(), is_written: false };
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
    async fn run(self: Arc<Self>, mut process: Process, queued: mpsc::Receiver<Line>, stop: CancellationToken) {
        let child = &mut process.child;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return self.end("has no pipes".into());
        };
        let mut logging = tokio::spawn(keep_log(stderr, self.log.clone()));
        let mut reading = std::pin::pin!(self.read(stdout));
        let complaint = tokio::select! {
            complaint = &mut reading => complaint,
            // A grandchild may hold the pipe open, so the end of the output is not the only sign.
            _ = child.wait() => timeout(GRACE, reading).await.unwrap_or_default(),
            () = self.write(stdin, queued) => timeout(GRACE, reading).await.unwrap_or_default(),
            () = stop.cancelled() => None,
        };
        let exit = timeout(GRACE, child.wait()).await.ok().and_then(Result::ok);
        _ = timeout(GRACE, &mut logging).await;
        logging.abort();
        self.end(
            complaint
                .or(exit.map(|status| format!("has exited ({status})")))
                .unwrap_or_else(|| "closed its pipes".into()),
        );
    }

    fn end(&self, reason: String) {
        self.signals.close(reason.clone());
        for waiter in self.waiting.lock().take().unwrap_or_default().into_values() {
            let failure = if waiter.is_written { Failure::Lost } else { Failure::NotRun };
            _ = waiter.answer.send(Err(failure(reason.clone())));
        }
    }

    /// Returns when the server no longer reads.
    async fn write(&self, stdin: ChildStdin, mut queued: mpsc::Receiver<Line>) {
        let mut stdin = BufWriter::new(stdin);
        while let Some(line) = queued.recv().await {
            let mark =
                |id| self.with_waiting(|waiting| waiting.get_mut(&id).map(|waiter| waiter.is_written = true)).flatten();
            let mut written = Ok(());
            // A request that was cancelled while it queued must never run.
            if line.request.is_none_or(|id| mark(id).is_some()) {
                written = stdin.write_all((json::on_one_line(line.text) + "\n").as_bytes()).await;
            }
            if written.is_err() || (queued.is_empty() && stdin.flush().await.is_err()) {
                return;
            }
        }
    }

    /// Returns when the output ends, or with a complaint about it.
    async fn read(&self, stdout: ChildStdout) -> Option<String> {
        let mut stdout = BufReader::with_capacity(64 << 10, stdout);
        loop {
            let mut line = Vec::new();
            (&mut stdout)
                .take(MAX_MESSAGE_BYTES as u64 + 2)
                .read_until(b'\n', &mut line)
                .await
                .ok()
                .filter(|length| *length > 0)?;
            if line.trim_ascii_end().len() > MAX_MESSAGE_BYTES {
                return Some(too_large());
            }
            match str::from_utf8(&line).ok().and_then(Incoming::read) {
                Some(incoming) => self.deliver(incoming),
                // Many servers print a banner where only messages belong.
                None => self.log.push(&line),
            }
        }
    }

    fn deliver(&self, incoming: Incoming) {
        match incoming {
            Incoming::Reply { id, answer } => {
                _ = id.and_then(|id| self.take_waiter(id)).map(|waiter| waiter.answer.send(answer))
            }
            // Other calls share this pipe, so a client that lags far behind loses frames and holds nobody up.
            Incoming::Progress { token, params } => {
                _ = self.with_waiting(|waiting| {
                    waiting.get(&token)?.progress.as_ref().map(|progress| progress.send_or_drop(&params))
                })
            }
            Incoming::ToolsChanged => self.signals.tools_changed.notify_one(),
            Incoming::Question(reply) => self.tell(reply),
            Incoming::Other => {}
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

async fn keep_log(stderr: ChildStderr, log: Arc<Tail>) {
    let mut stderr = BufReader::new(stderr);
    while let Ok(bytes @ [_, ..]) = stderr.fill_buf().await {
        let length = bytes.len();
        log.push(bytes);
        stderr.consume(length);
    }
}
