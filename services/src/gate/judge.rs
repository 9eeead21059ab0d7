//! The part of a decision that changes nothing: kill switch, tool, schema, policy, screening and flow control.
//! Calls and dry runs share it.

use std::sync::Arc;

use http::{HeaderName, HeaderValue};
use jiff::Timestamp;
use serde_json::value::RawValue;

use super::requester::Who;
use super::{Refusal, RefusalCode, Requester};
use crate::Gatehouse;
use crate::catalog::{LiveTool, OfferKind, Target, ToolClass};
use crate::costs::{Budgets, Money};
use crate::policy::{Arguments, Decision, Effect, Principal, Terms};
use crate::safeguards::{Finding, Label, Reading, Screening, ScreeningMode, screen};
use crate::snapshot::Snapshot;
use crate::upstream::Upstream;

/// A call that may run, at once or after approval.
pub struct Cleared {
    pub upstream: Arc<Upstream>,
    /// What policy said.
    pub decision: Decision,
    /// For a plan's step: the grant's label, and the plan's terms if the grant asks for approval.
    pub grant: Option<(Arc<str>, Option<Terms>)>,
    pub price: Money,
    pub budgets: Budgets,
    /// Why it needs approval whatever policy said.
    pub concerns: Vec<String>,
    pub findings: Vec<Finding>,
    pub mirrored_arguments: Vec<(HeaderName, HeaderValue)>,
}

pub struct Judge<'a> {
    pub house: &'a Gatehouse,
    pub snapshot: &'a Snapshot,
    pub requester: &'a Requester,
    pub who: &'a Who<'a>,
}

