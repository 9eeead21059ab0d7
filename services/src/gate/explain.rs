//! What the gate would do, without doing it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::judge::{Cleared, Judge};
use super::{Place, Refusal, RefusalCode};
use crate::access::{Caller, Right};
use crate::catalog::{LiveTool, OfferKind, ToolClass};
use crate::ids::RuleId;
use crate::policy::{Decision, Effect};
use crate::{Gatehouse, Result};

#[derive(Debug, Serialize, ToSchema)]
pub struct Explanation {
    pub decision: Effect,
    /// Why it would be refused.
    pub code: Option<RefusalCode>,
    pub reason: String,
    pub rule: Option<String>,
    pub rule_id: Option<RuleId>,
    /// The organization's rules that the environment overrides for this call.
    pub set_aside: Vec<String>,
    /// `connection/tool`
    pub tool: Option<String>,
    pub class: Option<ToolClass>,
    /// Whether the caller sees the tool in `tools/list`.
    pub listed: bool,
}

impl Gatehouse {
    /// With no arguments, the schema is left out and the rules see an empty object. Limits are not counted.
    /// `tool` may also be `prompt:NAME` or `resource:URI`.
    pub async fn explain(
        &self,
        caller: Caller,
        place: Place<'_>,
        tool: &str,
        arguments: Option<&RawValue>,
    ) -> Result<Explanation> {
        let requester = &self.requester_with(caller, place, Right::Explain).await?;
        let snapshot = self.authorize(&requester.caller, requester.organization, Right::Explain).await?;
        let judge = Judge { house: self, snapshot: &snapshot, requester, who: &requester.in_snapshot(&snapshot)? };
        let (kind, name) = OfferKind::split(tool);
        Ok(judge.explain(judge.find(kind, name).as_deref().map_err(Refusal::clone), arguments).await)
    }

    /// `explain` with no arguments, for every tool of the environment.
    pub async fn explain_all(&self, caller: Caller, place: Place<'_>) -> Result<Vec<Explanation>> {
        let requester = &self.requester_with(caller, place, Right::Explain).await?;
        let snapshot = self.authorize(&requester.caller, requester.organization, Right::Explain).await?;
        let judge = Judge { house: self, snapshot: &snapshot, requester, who: &requester.in_snapshot(&snapshot)? };
        let mut explanations = Vec::new();
        for tool in snapshot.catalog.tools_in(requester.environment).collect::<Vec<_>>() {
            explanations.push(judge.explain(Ok(tool), None).await);
        }
        Ok(explanations)
    }
}

impl Judge<'_> {
    async fn explain(&self, tool: Result<&Arc<LiveTool>, Refusal>, arguments: Option<&RawValue>) -> Explanation {
        let judged = match tool.clone() {
            Ok(tool) => self.call(tool, arguments).await,
            Err(refusal) => Err(refusal),
        };
        let tool = tool.ok();
        let (decision, code, reason) = match &judged {
            Err(refusal) => (Effect::Deny, Some(refusal.code), refusal.message.clone()),
            Ok(cleared) if cleared.needs_approval() => {
                (Effect::Approve, Some(RefusalCode::ApprovalRequired), cleared.why_approval())
            }
            Ok(cleared) => {
                (Effect::Allow, None, format!("Allowed by the rule \"{}\".", cleared.rule().unwrap_or_default()))
            }
        };
        let (rule, rule_id, set_aside) = match judged {
            Err(Refusal { rule, rule_id, .. }) => (rule, rule_id, Vec::new()),
            Ok(Cleared { decision: Decision { rule, set_aside, .. }, .. }) => {
                (rule.as_ref().map(|rule| rule.label.clone()), rule.map(|rule| rule.id), set_aside)
            }
        };
        Explanation {
            decision,
            code,
            reason: self.snapshot.catalog.redactor.text(&reason).into(),
            rule: rule.as_deref().map(Into::into),
            rule_id,
            set_aside: set_aside.iter().map(|rule| rule.label.to_string()).collect(),
            tool: tool.map(|tool| tool.full_name.to_string()),
            class: tool.map(|tool| tool.class()),
            listed: tool.is_some_and(|tool| self.listing(tool).is_ok()),
        }
    }
}
