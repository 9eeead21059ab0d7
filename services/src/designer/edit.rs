//! Edits to the overview. Each is checked against the graph, and made by the code that the API uses.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::graph::Basis;
use super::overview::{self, BUILT_IN};
use super::review::{Subject, fingerprint};
use super::rule_edges::{own_policy, owner_of, pattern_for_connection, pattern_for_tool};
use super::{Graph, Node, NodeKind, refusal, removal};
use crate::access::{Agent, AgentInput, Environment, EnvironmentInput};
use crate::catalog::{Connection, Tool};
use crate::change::Change;
use crate::configuration::{Applier, ApplyOptions};
use crate::files::{Document, PolicySpec};
use crate::ids::{AgentId, EnvironmentId, ToolId};
use crate::policies::{BindingScope, LivePolicy, Policy, PolicyBinding, PolicyDraft, RuleAction, StoredRule};
use crate::policy::{Effect, RuleSpec};
use crate::resource::{Editable, Resource, find, find_named};
use crate::snapshot::Snapshot;
use crate::{Error, Result};

/// Every field is text, so that a form can carry it. Nodes and edges are given by their keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Edit {
    /// `effect` counts for an edge to a tool or a connection, and is `allow` by default.
    Join {
        from: String,
        to: String,
        effect: Option<Effect>,
    },
    Part {
        edge: String,
    },
    /// A policy with no environment covers the organization.
    Add {
        kind: Addition,
        name: String,
        environment: Option<String>,
    },
    Remove {
        node: String,
    },
    /// Turns a policy off, or on.
    Switch {
        node: String,
    },
    /// Undoes an edit to a policy, if the policy still has the fingerprint `expected`. `spec` is JSON.
    Restore {
        environment: Option<String>,
        name: String,
        spec: Option<String>,
        expected: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Addition {
    Agent,
    Environment,
    Policy,
}

/// An edit that has been made in a transaction.
pub(super) struct Made {
    pub summary: String,
    pub subject: Subject,
    pub intent: Option<Intent>,
    pub note: Option<&'static str>,
}

/// What a new edge is meant to bring about. `None` stands for whatever its policy says.
pub(super) struct Intent {
    pub agent: Option<AgentId>,
    pub tools: Option<Vec<ToolId>>,
    pub effect: Option<Effect>,
}

impl Edit {
    pub(super) async fn make(&self, change: &mut Change<'_>) -> Result<Made> {
        let before = change.before.clone();
        let graph = overview::draw(&before);
        match self {
            Self::Join { from, to, effect } => {
                let (from, to) = orient(graph.expect_node(from)?, graph.expect_node(to)?)?;
                match to.kind {
                    NodeKind::Policy => bind(change, from, to).await,
                    _ => add_rule(change, from, to, effect.unwrap_or(Effect::Allow)).await,
                }
            }
            Self::Part { edge } => part(change, &graph, edge).await,
            Self::Add { kind, name, environment } => add(change, *kind, name, home(&before, environment)?).await,
            Self::Remove { node } => removal::remove(change, graph.expect_node(node)?).await,
            Self::Switch { node } => {
                let policy = find::<Policy>(&before, graph.expect_node(node)?.uuid());
                let policy = policy.map_err(|_| refusal("only a policy is turned on and off here"))?;
                let enabled = !policy.row.enabled;
                PolicyDraft { enabled, ..PolicyDraft::of(Some(policy)) }.save(change, Some(policy)).await?;
                let summary = format!("Turn {} the policy {}", if enabled { "on" } else { "off" }, policy.row.name);
                Ok(Made::new(summary, Subject::policy(policy)))
            }
            Self::Restore { environment, name, spec, expected } => {
                let spec = spec.as_deref().map(serde_json::from_str).transpose();
                restore(
                    change,
                    home(&before, environment)?,
                    name,
                    spec.map_err(|cause| Error::invalid("spec", cause))?,
                    expected,
                )
                .await
            }
        }
    }
}

impl Made {
    pub fn new(summary: String, subject: Subject) -> Self {
        Self { summary, subject, intent: None, note: None }
    }
}

impl Node {
    /// Nil for a node that is no stored object.
    pub(super) fn uuid(&self) -> Uuid {
        self.id.unwrap_or_default()
    }
}

fn home(snapshot: &Snapshot, name: &Option<String>) -> Result<Option<EnvironmentId>> {
    let found =
        name.as_deref().filter(|name| !name.is_empty()).map(|name| snapshot.environment(Some(name))).transpose();
    Ok(found.map_err(|error| Error::invalid("environment", error))?.map(|row| row.id))
}

/// The two ends of a valid edge, in its direction, whichever end it was drawn from.
fn orient<'a>(one: &'a Node, other: &'a Node) -> Result<(&'a Node, &'a Node)> {
    use NodeKind::*;
    let (from, to) = if other.kind.joins().contains(&one.kind) { (other, one) } else { (one, other) };
    let why = match (from.kind, to.kind) {
        _ if from.key == to.key => "a node cannot be joined to itself",
        (from, to) if from.joins().contains(&to) => "",
        (System, _) | (_, System) => BUILT_IN,
        (Plan, _) | (_, Plan) => {
            "a plan's steps are allowed only by the grants in its file. Open the plan to change them"
        }
        (Agent, Agent) => "agents do not call each other. To hand work from one to the next, write a plan",
        (Policy, Policy) => "policies do not include each other. Join the agent to both",
        (Environment, Environment) => "environments are kept apart, and nothing passes between them",
        (Environment, _) | (_, Environment) => {
            "agents, connections and tools stay in the environment in which they were made"
        }
        _ => "tools and connections call nothing. Start the edge at an agent or a policy",
    };
    match (&from.environment, &to.environment) {
        _ if !why.is_empty() => Err(refusal(why)),
        (Some(here), Some(there)) if here != there => Err(refusal(format!(
            "the {} {} is in {there}, and nothing in {here} can reach another environment",
            to.kind, to.name
        ))),
        _ => Ok((from, to)),
    }
}