impl<'a> Judge<'a> {
    /// Whether the caller sees the tool at all. One that is allowed only for some arguments is seen.
    pub fn listing<'t>(&self, tool: &'t LiveTool) -> Result<&'t Arc<Upstream>, Refusal> {
        let switches = [
            ("this organization", self.snapshot.id().0),
            ("this agent", self.who.id),
            ("this tool's server", tool.row.connection_id.0),
        ];
        if let Some((what, _)) = switches.iter().find(|(_, id)| self.snapshot.halts.contains_key(id)) {
            return Err(Refusal::new(
                RefusalCode::Halted,
                format!("A kill switch has halted {what}. Nothing runs until an admin resumes it."),
            ));
        }
        let unavailable =
            |why| Refusal::new(RefusalCode::ToolUnavailable, format!("{} is unavailable: {why}.", tool.full_name));
        let upstream = tool.upstream(self.screening().descriptions).map_err(unavailable);
        // A tool that nobody has accepted has no class yet, so the rules would give the wrong reason.
        if tool.is_new() {
            return upstream;
        }
        let rules = tool.rules(self.snapshot);
        match self.requester.step() {
            Some(_) if !tool.is_tool() => {
                return Err(Refusal::new(RefusalCode::PolicyDenied, "A plan grants its steps only tools."));
            }
            Some(step) => {
                step.grant_for(tool).map_err(|reason| Refusal::new(RefusalCode::PolicyDenied, reason))?;
                rules.always_denied(self.who.principal).map_or(Ok(()), Err)
            }
            None => self.principals().try_for_each(|principal| rules.listing(principal)),
        }
        .map_err(|decision| Refusal::by_policy(decision, tool.row.kind))?;
        if self.requester.is_nested && tool.connection.target == Target::ThisGateway {
            return Err(unavailable("it would lead through this gateway again, in a loop".into()));
        }
        upstream
    }

    /// A dry run may leave the arguments out. The schema is then skipped, and the rules see an empty object.
    pub async fn call(&self, tool: &LiveTool, arguments: Option<&RawValue>) -> Result<Cleared, Refusal> {
        self.begin(tool, arguments, self.by_rules(tool, arguments)?).await
    }

    /// What follows the rules for a call that has not been sent yet.
    async fn begin(
        &self,
        tool: &LiveTool,
        arguments: Option<&RawValue>,
        mut cleared: Cleared,
    ) -> Result<Cleared, Refusal> {
        if tool.connection.is_personal() {
            let own = self.house.personal_upstream(
                &self.requester.caller,
                self.snapshot,
                &tool.connection,
                &cleared.upstream,
            );
            cleared.upstream = own.map_err(|why| Refusal::new(RefusalCode::ToolUnavailable, why))?;
        }
        if cleared.budgets.has_limit()
            && let Some(objection) = Box::pin(cleared.budgets.objection(&self.house.database.reader, cleared.price))
                .await
                .map_err(unreadable)?
        {
            return Err(Refusal::new(RefusalCode::BudgetExceeded, objection));
        }
        self.weigh(tool, arguments, cleared).await
    }

    /// For a call that goes on after a question. It has its share of the budget already.
    pub async fn sequel(&self, tool: &LiveTool, arguments: &RawValue) -> Result<Cleared, Refusal> {
        self.weigh(tool, Some(arguments), self.by_rules(tool, Some(arguments))?).await
    }

    /// For a completion or a subscription. The rules see no arguments, and must allow outright.
    pub async fn incidental(&self, tool: &LiveTool, arguments: &RawValue) -> Result<Cleared, Refusal> {
        let cleared = self.begin(tool, Some(arguments), self.by_rules(tool, None)?).await?;
        if !cleared.needs_approval() {
            return Ok(cleared);
        }
        let message = format!("{} A completion or a subscription cannot be approved.", cleared.why_approval());
        Err(Refusal { rule: cleared.rule().map(Into::into), ..Refusal::new(RefusalCode::PolicyDenied, message) })
    }

    /// Screening and flow control.
    async fn weigh(
        &self,
        tool: &LiveTool,
        arguments: Option<&RawValue>,
        mut cleared: Cleared,
    ) -> Result<Cleared, Refusal> {
        let screening = self.screening();
        cleared.findings = arguments.map(|arguments| screen(arguments.get(), screening.requests)).unwrap_or_default();
        if !cleared.findings.is_empty() {
            let found = format!("Screening found {} in the arguments.", Finding::list(&cleared.findings));
            match screening.requests {
                ScreeningMode::Block => {
                    return Err(Refusal::new(
                        RefusalCode::Screened,
                        format!("{found} The call to {} is blocked.", tool.full_name),
                    ));
                }
                ScreeningMode::Approve => cleared.concerns.push(found),
                ScreeningMode::Off | ScreeningMode::Flag => {}
            }
        }
        let is_outbound = tool.labels().contains(&Label::Outbound);
        let minds_flags =
            screening.results == ScreeningMode::Approve && (is_outbound || tool.class() != ToolClass::Read);
        if is_outbound || minds_flags {
            let history = Box::pin(self.house.history_of(self.snapshot.id(), self.who.id)).await.map_err(unreadable)?;
            let [private, untrusted, flagged] = [Reading::Private, Reading::Untrusted, Reading::Flagged]
                .map(|reading| history.sources(reading).join(", "));
            if is_outbound && !private.is_empty() && !untrusted.is_empty() {
                cleared.concerns.push(format!(
                    "{} can send data out, and within the hour this caller has read private data ({private:.300}) and untrusted content ({untrusted:.300}).",
                    tool.full_name
                ));
            }
            if minds_flags && !flagged.is_empty() {
                cleared.concerns.push(format!(
                    "Within the hour this caller has read a result that screening flagged ({flagged:.300})."
                ));
            }
        }
        Ok(cleared)
    }

    pub fn screening(&self) -> Screening {
        self.snapshot.safeguards(self.requester.environment).screening
    }

    pub fn by_rules(&self, tool: &LiveTool, given: Option<&RawValue>) -> Result<Cleared, Refusal> {
        // First, so that a caller learns nothing of a hidden tool's schema.
        let upstream = self.listing(tool)?.clone();
        let invalid = |problem| {
            Refusal::new(RefusalCode::InvalidArguments, format!("Invalid arguments for {}: {problem}.", tool.full_name))
        };
        // However the caller named a resource, the rules see the URI that its server will get.
        let own_uri = || serde_json::from_str(&tool.row.definition).ok();
        let given = if tool.row.kind == OfferKind::Resource { own_uri() } else { given };
        let arguments = given.map(Arguments::parse).transpose().map_err(invalid)?.unwrap_or_default();
        let schema = tool.schema().transpose().map_err(|problem| {
            Refusal::new(
                RefusalCode::ToolUnavailable,
                format!("{} is unavailable: its input schema is not valid: {problem:.300}.", tool.full_name),
            )
        })?;
        given.and(schema).map_or(Ok(()), |schema| schema.check(arguments.value())).map_err(invalid)?;
        let (rules, now) = (tool.rules(self.snapshot), Timestamp::now());
        let (decision, grant) = match self.requester.step() {
            Some(step) => {
                let grant = step.grant_for(tool).map_err(|reason| Refusal::new(RefusalCode::PolicyDenied, reason))?;
                let denied = |reason| Refusal {
                    rule: Some(grant.label.clone()),
                    ..Refusal::new(RefusalCode::PolicyDenied, reason)
                };
                grant.check(&arguments).and_then(|()| step.check_count(grant, tool)).map_err(denied)?;
                let granted = || Decision {
                    effect: Effect::Allow,
                    rule: None,
                    reason: None,
                    set_aside: Vec::new(),
                    approval_rules: Vec::new(),
                };
                let decision = rules.restrictions(self.who.principal, &arguments, now).unwrap_or_else(granted);
                (decision, Some((grant.label.clone(), grant.needs_approval.then(|| step.approval_terms()))))
            }
            None => {
                let decide = |principal| rules.decide(principal, &arguments, now);
                (self.who.unnarrowed.into_iter().map(decide).fold(decide(self.who.principal), Decision::and), None)
            }
        };
        if decision.effect == Effect::Deny {
            return Err(Refusal::by_policy(decision, tool.row.kind));
        }
        Ok(Cleared {
            upstream,
            decision,
            grant,
            price: if tool.is_tool() { self.snapshot.price_of_call(&tool.full_name, now.into()) } else { Money::ZERO },
            budgets: Budgets::of(self.snapshot, Some(self.who.id), now.into()),
            concerns: Vec::new(),
            findings: Vec::new(),
            mirrored_arguments: schema.map(|schema| schema.mirrors.headers(arguments.value())).unwrap_or_default(),
        })
    }

    fn principals(&self) -> impl Iterator<Item = Principal<'a>> {
        std::iter::once(self.who.principal).chain(self.who.unnarrowed)
    }
}

