//! What a door hands to the gate, and what it gets back.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::passage::Passage;
use super::{Action, Client, Outcome, Requester};
use crate::audit::Companion;
use crate::costs::Spend;
use crate::ids::{ApprovalId, RunId};
use crate::resource::Named;
use crate::time::Time;
use crate::{Error, Gatehouse, Result, json};

#[derive(Default)]
pub struct Call {
    pub action: Action,
    /// The name that clients see, `connection/tool`, the tool's id, or a bare name that only one tool has.
    /// Likewise of a prompt. Of a resource or a template, its URI.
    pub tool: String,
    pub arguments: Option<Box<RawValue>>,
    /// What the upstream should get in `_meta`.
    pub meta: Option<Box<RawValue>>,
    /// Gets the `params` of each progress notification.
    pub progress: Option<mpsc::Sender<String>>,
    /// Without one, the upstream's questions are refused and its log messages dropped.
    pub client: Option<Client>,
    /// The `Mcp-Param-*` headers that came with it, if its protocol has them. They must agree with the arguments.
    pub param_headers: Option<Vec<(HeaderName, HeaderValue)>>,
    /// Dropping the call's future does not cancel it; this does.
    pub cancel: CancellationToken,
    /// With this, a call that needs approval waits a while for it, or until this is cancelled.
    pub hold: Option<CancellationToken>,
    /// Can only shorten the connection's own.
    pub timeout: Option<Duration>,
}

pub struct CallReport {
    pub run_id: RunId,
    /// `None` for a user or key acting as itself.
    pub agent: Option<Named>,
    pub tool: Option<Named>,
    pub started_at: Time,
    pub ended_at: Time,
    pub outcome: Outcome,
    pub spend: Spend,
}

/// What a plan's run commits with its call, so that after a crash it knows how far the call had got.
pub(crate) trait Escort: Send + Sync {
    /// Can decline the call.
    fn with_decision(&self) -> Arc<dyn Companion>;
    fn with_outcome(&self, outcome: &Outcome, spend: &Spend) -> Arc<dyn Companion>;
}

impl Call {
    pub fn of_resource(action: Action, uri: String) -> Self {
        Self { action, arguments: Some(json::raw(&serde_json::json!({"uri": uri}))), tool: uri, ..Self::default() }
    }

    /// The bytes of the parts that may be large.
    pub(super) fn size(&self) -> usize {
        self.tool.len() + self.arguments().get().len() + self.meta.as_ref().map_or(0, |meta| meta.get().len())
    }

    pub(super) fn arguments(&self) -> &RawValue {
        self.arguments.as_deref().unwrap_or(json::empty_object())
    }
}

impl Gatehouse {
    /// An `Err` is about the caller's credential or our own failure. All else is in the report.
    pub async fn call(self: &Arc<Self>, requester: Requester, call: Call) -> Result<CallReport> {
        self.start_call(requester, call, ()).await
    }

    /// The call is a task of its own, so once it has its entry it gets its outcome, whatever the client does.
    /// `companion` is dropped when it ends.
    pub fn start_call<T: Send + 'static>(
        self: &Arc<Self>,
        requester: Requester,
        call: Call,
        companion: T,
    ) -> impl Future<Output = Result<CallReport>> + use<T> {
        let house = self.clone();
        self.detach(async move { (Passage::new(&house, &requester, &call).run().await, companion).0 })
    }

    /// `request` is the one that the call has been waiting on, if any.
    pub(crate) async fn call_escorted(
        &self,
        requester: Requester,
        call: Call,
        escort: Arc<dyn Escort>,
        request: Option<ApprovalId>,
    ) -> Result<CallReport> {
        let mut passage = Passage::new(self, &requester, &call);
        (passage.escort, passage.holding.request) = (Some(escort), request);
        Box::pin(passage.run()).await
    }

    pub(super) fn detach<F>(&self, passage: F) -> impl Future<Output = Result<CallReport>> + use<F>
    where
        F: Future<Output = Result<CallReport>> + Send + 'static,
    {
        // Boxed, or the runtime would copy this large future five times.
        let running = self.calls.spawn(Box::pin(passage));
        async { running.await.map_err(Error::internal)? }
    }
}