async fn bind(change: &mut Change<'_>, from: &Node, to: &Node) -> Result<Made> {
    let before = change.before.clone();
    let policy = find::<Policy>(&before, to.uuid())?;
    let agent = (from.kind == NodeKind::Agent).then(|| AgentId(from.uuid()));
    let (scope, whom) = match agent {
        Some(id) => (BindingScope::Agent(id), from.name.clone()),
        None => (BindingScope::Environment(from.uuid().into()), format!("every agent in {}", from.name)),
    };
    let mut scopes: Vec<_> = policy.bindings.iter().map(|binding| binding.scope.0).collect();
    if scopes.contains(&scope) {
        return Err(refusal(format!("the policy {} is bound to {whom} already", to.name)));
    }
    scopes.retain(|scope| *scope != BindingScope::NOBODY);
    scopes.push(scope);
    let mut draft = PolicyDraft::of(Some(policy));
    draft.replace_bindings(scopes);
    draft.save(change, Some(policy)).await?;
    let made = Made::new(format!("Bind {} to {whom}", to.name), Subject::policy(policy));
    Ok(Made { intent: Some(Intent { agent, tools: None, effect: None }), ..made })
}

async fn add_rule(change: &mut Change<'_>, from: &Node, to: &Node, effect: Effect) -> Result<Made> {
    let before = change.before.clone();
    let (pattern, tools, what, note) = if to.kind == NodeKind::Tool {
        let tool = find::<Tool>(&before, to.uuid())?;
        (pattern_for_tool(tool), vec![tool.row.id], tool.full_name.to_string(), None)
    } else {
        let tools = before.catalog.tools_of(&find::<Connection>(&before, to.uuid())?.row).map(|tool| tool.row.id);
        let note = Some("The rule also covers tools that this server adds later.");
        (pattern_for_connection(&to.name), tools.collect(), format!("every tool of {}", to.name), note)
    };
    let agent = before.agents.get(&AgentId(from.uuid()));
    let (existing, mut draft) = match agent.map(|agent| (agent, own_policy(&before, agent))) {
        Some((agent, Err(name))) => {
            (None, new_policy(name, Some(agent.row.environment_id), BindingScope::Agent(agent.row.id)))
        }
        Some((_, Ok(policy))) => (Some(policy), PolicyDraft::of(Some(policy))),
        None => find::<Policy>(&before, from.uuid()).map(|policy| (Some(policy), PolicyDraft::of(Some(policy))))?,
    };
    let is_same_edge =
        |rule: &StoredRule| rule.action == RuleAction::ToolInvoke && rule.spec.is_plain() && rule.spec.tool == pattern;
    let rule = StoredRule::new(RuleAction::ToolInvoke, RuleSpec::new(effect, &pattern))?;
    draft.replace_rules(is_same_edge, vec![rule]);
    let subject = Subject {
        kind: Addition::Policy,
        environment: draft.environment,
        name: draft.name.clone().unwrap_or_default(),
    };
    draft.save(change, existing).await?;
    let name = &from.name;
    let summary = match (agent, effect) {
        (Some(_), Effect::Allow) => format!("Allow {name} to call {what}"),
        (Some(_), Effect::Approve) => format!("Let {name} call {what} after approval"),
        (Some(_), Effect::Deny) => format!("Forbid {name} to call {what}"),
        (None, Effect::Allow) => format!("Allow {what} in {name}"),
        (None, Effect::Approve) => format!("Ask for approval of {what} in {name}"),
        (None, Effect::Deny) => format!("Deny {what} in {name}"),
    };
    let intent = Intent { agent: agent.map(|agent| agent.row.id), tools: Some(tools), effect: Some(effect) };
    Ok(Made { summary, subject, intent: Some(intent), note })
}

