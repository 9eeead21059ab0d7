//! What a request holds, and the states that it goes through.

use std::time::Duration;

use sea_orm::{DeriveActiveEnum, EnumIter};
use serde::{Deserialize, Serialize};

use super::Receipt;
use crate::audit::{Entry, Party, Payload};
use crate::database::rows::approval::Model;
use crate::gate::Origin;
use crate::ids::ToolId;
use crate::policy::{Approver, Terms};
use crate::safeguards::Finding;
use crate::secrets::SigningKeys;
use crate::time::Time;

/// How long identical calls share an outcome after its caller first got it.
const SHARED_FOR: Duration = Duration::from_secs(60);
/// How long an outcome is kept for a caller that has not come for it, and for a task.
pub const OUTCOME_KEPT_FOR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema, EnumIter, DeriveActiveEnum)]
#[serde(rename_all = "lowercase")]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "lowercase")]
pub enum ApprovalStatus {
    Pending,
    /// Nothing has been sent yet.
    Approved,
    Rejected,
    Expired,
    /// Its caller withdrew it, or the gate no longer lets the call through.
    Cancelled,
    Executing,
    Executed,
}

impl std::fmt::Display for ApprovalStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl ApprovalStatus {
    pub(crate) const UNUSED: [Self; 2] = [Self::Pending, Self::Approved];
}

/// The part that never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub subject: String,
    pub actor: String,
    pub origin: Origin,
    /// Of those who act as its agent, only this person may take it up.
    #[serde(default)]
    pub person: Option<crate::ids::UserId>,
    pub parent_run_id: Option<crate::ids::RunId>,
    /// The id that the audit log gives the caller. For a plan's step it differs from the one that owns the request.
    pub party_id: Option<uuid::Uuid>,
    pub tool_id: ToolId,
    pub tool: String,
    /// The arguments as the audit log keeps them. The exact ones are encrypted.
    pub excerpt: String,
    pub is_excerpt_cut: bool,
    pub arguments_sha256: String,
    pub rule: Option<String>,
    pub why: String,
    /// An approver must meet all of them.
    pub terms: Vec<Terms>,
    pub untrusted_sources: Vec<String>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub approver: Approver,
    pub receipt: Receipt,
}

impl Verdict {
    /// Whoever can write to the database can set a status, but cannot sign for it.
    pub fn vouches_for(&self, row: &Model, keys: &SigningKeys) -> bool {
        let said = &self.receipt.statement;
        (said.approval_id, said.decision, &said.arguments_sha256)
            == (row.id, ApprovalStatus::Approved, &row.request.arguments_sha256)
            && self.receipt.is_signed_by(keys.checkpoints.verifying_key().as_bytes())
    }
}

impl Model {
    /// It has expired once its time is up, whether or not that is written yet.
    pub fn status_now(&self) -> ApprovalStatus {
        if ApprovalStatus::UNUSED.contains(&self.status) && self.expires_at <= Time::now() {
            ApprovalStatus::Expired
        } else {
            self.status
        }
    }

    /// Whether an identical call belongs to this request, or opens a new one.
    pub fn takes_repeats(&self) -> bool {
        match self.status_now() {
            ApprovalStatus::Pending | ApprovalStatus::Approved | ApprovalStatus::Executing => true,
            ApprovalStatus::Executed | ApprovalStatus::Rejected => {
                Time::now()
                    < self.delivered_at.map_or(self.updated_at.after(OUTCOME_KEPT_FOR), |first| first.after(SHARED_FOR))
            }
            ApprovalStatus::Expired | ApprovalStatus::Cancelled => false,
        }
    }

    /// An entry of the request's run.
    pub(crate) fn entry(&self, actor: &str, action: &str, payload: Payload) -> Entry {
        let party =
            Party { id: self.request.party_id, subject: self.request.subject.as_str().into(), actor: actor.into() };
        let draft = Entry::draft(
            self.organization_id,
            &party,
            action,
            &self.request.tool,
            payload.with("approval_id", &self.id),
        );
        Entry {
            environment_id: Some(self.environment_id),
            run_id: Some(self.run_id),
            parent_run_id: self.request.parent_run_id,
            ..draft
        }
    }
}

impl Request {
    pub fn is_for(&self, caller: &crate::access::Caller) -> bool {
        self.person.is_none() || self.person == caller.person()
    }
}
