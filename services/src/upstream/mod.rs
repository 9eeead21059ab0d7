//! The MCP servers behind the gate. Each has a task of its own, so one that is down harms only its own calls.

mod audience;
mod egress;
mod http;
mod incoming;
mod link;
mod notices;
mod pipe;
mod process;
mod reader;
mod signals;
mod sse;
mod stdio;
mod supervisor;
mod twin;
mod watches;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
pub use audience::{Attendant, Audience, Question, Remark};
pub use egress::{Client, Egress, innermost_cause, tls_provider};
pub use http::HttpEndpoint;
use link::Link;
pub use process::{Launch, Tail};
pub use supervisor::{Listings, ToolStore};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
pub use watches::Subscriber;
use watches::Watches;

use crate::catalog::{Resources, Synced};
use crate::gate::Permit;
use crate::secrets::Redactor;
use crate::time::Time;

/// Passes on the `params` of each progress notification, as JSON text.
#[derive(Clone)]
pub struct ProgressSender {
    pub frames: mpsc::Sender<String>,
    pub redactor: Arc<Redactor>,
}

impl ProgressSender {
    async fn send(&self, params: &str) {
        _ = self.frames.send(self.redactor.json(params).into()).await;
    }

    fn send_or_drop(&self, params: &str) {
        _ = self.frames.try_send(self.redactor.json(params).into());
    }
}

/// A server inside this process.
#[async_trait::async_trait]
pub trait InProcess: Send + Sync {
    /// Equal for two servers that behave alike.
    fn identity(&self) -> String;
    async fn list_tools(&self) -> Result<Vec<String>, Failure>;
    async fn call_tool(&self, permit: &Permit<'_>) -> Result<Answer, Failure>;
}

#[derive(Clone)]
pub struct Local(pub Arc<dyn InProcess>);

impl PartialEq for Local {
    fn eq(&self, other: &Self) -> bool {
        self.0.identity() == other.0.identity()
    }
}

/// Where a server is, with its secrets filled in.
#[derive(PartialEq)]
pub enum Endpoint {
    Stdio(Launch),
    Http(HttpEndpoint),
    Local(Local),
}

/// A JSON-RPC reply's `result` or `error`, as JSON text.
#[derive(Debug)]
pub enum Answer {
    Result(String),
    Error(String),
}

/// Each text completes "the NAME server ...". It may quote the upstream, so redact it before showing it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The request certainly did not run.
    #[error("{0}")]
    NotRun(String),
    /// The request did not run, and may be sent again in a new session.
    #[error("has forgotten its session")]
    SessionGone,
    /// The request may have run.
    #[error("{0}")]
    Lost(String),
    #[error("did not answer within {} s", .0.as_secs())]
    TimedOut(Duration),
}

#[derive(Clone, Default)]
pub struct Health {
    link: Option<Arc<Link>>,
    /// Why the last attempt to reach it failed. `None` once it answers.
    pub problem: Option<String>,
    pub last_seen: Option<Time>,
    /// Tools that it offers and Gatehouse cannot, each with the reason.
    pub skipped_tools: Vec<String>,
    failed_starts: u64,
    is_backing_off: bool,
}

impl Health {
    /// Whether the first attempt to reach it has ended, well or badly.
    pub fn is_known(&self) -> bool {
        self.last_seen.is_some() || self.problem.is_some()
    }

    pub fn protocol(&self) -> Option<&'static str> {
        self.link.as_ref().map(|link| link.revision.name())
    }

    pub fn is_sse(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.is_sse)
    }

    fn open_link(&self) -> Option<Arc<Link>> {
        self.link.clone().filter(|link| link.is_open())
    }
}

type Check = oneshot::Sender<Result<Synced, String>>;

