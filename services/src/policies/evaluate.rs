//! Asks the policies alone, with the gate's own evaluator, about any tool name and any agent.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{PolicyBinding, PolicyRule, RuleAction};
use crate::access::{Agent, ApiKey, Caller, LiveAgent, Member, Right, Role};
use crate::catalog::{OfferKind, Tool};
use crate::ids::{AgentId, EnvironmentId, OrganizationId, RuleId, ToolId};
use crate::json::Object;
use crate::policy::{Arguments, Decision, Effect, Principal};
use crate::resource::{Resource, find_named, referred};
use crate::snapshot::Snapshot;
use crate::{Error, Gatehouse, Result, json};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub action: RuleAction,
    /// `tool:NAME`, `prompt:NAME` or `resource:URI`, each with or without `CONNECTION/`. It need not exist.
    pub target: String,
    /// As the audit log names callers: `agent:NAME@ORG/ENV` (or `agent:NAME`), `user:EMAIL` or `key:NAME`.
    /// With neither this nor `agent_id`, an agent that no policy names.
    pub subject: Option<String>,
    pub organization_id: Option<OrganizationId>,
    pub environment_id: Option<EnvironmentId>,
    pub agent_id: Option<AgentId>,
    pub tool_id: Option<ToolId>,
    /// Accepted and unused.
    pub resource_ns: Option<String>,
    /// Only `args`, the call's arguments, is read. All else that rules see is Gatehouse's own knowledge.
    #[schema(value_type = Option<Object>)]
    pub context: Option<Box<RawValue>>,
    pub explain: Option<bool>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Evaluation {
    pub decision: Effect,
    pub rule_id: Option<RuleId>,
    pub reason: Option<String>,
    /// With `explain`: the rule that decided, then those that the environment set aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_rules: Option<Vec<PolicyRule>>,
    /// With `explain`: the bindings of those rules' policies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bindings_order: Option<Vec<PolicyBinding>>,
}

impl Gatehouse {
    pub async fn evaluate(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        question: Question,
    ) -> Result<Evaluation> {
        let snapshot = self.authorize(caller, organization, Right::Explain).await?;
        if let Some(other) = question.organization_id.filter(|asked| *asked != organization) {
            return Err(Error::not_found("organization", other));
        }
        let decision = decide(&snapshot, &question)?;
        let stored = &snapshot.policies;
        let matched = || decision.rule.iter().chain(&decision.set_aside).filter_map(|rule| stored.rules.get(&rule.id));
        let bindings = matched().filter_map(|rule| stored.all.get(&rule.policy_id)).flat_map(|policy| &policy.bindings);
        let explains = question.explain == Some(true);
        Ok(Evaluation {
            decision: decision.effect,
            rule_id: decision.rule.as_ref().map(|rule| rule.id),
            reason: decision.reason.clone(),
            matched_rules: explains.then(|| matched().map(|rule| PolicyRule::view(rule, &snapshot)).collect()),
            bindings_order: explains.then(|| bindings.map(|binding| PolicyBinding::view(binding, &snapshot)).collect()),
        })
    }
}

fn decide(snapshot: &Snapshot, question: &Question) -> Result<Decision> {
    let name = question.action.pattern(&question.target)?;
    let Some(kind) = question.action.kind() else {
        return Ok(Decision {
            effect: Effect::Deny,
            rule: None,
            reason: Some("MCP has no such action, so nobody can take it.".into()),
            set_aside: Vec::new(),
            approval_rules: Vec::new(),
        });
    };
    let tool = question.tool_id.map(|id| referred::<Tool>(snapshot, "tool_id", Some(id.0))).transpose()?;
    let named = question.environment_id.or(tool.map(|tool| tool.row.environment_id));
    let (principal, environment) = caller(snapshot, question, snapshot.home(None, named)?)?;
    if named.is_some_and(|named| named != environment)
        || tool.is_some_and(|tool| tool.row.environment_id != environment)
    {
        return Err(Error::invalid("environment_id", "the agent, the tool and the environment do not agree"));
    }
    let arguments =
        question.context.as_ref().and_then(|context| Object::parse(context.get())?.read::<Box<RawValue>>("args"));
    let arguments = Arguments::parse(arguments.as_deref().unwrap_or(json::empty_object()))
        .map_err(|problem| Error::invalid("context.args", problem))?;
    let named = match kind {
        OfferKind::Resource => snapshot.catalog.resources_named(environment, name),
        _ => snapshot.catalog.named(environment, kind, name).into_iter().cloned().collect(),
    };
    let now = jiff::Timestamp::now();
    Ok(match tool.or(named.first().filter(|_| named.len() == 1)) {
        Some(known) => known.rules(snapshot).decide(principal, &arguments, now),
        None => snapshot.rules_for(kind, environment, kind.facts_from(name)).decide(principal, &arguments, now),
    })
}

/// Who the question is about, and where they call: an agent in its own environment, anyone else `here`.
fn caller<'a>(
    snapshot: &'a Snapshot,
    question: &Question,
    here: EnvironmentId,
) -> Result<(Principal<'a>, EnvironmentId)> {
    let at_home = |agent: &'a LiveAgent| (agent.principal(), agent.row.environment_id);
    let subject = match (question.agent_id, question.subject.as_deref()) {
        (Some(id), _) => return referred::<Agent>(snapshot, "agent_id", Some(id.0)).map(at_home),
        (None, None | Some("")) => {
            return Ok((Principal::Agent { id: AgentId(Uuid::max()), name: "(unnamed)", tags: &[] }, here));
        }
        (None, Some(subject)) => subject,
    };
    let found = match subject.split_once(':') {
        Some(("agent", name)) => {
            let in_full = snapshot.agents.values().find(|agent| *agent.subject == *subject);
            in_full.or_else(|| find_named::<Agent>(snapshot, Some(here), name)).map(at_home)
        }
        Some(("user", email)) => find_named::<Member>(snapshot, None, &email.to_lowercase()).map(|member| {
            let role = if member.user.is_superuser { Role::Admin } else { member.row.role };
            (Principal::Person { user: Some(member.user.id), name: &member.user.email, role }, here)
        }),
        Some(("key", name)) => find_named::<ApiKey>(snapshot, None, name)
            .and_then(|key| Some((Principal::Person { user: None, name: &key.name, role: key.role? }, here))),
        _ => None,
    };
    found.ok_or_else(|| Error::invalid("subject", "names no agent:NAME, user:EMAIL or key:NAME of this organization"))
}
