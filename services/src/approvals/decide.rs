//! Approving and rejecting.

use sea_orm::Set;
use serde::Deserialize;

use super::{Approval, ApprovalStatus, Receipt, Statement, Verdict};
use crate::access::{Caller, Identity, Right};
use crate::audit::{Payload, Recorded, action};
use crate::database::AsJson;
use crate::database::rows::approval::{ActiveModel, Model};
use crate::ids::{ApprovalId, OrganizationId};
use crate::policy::{Approver, Effect};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const MAX_COMMENT_CHARS: usize = 2000;

#[derive(Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ruling {
    /// Goes into the receipt. The agent is shown that of a rejection. Also taken as `reason`.
    #[serde(alias = "reason")]
    pub comment: Option<String>,
}

impl Gatehouse {
    pub async fn approve(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        id: ApprovalId,
        ruling: Ruling,
    ) -> Result<Approval> {
        self.rule_on(caller, organization, id, ApprovalStatus::Approved, ruling).await
    }

    /// Also takes back an approval that has not been used.
    pub async fn reject(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        id: ApprovalId,
        ruling: Ruling,
    ) -> Result<Approval> {
        self.rule_on(caller, organization, id, ApprovalStatus::Rejected, ruling).await
    }

    async fn rule_on(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        id: ApprovalId,
        decision: ApprovalStatus,
        ruling: Ruling,
    ) -> Result<Approval> {
        let (action, effect, from) = match decision {
            ApprovalStatus::Approved => (action::APPROVAL_APPROVE, Effect::Allow, &[ApprovalStatus::Pending][..]),
            _ => (action::APPROVAL_REJECT, Effect::Deny, &ApprovalStatus::UNUSED[..]),
        };
        let comment = ruling.comment.unwrap_or_default();
        if comment.chars().count() > MAX_COMMENT_CHARS {
            return Err(Error::invalid("comment", format!("may have at most {MAX_COMMENT_CHARS} characters")));
        }
        loop {
            let snapshot = self.authorize(caller, organization, Right::ReadRuns).await?;
            let row = self.request_row(organization, id).await?;
            let key_maker = self.maker_of_caller(organization, caller).await?;
            let approver = row.admit_approver(caller, key_maker.as_deref(), &snapshot, decision)?;
            if !from.contains(&row.status_now()) {
                return Err(Error::Conflict(format!("the request is {} already", row.status_now())));
            }
            let statement = Statement {
                approval_id: id,
                organization_id: organization,
                run_id: row.run_id,
                subject: row.request.subject.clone(),
                tool: row.request.tool.clone(),
                arguments_sha256: row.request.arguments_sha256.clone(),
                decision,
                decided_by: caller.party().actor.to_string(),
                decided_at: Time::now(),
                comment: snapshot.catalog.redactor.text(comment.trim()).into(),
            };
            let receipt = Receipt::sign(statement, &self.keys.checkpoints);
            let entry = row.entry(&receipt.statement.decided_by, action, Payload::new().with("receipt", &receipt));
            let changes =
                ActiveModel { verdict: Set(AsJson(Some(Verdict { approver, receipt }))), ..decision.as_change() };
            let entry = entry.decided(effect, row.request.rule.as_deref());
            // At the snapshot's version, so that a role which was just taken away decides nothing.
            if self.audit.record(entry, Some(snapshot.version), vec![row.transition(from, changes, None)]).await?
                == Recorded::Durably
            {
                self.announce(id);
                return self.approval(caller, organization, id).await;
            }
        }
    }
}

impl Model {
    /// The caller as an approver of this request. Anyone whom the terms name may reject, so only approving needs
    /// `key_maker`.
    pub(super) fn admit_approver(
        &self,
        caller: &Caller,
        key_maker: Option<&str>,
        snapshot: &Snapshot,
        decision: ApprovalStatus,
    ) -> Result<Approver> {
        let role = caller.role_in(snapshot).ok_or_else(|| Error::Forbidden("no agent approves anything".into()))?;
        let email = if let Identity::User { email, .. } = &caller.identity { Some(email.to_string()) } else { None };
        let approver = Approver { role, email, is_behind_agent: self.request.origin.has_behind_it(caller, key_maker) };
        let is_approval = decision == ApprovalStatus::Approved;
        if is_approval && caller.id() == self.caller_id {
            return Err(Error::Forbidden("nobody approves a call that they made as themselves".into()));
        }
        // An admin can always say no, or a request for someone who has left could only run out.
        let objects = |terms: &&crate::policy::Terms| {
            is_approval || !(terms.names(&approver) || role.holds(Right::ChangeConfiguration))
        };
        match self.request.terms.iter().filter(objects).find_map(|terms| terms.objection_to(&approver)) {
            Some(objection) => Err(Error::Forbidden(objection)),
            None => Ok(approver),
        }
    }
}