pub struct Upstream {
    pub endpoint: Endpoint,
    pub timeout: Duration,
    /// The last things that a stdio server wrote to its standard error.
    pub log: Arc<Tail>,
    /// Tools created and updated since a sync was last asked for.
    pub unreported: parking_lot::Mutex<(usize, usize)>,
    /// As it last listed them.
    pub resources: ArcSwapOption<Resources>,
    watches: Arc<Watches>,
    health: watch::Sender<Health>,
    call_waiting: Notify,
    checks: parking_lot::Mutex<Vec<Check>>,
    check_wanted: Notify,
    retired: CancellationToken,
}

impl Upstream {
    /// Nothing is contacted until `supervise` runs.
    pub fn new(endpoint: Endpoint, timeout: Duration, replaces: Option<&Self>, shutdown: &CancellationToken) -> Self {
        Self {
            endpoint,
            timeout,
            log: Arc::default(),
            unreported: parking_lot::Mutex::default(),
            resources: ArcSwapOption::empty(),
            watches: replaces.map(|old| old.watches.clone()).unwrap_or_default(),
            health: watch::Sender::default(),
            call_waiting: Notify::new(),
            checks: parking_lot::Mutex::default(),
            check_wanted: Notify::new(),
            retired: shutdown.child_token(),
        }
    }

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    pub fn is_known(&self) -> bool {
        self.health.borrow().is_known()
    }

    pub fn has_subscribers(&self) -> bool {
        !self.watches.wanted.borrow().is_empty()
    }

    /// Lists its tools again soon, with nobody waiting.
    pub fn recheck(&self) {
        self.check_wanted.notify_one();
    }

    pub async fn until_known(&self) {
        _ = self.health.subscribe().wait_for(Health::is_known).await;
    }

    /// Lists the server's tools now, without waiting for a back-off to end.
    pub async fn check(&self) -> Result<Synced, String> {
        let (check, checked) = oneshot::channel();
        self.checks.lock().push(check);
        self.check_wanted.notify_one();
        let checked = self.retired.run_until_cancelled(checked).await.and_then(Result::ok);
        checked.unwrap_or_else(|| Err(supervisor::RETIRED.into()))
    }

    /// Stops supervising it. Calls in flight finish; the process ends with the last of them.
    pub fn retire(&self) {
        self.retired.cancel();
    }

    /// Sends the permitted call at most once. Dropping the future cancels it at the upstream.
    pub async fn send(&self, permit: Permit<'_>) -> Result<Answer, Failure> {
        let timeout = permit.timeout().map_or(self.timeout, |asked| asked.min(self.timeout));
        let mut is_sent = false;
        let answer = {
            let mut send = std::pin::pin!(async {
                for _ in 0..2 {
                    let link = self.link().await?;
                    if let Some((subscriber, name)) = permit.subscription() {
                        return Ok(Box::pin(self.watches.subscribe(subscriber, permit.tool_name(), name)).await);
                    }
                    is_sent = true;
                    match link.send(&permit).await {
                        Err(Failure::SessionGone) => is_sent = false,
                        other => return other,
                    }
                }
                Err(Failure::NotRun("forgets each new session".into()))
            });
            loop {
                match tokio::time::timeout(timeout, &mut send).await {
                    Err(_) if permit.audience().attendant.as_ref().is_some_and(|it| it.excuses_delay()) => {}
                    answer => break answer,
                }
            }
        };
        match answer {
            Ok(answer) => answer,
            Err(_) if is_sent => Err(Failure::TimedOut(timeout)),
            Err(_) => Err(Failure::NotRun(format!("did not accept a connection within {} s", timeout.as_secs()))),
        }
    }

    async fn link(&self) -> Result<Arc<Link>, Failure> {
        let failed_before = {
            let health = self.health.borrow();
            match health.open_link() {
                Some(link) => return Ok(link),
                None => health.failed_starts,
            }
        };
        self.call_waiting.notify_one();
        let settled = |health: &Health| {
            health.open_link().is_some() || health.is_backing_off || health.failed_starts > failed_before
        };
        _ = self.health.subscribe().wait_for(settled).await;
        let health = self.health.borrow();
        health.open_link().ok_or_else(|| Failure::NotRun(health.problem.clone().unwrap_or_else(|| "is down".into())))
    }
}
