//! Which edges stand for which rules, and back.
//!
//! An agent's edge to a tool or a connection is a plain rule in its own policy, `NAME-rules`.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::forecast::Outlook;
use super::graph::Basis;
use super::{Edge, EdgeKind, Graph, NodeKind, counted};
use crate::access::LiveAgent;
use crate::catalog::LiveTool;
use crate::ids::{AgentId, RuleId, ToolId};
use crate::policies::{BindingScope, LivePolicy, Policy, RuleAction};
use crate::policy::{Effect, RuleSpec};
use crate::resource::find_named;
use crate::snapshot::Snapshot;

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The tools that each rule of an enabled policy names, as the evaluator sees it.
pub(super) struct RuleEdges<'a> {
    snapshot: &'a Snapshot,
    /// Each with its key.
    covered: HashMap<RuleId, Vec<(&'a LiveTool, Arc<str>)>>,
}

impl<'a> RuleEdges<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut covered = HashMap::<_, Vec<(&LiveTool, _)>>::new();
        for tool in snapshot.catalog.tools.values() {
            let key = Arc::<str>::from(snapshot.tool_key(tool));
            for rule in tool.rules(snapshot).covering() {
                let tools = covered.entry(rule.id).or_default();
                // A policy with several places is in the set once for each.
                if tools.last().is_none_or(|(last, _)| last.row.id != tool.row.id) {
                    tools.push((tool, key.clone()));
                }
            }
        }
        Self { snapshot, covered }
    }

    /// Also tells whether the policy needs a card: an agent's own does not if the agent's edges show all of it.
    pub fn of(&self, policy: &LivePolicy) -> (Vec<Edge>, bool) {
        let (snapshot, row) = (self.snapshot, &policy.row);
        let card = snapshot.node_key(NodeKind::Policy, row.environment_id, &row.name);
        let owner =
            owner_of(policy, snapshot).map(|it| snapshot.node_key(NodeKind::Agent, row.environment_id, &it.row.name));
        let (mut edges, mut needs_card) = (IndexMap::<String, Edge>::new(), policy.rules.is_empty());
        for rule in &policy.rules {
            let targets = if rule.action == RuleAction::ToolInvoke {
                self.targets(policy, rule.id, &rule.spec)
            } else {
                Vec::new()
            };
            let is_direct = rule.spec.is_plain() && !targets.is_empty() && targets.iter().all(|target| target.is_named);
            let from = owner.as_ref().filter(|_| is_direct).unwrap_or(&card);
            needs_card |= *from == card;
            for Target { key, covers, .. } in targets {
                let new = Edge::new(rule.spec.effect.into(), from, &key, Basis::Rules(row.id, Vec::new()));
                let edge = edges.entry(new.key.clone()).or_insert(new);
                if let Basis::Rules(_, rules) = &mut edge.basis {
                    rules.push(rule.id);
                }
                edge.covers.extend(covers);
                edge.covers.sort_unstable();
                edge.covers.dedup();
                edge.label = match edge.covers.len() {
                    0 if is_conditional(&rule.spec) && (edge.rules.is_empty() || edge.label.is_some()) => {
                        Some("some calls".into())
                    }
                    0 => None,
                    tools => Some(counted(tools, "tool")),
                };
                edge.rules.push(format!("{}: {}", row.name, describe(&rule.spec)));
            }
        }
        (edges.into_values().collect(), needs_card)
    }

    /// A wildcard gets one edge for each connection, or a thousand tools would get a thousand edges.
    fn targets(&self, policy: &LivePolicy, rule: RuleId, spec: &RuleSpec) -> Vec<Target> {
        let snapshot = self.snapshot;
        let mut targets = IndexMap::<String, Target>::new();
        for connection in snapshot.catalog.connections.values().map(|connection| &connection.row) {
            let is_in_reach =
                policy.row.enabled && policy.row.environment_id.is_none_or(|id| id == connection.environment_id);
            if is_in_reach && spec.tool.ends_with("/*") && spec.tool == pattern_for_connection(&connection.name) {
                let key = snapshot.node_key(NodeKind::Connection, Some(connection.environment_id), &connection.name);
                targets.insert(key.clone(), Target { key, is_named: true, covers: Vec::new() });
            }
        }
        let covered = self.covered.get(&rule).map_or(&[][..], Vec::as_slice);
        // Only a pattern with brackets can be both a glob and one tool's name.
        let is_named =
            |tool| !spec.tool.contains(WILDCARDS) || (spec.tool.contains('[') && spec.tool == pattern_for_tool(tool));
        for tools in covered.chunk_by(|(one, _), (next, _)| one.row.connection_id == next.row.connection_id) {
            let (named, others): (Vec<_>, Vec<_>) = tools.iter().partition(|(tool, _)| is_named(tool));
            for key in named.into_iter().map(|(_, key)| String::from(&**key)) {
                targets.insert(key.clone(), Target { key, is_named: true, covers: Vec::new() });
            }
            let Some((tool, _)) = others.first() else { continue };
            let card =
                snapshot.node_key(NodeKind::Connection, Some(tool.row.environment_id), &tool.connection.row.name);
            let target =
                targets.entry(card.clone()).or_insert(Target { key: card, is_named: false, covers: Vec::new() });
            target.covers.extend(others.iter().map(|(_, key)| key.clone()));
        }
        targets.into_values().collect()
    }
}

