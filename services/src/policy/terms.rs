//! Who may approve a call, and for how long the request stands.

use serde::{Deserialize, Serialize};

use super::{Effect, RuleSpec};
use crate::access::Role;
use crate::{Error, Result};

const DEFAULT_SECONDS: u32 = 3600;
pub(crate) const MAX_SECONDS: u32 = 30 * 24 * 3600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Terms {
    /// Roles, each with those above it, and users' email addresses. Any one suffices.
    pub approvers: Vec<String>,
    /// The person behind the agent may not approve.
    pub independent: bool,
    pub expires_seconds: u32,
}

/// Someone who wants to decide, as the terms see them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approver {
    pub role: Role,
    /// A service key has none.
    pub email: Option<String>,
    /// They issued the agent's token, or made the call in its name. A service key counts as its maker.
    pub is_behind_agent: bool,
}

impl Default for Terms {
    fn default() -> Self {
        Self { approvers: vec![Role::Admin.to_string()], independent: false, expires_seconds: DEFAULT_SECONDS }
    }
}

impl Terms {
    pub(super) fn compile(spec: &RuleSpec) -> Result<Self> {
        let given = [
            ("approvers", spec.approvers.is_some()),
            ("independent", spec.independent),
            ("expires_seconds", spec.expires_seconds.is_some()),
        ];
        if let Some((field, _)) = given.into_iter().find(|(_, is_given)| *is_given && spec.effect != Effect::Approve) {
            return Err(Error::invalid(field, "belongs to a rule whose effect is approve"));
        }
        let approvers = spec
            .approvers
            .as_ref()
            .map_or_else(|| Self::default().approvers, |names| names.iter().map(|name| name.to_lowercase()).collect());
        if approvers.is_empty() || approvers.iter().any(|name| !name.contains('@') && name.parse::<Role>().is_err()) {
            return Err(Error::invalid(
                "approvers",
                "must list roles (viewer, analyst, operator, admin) or email addresses",
            ));
        }
        let expires_seconds = spec.expires_seconds.unwrap_or(DEFAULT_SECONDS);
        if !(1..=MAX_SECONDS).contains(&expires_seconds) {
            return Err(Error::invalid("expires_seconds", "must be from one second to 30 days"));
        }
        Ok(Self { approvers, independent: spec.independent, expires_seconds })
    }

    pub fn names(&self, approver: &Approver) -> bool {
        self.approvers.iter().any(|name| {
            name.parse().is_ok_and(|role: Role| approver.role >= role) || approver.email.as_ref() == Some(name)
        })
    }

    /// Why they may not approve, if they may not.
    pub fn objection_to(&self, approver: &Approver) -> Option<String> {
        if !self.names(approver) {
            return Some(format!("only {} may approve this call", self.approvers.join(" or ")));
        }
        (self.independent && approver.is_behind_agent)
            .then(|| "this call needs an independent approver, and you are the person behind its agent".into())
    }
}
