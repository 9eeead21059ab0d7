//! The stdio transport: a line of JSON for each message, with many calls in flight on one process.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::incoming::{Incoming, too_large};
use super::pipe::{FarEnd, Line, Pipe, Shared};
use super::process::Process;
use super::signals::Signals;
use super::{Failure, Launch, Tail};
use crate::json::{self, MAX_MESSAGE_BYTES};

/// How long a server gets to exit once its input is closed, and its output to drain once it has exited.
const GRACE: Duration = Duration::from_millis(500);

pub fn start(launch: &Launch, log: Arc<Tail>, signals: Arc<Signals>, tasks: &TaskTracker) -> Result<Pipe, Failure> {
    let process = launch.spawn().map_err(|cause| {
        let place = launch.cwd.as_ref().map(|folder| format!(" in {folder}")).unwrap_or_default();
        Failure::NotRun(format!("cannot be started: {}{place}: {cause}", launch.command))
    })?;
    let (pipe, far_end) = Pipe::new(signals);
    tasks.spawn(run(process, far_end, log));
    Ok(pipe)
}

async fn run(mut process: Process, FarEnd { shared, queued, stop }: FarEnd, log: Arc<Tail>) {
    let child = &mut process.child;
    let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return shared.end("has no pipes".into());
    };
    let mut logging = tokio::spawn(keep_log(stderr, log.clone()));
    let mut reading = std::pin::pin!(read(&shared, stdout, &log));
    let complaint = tokio::select! {
        complaint = &mut reading => complaint,
        // A grandchild may hold the pipe open, so the end of the output is not the only sign.
        _ = child.wait() => timeout(GRACE, reading).await.unwrap_or_default(),
        () = write(&shared, stdin, queued) => timeout(GRACE, reading).await.unwrap_or_default(),
        () = stop.cancelled() => None,
    };
    let exit = timeout(GRACE, child.wait()).await.ok().and_then(Result::ok);
    _ = timeout(GRACE, &mut logging).await;
    logging.abort();
    shared.end(
        complaint.or(exit.map(|status| format!("has exited ({status})"))).unwrap_or_else(|| "closed its pipes".into()),
    );
}

/// Returns when the server no longer reads.
async fn write(shared: &Shared, stdin: ChildStdin, mut queued: mpsc::Receiver<Line>) {
    let mut stdin = BufWriter::new(stdin);
    while let Some(line) = queued.recv().await {
        let mut written = Ok(());
        if shared.release(&line) {
            written = stdin.write_all((json::on_one_line(line.text) + "\n").as_bytes()).await;
        }
        if written.is_err() || (queued.is_empty() && stdin.flush().await.is_err()) {
            return;
        }
    }
}

/// Returns when the output ends, or with a complaint about it.
async fn read(shared: &Shared, stdout: ChildStdout, log: &Tail) -> Option<String> {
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
            Some(incoming) => shared.deliver(incoming),
            // Many servers print a banner where only messages belong.
            None => log.push(&line),
        }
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
