//! Why a call gave no result.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::catalog::OfferKind;
use crate::ids::{ApprovalId, RuleId};
use crate::policy::Decision;
use crate::time::Time;

/// Serializes as what a program needs beside the message.
#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub code: RefusalCode,
    /// Words that a model can act on.
    #[serde(skip)]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Arc<str>>,
    #[serde(skip)]
    pub rule_id: Option<RuleId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
    #[serde(flatten)]
    pub waiting: Option<Box<Waiting>>,
}

/// The request that a call waits on.
#[derive(Clone, Debug, Serialize)]
pub struct Waiting {
    pub approval_id: ApprovalId,
    pub approval_url: String,
    pub expires_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RefusalCode {
    InsufficientScope,
    Halted,
    UnknownTool,
    ToolUnavailable,
    InvalidArguments,
    /// An `Mcp-Param-*` header differs from its argument.
    HeaderMismatch,
    PolicyDenied,
    /// Screening stopped the arguments.
    Screened,
    ApprovalRequired,
    ApprovalRejected,
    /// It expired, was withdrawn, or was used long ago.
    ApprovalEnded,
    TooManyApprovals,
    BudgetExceeded,
    RateLimited,
    TooManyCalls,
    AuditUnavailable,
    /// The call certainly did not run.
    UpstreamUnavailable,
    /// With this and those below, the call may have run.
    OutcomeUnknown,
    Timeout,
    Cancelled,
    StillRunning,
    ResultWithheld,
    /// It was stopped at a question of its server.
    Interrupted,
}

impl RefusalCode {
    pub(crate) fn may_have_run(self) -> bool {
        matches!(
            self,
            Self::OutcomeUnknown
                | Self::Timeout
                | Self::Cancelled
                | Self::StillRunning
                | Self::ResultWithheld
                | Self::Interrupted
        )
    }
}

impl Refusal {
    pub(crate) fn new(code: RefusalCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), rule: None, rule_id: None, retry_after_seconds: None, waiting: None }
    }

    pub(super) fn by_policy(decision: Decision, kind: OfferKind) -> Self {
        let (rule, rule_id) = decision.rule.map(|rule| (rule.label.clone(), rule.id)).unzip();
        let mut reason = decision.reason.unwrap_or_default();
        if rule.is_none() && kind != OfferKind::Tool {
            reason += &format!(" It is a {kind}, which only allow_{} grants.", kind.capability());
        }
        Self { rule, rule_id, ..Self::new(RefusalCode::PolicyDenied, reason) }
    }

    pub(super) fn unrecorded() -> Self {
        Self::new(
            RefusalCode::AuditUnavailable,
            "Gatehouse could not write its audit log, so the call was not sent. Try again later.",
        )
    }

    pub(super) fn is_for_a_limit(&self) -> bool {
        matches!(self.code, RefusalCode::RateLimited | RefusalCode::TooManyCalls)
    }
}
