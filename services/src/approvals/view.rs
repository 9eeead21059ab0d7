//! Requests as people and programs see them.

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::{ApprovalStatus, Receipt};
use crate::access::{Caller, Right};
use crate::database::rows::approval::{Column, Entity, Model};
use crate::gate::Outcome;
use crate::ids::{ApprovalId, EnvironmentId, OrganizationId, RunId};
use crate::paging::{Page, Paging};
use crate::policy::Terms;
use crate::resource::Named;
use crate::safeguards::Finding;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

/// For a viewer, whose share of the queue no query can pick.
const MAX_SIFTED: u64 = 1000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ApprovalFilter {
    #[param(inline)]
    pub status: Option<ApprovalStatus>,
    pub environment_id: Option<EnvironmentId>,
    /// The cursor of the page before.
    pub before: Option<ApprovalId>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Approval {
    pub id: ApprovalId,
    pub created_at: Time,
    pub updated_at: Time,
    /// The organization's name.
    pub tenant: String,
    pub organization: Named,
    pub environment: Named,
    pub run_id: RunId,
    /// The run of the plan that waits for it.
    pub parent_run_id: Option<RunId>,
    pub status: ApprovalStatus,
    pub expires_at: Time,
    /// The agent, or the user or key that called as itself.
    pub requested_by: String,
    /// Whoever made the call in the agent's name, or else the same.
    pub actor: String,
    /// `connection/tool`
    pub tool: String,
    /// With secrets redacted. Exact in a single request; in a list they may be cut.
    #[schema(value_type = Object)]
    pub arguments: Box<RawValue>,
    pub arguments_cut: bool,
    /// SHA-256 of the exact text.
    pub arguments_digest: String,
    pub rule: Option<String>,
    /// Why the call needs approval.
    pub why: String,
    /// An approver must meet all of them.
    pub terms: Vec<Terms>,
    /// Untrusted tools that the caller had read within the hour.
    pub untrusted_sources: Vec<String>,
    /// What screening found in the arguments.
    pub findings: Vec<Finding>,
    pub can_approve: bool,
    pub can_reject: bool,
    /// Why the caller of this route may not approve it.
    pub objection: Option<String>,
    pub decided_by: Option<String>,
    pub decided_at: Option<Time>,
    /// The decision's comment.
    pub reason: Option<String>,
    pub receipt: Option<Receipt>,
    /// In a single request, for an hour after it ran.
    #[schema(value_type = Value)]
    pub result: Option<Box<RawValue>>,
    /// Its page in the dashboard.
    pub url: String,
}

impl Gatehouse {
    /// Newest first. An agent sees its own requests, and a viewer those that they made or may decide.
    pub async fn approvals(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        filter: ApprovalFilter,
        paging: Paging,
    ) -> Result<Page<Approval>> {
        let snapshot = self.snapshot_of_member(caller, organization).await?;
        let matching = Entity::find()
            .filter(Column::OrganizationId.eq(organization))
            .apply_if(filter.environment_id, |all, environment| all.filter(Column::EnvironmentId.eq(environment)))
            .apply_if(filter.status, |all, status| all.filter(has_status(status)))
            .apply_if(caller.is_agent().then(|| caller.id()), |all, agent| all.filter(Column::CallerId.eq(agent)));
        let key_maker = self.maker_of_caller(organization, caller).await?;
        let (reader, view) = (&self.database.reader, |row| self.show(row, caller, key_maker.as_deref(), &snapshot));
        if !caller.is_agent() && caller.require(&snapshot, Right::ReadAudit).is_err() {
            let older = matching.apply_if(filter.before, |all, before| all.filter(Column::Id.lt(before)));
            let rows = older.order_by_desc(Column::Id).limit(MAX_SIFTED).all(reader).await?;
            let count_is_exact = (rows.len() as u64) < MAX_SIFTED;
            let page = paging.cut(rows.into_iter().filter(|row| row.is_open_to(caller, &snapshot)), view)?;
            return Ok(Page { count_is_exact, ..page });
        }
        let page = paging.newest_rows(reader, matching, Column::Id, filter.before.map(|id| id.0)).await?;
        Ok(page.with(|rows| rows.into_iter().map(view).collect()))
    }

    pub async fn approval(&self, caller: &Caller, organization: OrganizationId, id: ApprovalId) -> Result<Approval> {
        let snapshot = self.snapshot_of_member(caller, organization).await?;
        let row = self.request_row(organization, id).await?;
        if !row.is_open_to(caller, &snapshot) {
            return Err(Error::Forbidden("this request is neither yours nor for you to decide".into()));
        }
        let key_maker = self.maker_of_caller(organization, caller).await?;
        let (arguments, outcome) = self.request_contents(&row).await?;
        let arguments = RawValue::from_string(snapshot.catalog.redactor.json(arguments.expose_secret()).into())
            .map_err(Error::internal)?;
        let result = match outcome.and_then(|outcome| Outcome::from_stored(outcome.expose_secret())) {
            Some(Outcome::Result { json, .. }) => RawValue::from_string(json).ok(),
            _ => None,
        };
        Ok(Approval {
            arguments,
            arguments_cut: false,
            result,
            ..self.show(row, caller, key_maker.as_deref(), &snapshot)
        })
    }

    pub(crate) fn approval_url(&self, id: ApprovalId) -> String {
        format!("{}/approvals/{id}", self.settings.public_url)
    }

    fn show(&self, row: Model, caller: &Caller, key_maker: Option<&str>, snapshot: &Snapshot) -> Approval {
        let status = row.status_now();
        let objection = row
            .admit_approver(caller, key_maker, snapshot, ApprovalStatus::Approved)
            .err()
            .map(|objection| objection.to_string());
        let can_reject = ApprovalStatus::UNUSED.contains(&status)
            && row.admit_approver(caller, None, snapshot, ApprovalStatus::Rejected).is_ok();
        let (request, receipt) = (row.request.0, row.verdict.0.map(|verdict| verdict.receipt));
        let statement = receipt.as_ref().map(|receipt| &receipt.statement);
        Approval {
            id: row.id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            tenant: snapshot.organization.name.clone(),
            organization: snapshot.named(),
            environment: snapshot.named_environment(row.environment_id),
            run_id: row.run_id,
            parent_run_id: request.parent_run_id,
            status,
            expires_at: row.expires_at,
            requested_by: request.subject,
            actor: request.actor,
            tool: request.tool,
            arguments: RawValue::from_string(request.excerpt).unwrap_or_default(),
            arguments_cut: request.is_excerpt_cut,
            arguments_digest: request.arguments_sha256,
            rule: request.rule,
            why: request.why,
            terms: request.terms,
            untrusted_sources: request.untrusted_sources,
            findings: request.findings,
            can_approve: status == ApprovalStatus::Pending && objection.is_none(),
            can_reject,
            objection,
            decided_by: statement.map(|statement| statement.decided_by.clone()),
            decided_at: statement.map(|statement| statement.decided_at),
            reason: statement.map(|statement| statement.comment.clone()),
            result: None,
            url: self.approval_url(row.id),
            receipt,
        }
    }
}

impl Model {
    fn is_open_to(&self, caller: &Caller, snapshot: &Snapshot) -> bool {
        (caller.id() == self.caller_id && self.request.is_for(caller))
            || caller.require(snapshot, Right::ReadAudit).is_ok()
            || self.admit_approver(caller, None, snapshot, ApprovalStatus::Rejected).is_ok()
    }
}

fn has_status(status: ApprovalStatus) -> Condition {
    let stored = Condition::all().add(Column::Status.eq(status));
    let overdue =
        Condition::all().add(Column::Status.is_in(ApprovalStatus::UNUSED)).add(Column::ExpiresAt.lte(Time::now()));
    match status {
        ApprovalStatus::Pending | ApprovalStatus::Approved => stored.add(Column::ExpiresAt.gt(Time::now())),
        ApprovalStatus::Expired => Condition::any().add(stored).add(overdue),
        _ => stored,
    }
}
