//! Runs an approved call by its request's id: on `execute`, and when a client polls its task.

use std::sync::Arc;
use std::time::Duration;

use super::held::{Holding, ended};
use super::passage::Passage;
use super::{Action, Call, CallReport, Outcome, Requester};
use crate::access::{Caller, Right, TokenScope};
use crate::approvals::ApprovalStatus;
use crate::catalog::OfferKind;
use crate::database::rows::approval::Model;
use crate::ids::{ApprovalId, OrganizationId};
use crate::json::Object;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

/// How long a poll waits for the call that it started. A slower one goes on, and a later poll gets it.
const POLL_PATIENCE: Duration = Duration::from_secs(2);

/// A request as the tasks extension shows it.
pub struct Task {
    pub id: ApprovalId,
    pub run_id: crate::ids::RunId,
    pub created_at: Time,
    pub updated_at: Time,
    pub expires_at: Time,
    pub state: TaskState,
}

pub enum TaskState {
    /// With words for the person at the client.
    Working(String),
    Over(Outcome),
    Cancelled,
}

impl Gatehouse {
    /// For the request's own caller, and for whoever may act as an agent. The call passes the gate as its caller.
    pub async fn execute_approval(
        self: &Arc<Self>,
        caller: &Caller,
        organization: OrganizationId,
        id: ApprovalId,
    ) -> Result<CallReport> {
        let snapshot = self.snapshot_of_member(caller, organization).await?;
        let row = self.request_row(organization, id).await?;
        let is_own = (caller.id() == row.caller_id && row.request.is_for(caller)) || row.request.origin.is(caller);
        match is_own {
            true => caller.require_scope(TokenScope::Run)?,
            false => caller.require(&snapshot, Right::ActAsAgent)?,
        }
        if row.request.origin.is_step() {
            return Err(Error::Conflict("this call belongs to a plan's run, which goes on by itself".into()));
        }
        if !row.takes_repeats() {
            return Err(Error::Conflict(format!("the request is {} already", row.status_now())));
        }
        self.resume_request(&row, (!is_own).then(|| caller.party().actor)).await?.await
    }

    /// Polling is what sends an approved call, so one whose client has gone never runs.
    pub async fn poll_task(self: &Arc<Self>, requester: &Requester, id: ApprovalId) -> Result<Task> {
        let row = self.own_request(requester, id).await?;
        if row.status_now() == ApprovalStatus::Approved {
            match self.resume_request(&row, None).await {
                Ok(running) => _ = tokio::time::timeout(POLL_PATIENCE, running).await,
                Err(Error::Conflict(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.task(requester, id).await
    }

    /// The task as it stands.
    pub async fn task(&self, requester: &Requester, id: ApprovalId) -> Result<Task> {
        let row = self.own_request(requester, id).await?;
        let state = match row.status_now() {
            ApprovalStatus::Pending => {
                TaskState::Working(format!("Waiting for a person to approve: {}", self.approval_url(id)))
            }
            ApprovalStatus::Approved | ApprovalStatus::Executing => TaskState::Working("Approved, and running.".into()),
            ApprovalStatus::Cancelled if self.request_contents(&row).await?.1.is_none() => TaskState::Cancelled,
            _ => {
                self.note_delivery(&row).await?;
                TaskState::Over(self.outcome_of(&row).await?)
            }
        };
        Ok(Task {
            id,
            run_id: row.run_id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            expires_at: row.expires_at,
            state,
        })
    }

    /// Does nothing to a call that has been sent.
    pub async fn cancel_task(&self, requester: &Requester, id: ApprovalId) -> Result<()> {
        let row = self.own_request(requester, id).await?;
        self.cancel_request(&row, &row.request.actor, "The caller withdrew the request.", None).await.map(drop)
    }

    async fn own_request(&self, requester: &Requester, id: ApprovalId) -> Result<Model> {
        requester.require_scope(TokenScope::Run)?;
        let caller = requester.in_snapshot(&*self.fresh_snapshot(requester.organization).await?)?.id;
        Some(self.request_row(requester.organization, id).await?)
            .filter(|row| row.caller_id == caller && row.request.is_for(&requester.caller))
            .ok_or_else(|| Error::not_found("approval request", id))
    }

    async fn resume_request(
        self: &Arc<Self>,
        row: &Model,
        executor: Option<Arc<str>>,
    ) -> Result<impl Future<Output = Result<CallReport>> + use<>> {
        let snapshot = self.fresh_snapshot(row.organization_id).await?;
        let requester = match self.asker_of(row, &snapshot).await? {
            Ok(requester) => Requester { parent_run: row.request.parent_run_id, ..requester },
            Err(flaw) => {
                self.cancel_request(row, "system", &flaw, Some(self.seal_outcome(row, &ended(&flaw)))).await?;
                return Err(Error::Conflict(flaw));
            }
        };
        let arguments = self.request_arguments(row).await?;
        let stored = snapshot.catalog.tools.get(&row.request.tool_id);
        let kind = stored.map_or_else(|| OfferKind::split(&row.request.tool).0, |tool| tool.row.kind);
        let tool = match kind {
            OfferKind::Resource => Object::parse(arguments.get()).and_then(|it| it.read("uri")).unwrap_or_default(),
            _ => row.request.tool_id.to_string(),
        };
        let call = Call { action: Action::using(kind), tool, arguments: Some(arguments), ..Call::default() };
        let (house, holding) = (self.clone(), Holding::of_request(row.id, executor));
        Ok(self.detach(async move {
            let mut passage = Passage::new(&house, &requester, &call);
            passage.holding = holding;
            passage.run().await
        }))
    }

    /// Whoever asked for the approval, or why their credential is no longer good.
    pub(super) async fn asker_of(
        &self,
        row: &Model,
        snapshot: &crate::snapshot::Snapshot,
    ) -> Result<Result<Requester, String>> {
        let asker = self.requester_from(&row.request.origin, row.organization_id, row.environment_id).await;
        match asker.and_then(|asker| asker.in_snapshot(snapshot).map(drop).map(|()| asker.clone())) {
            Err(error @ (Error::Database(_) | Error::Internal(_))) => Err(error),
            asker => Ok(asker.map_err(|error| format!("The credential that asked is no longer good: {error}."))),
        }
    }
}