async fn part(change: &mut Change<'_>, graph: &Graph, key: &str) -> Result<Made> {
    let (before, edge) = (change.before.clone(), graph.expect_removable(key)?);
    let summary = format!(
        "Remove the edge from {} to {}",
        graph.expect_node(&edge.from)?.name,
        graph.expect_node(&edge.to)?.name
    );
    let policy: &LivePolicy = match &edge.basis {
        Basis::Binding(id) => {
            let binding = find::<PolicyBinding>(&before, id.0)?;
            PolicyBinding::delete(change, binding).await?;
            find::<Policy>(&before, binding.policy_id.0)?
        }
        Basis::Rules(id, rules) => {
            let policy = find::<Policy>(&before, id.0)?;
            let mut draft = PolicyDraft::of(Some(policy));
            draft.rules.retain(|rule| !rules.contains(&rule.id));
            if draft.rules.is_empty() && draft.description.is_empty() && owner_of(policy, &before).is_some() {
                Policy::delete(change, policy).await?;
            } else {
                draft.save(change, Some(policy)).await?;
            }
            policy
        }
        Basis::Fixed(_) | Basis::Input => return Err(Error::internal("the edge stands for nothing in a policy")),
    };
    Ok(Made::new(summary, Subject::policy(policy)))
}

async fn add(
    change: &mut Change<'_>,
    kind: Addition,
    name: &str,
    mut environment: Option<EnvironmentId>,
) -> Result<Made> {
    let given = Some(name.to_owned());
    match kind {
        Addition::Agent => {
            environment = Some(change.before.home(None, environment)?);
            Agent::save(change, None, AgentInput { name: given, environment_id: environment, ..AgentInput::default() })
                .await?;
        }
        Addition::Environment => {
            environment = None;
            Environment::save(change, None, EnvironmentInput { name: given, ..EnvironmentInput::default() }).await?;
        }
        // Unbound, its first rule would cover every agent.
        Addition::Policy => _ = new_policy(name.into(), environment, BindingScope::NOBODY).save(change, None).await?,
    }
    let subject = Subject { kind, environment, name: name.into() };
    Ok(Made::new(format!("Add the {} {name}", subject.node_kind()), subject))
}

fn new_policy(name: String, environment: Option<EnvironmentId>, scope: BindingScope) -> PolicyDraft {
    let mut draft = PolicyDraft { name: Some(name), environment, ..PolicyDraft::of(None) };
    draft.replace_bindings(vec![scope]);
    draft
}

async fn restore(
    change: &mut Change<'_>,
    environment: Option<EnvironmentId>,
    name: &str,
    spec: Option<PolicySpec>,
    expected: &str,
) -> Result<Made> {
    let (before, subject) = (change.before.clone(), Subject { kind: Addition::Policy, environment, name: name.into() });
    if fingerprint(subject.policy_spec(&before).as_ref()) != expected {
        return Err(refusal(format!("the policy {name} has changed since, and going back would lose that change")));
    }
    let Some(spec) = spec else {
        let policy =
            find_named::<Policy>(&before, environment, name).ok_or_else(|| refusal("the policy is gone already"))?;
        return removal::remove_policy(change, policy).await;
    };
    let here = subject.place(&before).ok_or_else(|| refusal("the organization has no environment"))?.to_string();
    let document: Document = subject.document_with(spec);
    Applier::new(change, Some(&here)).await?.apply(document, ApplyOptions::default()).await?;
    Ok(Made::new(format!("Put the policy {name} back as it was"), subject))
}
