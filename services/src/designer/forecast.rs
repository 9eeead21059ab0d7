//! What the gate decides for an agent and a tool before and after an edit. It asks the gate's own evaluator.

use jiff::Timestamp;
use serde::Serialize;

use crate::access::LiveAgent;
use crate::catalog::LiveTool;
use crate::policy::Effect;
use crate::snapshot::Snapshot;

#[derive(Serialize)]
pub struct Forecast {
    pub environment: String,
    pub agent: String,
    /// `connection/tool`
    pub tool: String,
    /// None for an agent that the edit makes.
    pub before: Option<Outlook>,
    pub after: Outlook,
    /// A stricter rule beats the edge that is being drawn.
    pub is_overruled: bool,
    /// What stops the call whatever the rules say, such as a kill switch.
    pub obstacle: Option<String>,
}

#[derive(Serialize)]
pub struct Outlook {
    pub verdict: Verdict,
    pub reason: String,
    /// The rules that may decide otherwise for some arguments, or at some times.
    pub conditions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    Approve,
    Deny,
    /// Only calls that meet a condition get through.
    Depends,
}

impl Outlook {
    pub(super) fn of(snapshot: &Snapshot, agent: &LiveAgent, tool: &LiveTool) -> Self {
        let (rules, principal) = (tool.rules(snapshot), agent.principal());
        if let Err(denial) = rules.listing(principal) {
            return Self { verdict: Verdict::Deny, reason: denial.reason.unwrap_or_default(), conditions: Vec::new() };
        }
        let (decision, conditional) = rules.apart_from_conditions(principal, Timestamp::now());
        let label = decision.rule.as_ref().map_or("", |rule| &*rule.label);
        let (verdict, reason) = match decision.effect {
            Effect::Allow => (Verdict::Allow, format!("Allowed by the rule \"{label}\".")),
            Effect::Approve => (Verdict::Approve, decision.reason.unwrap_or_default()),
            Effect::Deny => (Verdict::Depends, "Denied unless the call meets a condition.".into()),
        };
        let differing = conditional.iter().filter(|rule| rule.effect != decision.effect || verdict == Verdict::Depends);
        Self { verdict, reason, conditions: differing.map(|rule| rule.label.to_string()).collect() }
    }
}

impl Forecast {
    pub fn is_change(&self) -> bool {
        match &self.before {
            Some(before) => (before.verdict, &before.conditions) != (self.after.verdict, &self.after.conditions),
            None => self.after.verdict != Verdict::Deny,
        }
    }
}

impl Verdict {
    pub(super) fn is_stricter_than(self, effect: Effect) -> bool {
        match self {
            Self::Allow => false,
            Self::Approve => effect == Effect::Allow,
            Self::Deny | Self::Depends => effect != Effect::Deny,
        }
    }
}