struct Target {
    key: String,
    /// The pattern means this node and nothing else.
    is_named: bool,
    covers: Vec<Arc<str>>,
}

/// Marks each of the agents' edges for which a stricter rule decides.
pub(super) fn mark_overruled(graph: &mut Graph, snapshot: &Snapshot) {
    let ids: HashMap<_, _> = graph.all_nodes().filter_map(|node| Some((node.key.clone(), node.id?))).collect();
    for edge in &mut graph.edges {
        let Some(agent) = ids.get(&edge.from).and_then(|id| snapshot.agents.get(&AgentId(*id))) else { continue };
        let effect = match edge.kind {
            EdgeKind::Allow => Effect::Allow,
            EdgeKind::Approve => Effect::Approve,
            _ => continue,
        };
        let keys = edge.covers.iter().map(AsRef::as_ref).chain([edge.to.as_str()]);
        let tools = keys.filter_map(|key| snapshot.catalog.tools.get(&ToolId(*ids.get(key)?)));
        let mut outlooks = tools.map(|tool| Outlook::of(snapshot, agent, tool));
        edge.overruled =
            outlooks.find(|outlook| outlook.verdict.is_stricter_than(effect)).map(|outlook| outlook.reason);
    }
}

/// The agent's own policy, or else a name that is free for one.
pub(super) fn own_policy<'a>(snapshot: &'a Snapshot, agent: &LiveAgent) -> Result<&'a LivePolicy, String> {
    let (mut number, stem) = (1, format!("{:.110}-rules", agent.row.name));
    loop {
        let name = if number == 1 { stem.clone() } else { format!("{stem}-{number}") };
        let policy = find_named::<Policy>(snapshot, Some(agent.row.environment_id), &name).ok_or(name)?;
        if policy.row.enabled && policy.bindings.iter().map(|it| it.scope.0).eq([BindingScope::Agent(agent.row.id)]) {
            return Ok(policy);
        }
        number += 1;
    }
}

pub(super) fn owner_of<'a>(policy: &LivePolicy, snapshot: &'a Snapshot) -> Option<&'a LiveAgent> {
    let BindingScope::Agent(id) = policy.bindings.first()?.scope.0 else { return None };
    snapshot.agents.get(&id).filter(|agent| own_policy(snapshot, agent).is_ok_and(|own| own.row.id == policy.row.id))
}

/// An upstream may call a tool `*`, and an edge to that must not grant the others.
pub(super) fn pattern_for_tool(tool: &LiveTool) -> String {
    literally(&tool.full_name)
}

pub(super) fn pattern_for_connection(name: &str) -> String {
    format!("{}/*", literally(name))
}

fn literally(name: &str) -> String {
    // A pattern loses this prefix once.
    let mut pattern = String::from(if name.starts_with("tool:") { "tool:" } else { "" });
    for character in name.chars() {
        if WILDCARDS.contains(&character) || crate::policy::looks_like_a_slip(character) {
            pattern.extend(['[', character, ']'])
        } else {
            pattern.push(character)
        }
    }
    pattern
}

pub(super) fn describe(spec: &RuleSpec) -> String {
    let classes: Vec<_> = spec.class.iter().map(ToString::to_string).collect();
    let classes = if classes.is_empty() { String::new() } else { format!(" ({} tools)", classes.join(" and ")) };
    format!("{} {}{classes}{}", spec.effect, spec.tool, if is_conditional(spec) { ", for some calls" } else { "" })
}

/// Also a rule for resources or prompts. `None` for one that decides nothing.
pub(super) fn describe_any(action: RuleAction, spec: &RuleSpec) -> Option<String> {
    Some(describe(&RuleSpec { tool: format!("{}{}", action.kind()?.prefix(), spec.tool), ..spec.clone() }))
}

fn is_conditional(spec: &RuleSpec) -> bool {
    !spec.args.is_empty() || spec.when.is_some() || spec.conditions != Default::default()
}
