//! Keeps one upstream connected: starts it, lists what it offers, watches its health, and starts it again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::link::Link;
use super::{Check, Endpoint, Failure, Upstream, notices};
use crate::catalog::{OfferKind, Synced};
use crate::time::Time;

pub const RETIRED: &str = "was changed or stopped meanwhile";

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A call waits out a back-off up to this long; a longer one fails it at once.
const BRIEF_BACKOFF: Duration = Duration::from_secs(1);
/// A server that stayed up this long starts its back-off afresh.
const STABLE_AFTER: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_secs(30);
/// A server that says its tools have changed after every listing must not keep us busy.
const CHECK_AT_MOST_EVERY: Duration = Duration::from_millis(200);
/// `npx` and `uvx` download a server the first time that they start it.
const TIME_TO_START: Duration = Duration::from_secs(120);

/// Some servers open a stream only with its first event, and some take long over their resources. The tools
/// wait no longer than this for either.
const TIME_TO_LISTEN: Duration = Duration::from_secs(1);
const TIME_TO_LIST_OTHERS: Duration = Duration::from_secs(10);

/// For each kind that a server has: its definitions as JSON text, or why it did not list them.
pub type Listings = HashMap<OfferKind, Result<Vec<String>, String>>;

pub trait ToolStore: Send + Sync + 'static {
    fn store(&self, listings: Listings) -> impl Future<Output = crate::Result<Synced>> + Send;
}

impl Upstream {
    /// Runs until the upstream is retired. Its processes are tasks of `tasks`, so that shutdown waits for them.
    pub async fn supervise(self: Arc<Self>, store: impl ToolStore, tasks: TaskTracker) {
        self.retired.run_until_cancelled(self.keep_connected(&store, &tasks)).await;
        self.health.send_modify(|health| {
            (health.link, health.problem, health.is_backing_off) = (None, Some(RETIRED.into()), true);
        });
    }

    async fn keep_connected(&self, store: &impl ToolStore, tasks: &TaskTracker) {
        let is_process = matches!(self.endpoint, Endpoint::Stdio(_));
        let mut backoff = FIRST_BACKOFF;
        loop {
            let mut checks = self.take_checks();
            let problem = match self.start(store, tasks, &mut checks).await {
                Ok((link, _following)) => {
                    let started = Instant::now();
                    let problem = self.watch(&link, store, &mut checks).await;
                    backoff = if started.elapsed() > STABLE_AFTER { FIRST_BACKOFF } else { backoff };
                    problem
                }
                Err(problem) => {
                    self.health.send_modify(|health| {
                        (health.problem, health.failed_starts) = (Some(problem.clone()), health.failed_starts + 1)
                    });
                    problem
                }
            };
            self.health.send_modify(|health| {
                (health.link, health.problem) = (None, Some(problem.clone()));
                health.is_backing_off = is_process && backoff > BRIEF_BACKOFF;
            });
            checks.into_iter().for_each(|check| _ = check.send(Err(problem.clone())));
            tokio::select! {
                () = sleep(backoff) => {}
                () = self.check_wanted.notified() => {}
                // Dialing is cheap, so a server that is back serves the very next call.
                () = self.call_waiting.notified(), if !is_process => {}
            }
            backoff = LONGEST_BACKOFF.min(backoff * 2);
            self.health.send_modify(|health| health.is_backing_off = false);
        }
    }

    async fn start(
        &self,
        store: &impl ToolStore,
        tasks: &TaskTracker,
        checks: &mut Vec<Check>,
    ) -> Result<(Arc<Link>, AbortOnDropHandle<()>), String> {
        let patience = match self.endpoint {
            Endpoint::Stdio(_) => self.timeout.max(TIME_TO_START),
            Endpoint::Http(_) | Endpoint::Local(_) => self.timeout,
        };
        let link = Arc::new(within(patience, Link::open(&self.endpoint, &self.log, tasks)).await?);
        let following = AbortOnDropHandle::new(tasks.spawn(notices::follow(link.clone(), self.watches.clone())));
        _ = timeout(TIME_TO_LISTEN, link.signals.listening.cancelled()).await;
        self.list(&link, store, checks).await?;
        Ok((link, following))
    }

    /// Returns why the link is no longer of use.
    async fn watch(&self, link: &Arc<Link>, store: &impl ToolStore, checks: &mut Vec<Check>) -> String {
        let mut has_failed_once = false;
        loop {
            tokio::select! {
                reason = link.signals.closed() => return reason,
                () = async { sleep(CHECK_AT_MOST_EVERY).await; link.signals.lists_changed.notified().await } => {}
                () = self.check_wanted.notified() => {}
                () = sleep(CHECK_EVERY) => {}
            }
            *checks = self.take_checks();
            match self.list(link, store, checks).await {
                Ok(()) => has_failed_once = false,
                Err(_) if !link.is_open() && !checks.is_empty() => {
                    // The server may be back with a new session, so those who asked get the next attempt's word.
                    self.checks.lock().append(checks);
                    self.check_wanted.notify_one();
                }
                Err(problem) if has_failed_once => return problem,
                // It may only be busy, and a restart would lose its state.
                Err(problem) => {
                    has_failed_once = true;
                    checks.drain(..).for_each(|check| _ = check.send(Err(problem.clone())));
                    self.health.send_modify(|health| health.problem = Some(problem));
                }
            }
        }
    }

    /// Listing is also the health check: every revision has it, and it shows changes that nobody announced.
    async fn list(&self, link: &Arc<Link>, store: &impl ToolStore, checks: &mut Vec<Check>) -> Result<(), String> {
        let tools = within(self.timeout, link.list(OfferKind::Tool)).await?;
        let others = OfferKind::ALL
            .into_iter()
            .filter(|kind| *kind != OfferKind::Tool && link.declares(kind.capability(), None));
        let patience = self.timeout.min(TIME_TO_LIST_OTHERS);
        let others = join_all(others.map(|kind| async move { (kind, within(patience, link.list(kind)).await) })).await;
        let stored = store
            .store(others.into_iter().chain([(OfferKind::Tool, Ok(tools))]).collect())
            .await
            .inspect_err(crate::Error::log_cause);
        self.health.send_modify(|health| {
            (health.link, health.problem, health.last_seen) = (Some(link.clone()), None, Some(Time::now()));
            match &stored {
                Ok(synced) => health.skipped_tools.clone_from(&synced.skipped),
                Err(error) => health.skipped_tools = vec![format!("its tools could not be stored: {error}")],
            }
        });
        let stored = stored.map_err(|error| format!("answered, but {error}"));
        checks.drain(..).for_each(|check| _ = check.send(stored.clone()));
        Ok(())
    }

    fn take_checks(&self) -> Vec<Check> {
        std::mem::take(&mut self.checks.lock())
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, String> {
    timeout(patience, work).await.unwrap_or(Err(Failure::TimedOut(patience))).map_err(|failure| failure.to_string())
}