fn unreadable(error: crate::Error) -> Refusal {
    error.log_cause();
    Refusal::unrecorded()
}

impl Cleared {
    pub fn needs_approval(&self) -> bool {
        self.decision.effect == Effect::Approve || !self.concerns.is_empty() || matches!(self.grant, Some((_, Some(_))))
    }

    pub fn rule(&self) -> Option<&str> {
        self.decision.rule.as_ref().map(|rule| &*rule.label).or(self.grant.as_ref().map(|(label, _)| &**label))
    }

    pub fn why_approval(&self) -> String {
        let by_grant = self
            .grant
            .as_ref()
            .filter(|(_, terms)| terms.is_some())
            .map(|(label, _)| format!("The grant \"{label}\" asks for approval."));
        by_grant
            .iter()
            .chain(&self.decision.reason)
            .chain(&self.concerns)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// A concern is for an admin to weigh, whoever the rules name.
    pub fn terms(&self) -> Vec<Terms> {
        let mut terms: Vec<_> = self.decision.approval_rules.iter().map(|rule| Terms::clone(&rule.terms)).collect();
        terms.extend((!self.concerns.is_empty()).then(Terms::default));
        terms.extend(self.grant.as_ref().and_then(|(_, terms)| terms.clone()));
        terms.dedup();
        terms
    }
}
