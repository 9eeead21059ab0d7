//! An edit is made twice: once to show what it does, and rolled back; then for good, if it still does just that.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::edit::Made;
use super::{Addition, Edit, Forecast, NodeKind, Outlook, refusal, rule_edges};
use crate::access::{Agent, Caller, Right};
use crate::catalog::LiveTool;
use crate::change::Change;
use crate::configuration::policy_spec;
use crate::files::{Document, PolicySpec, write_configuration};
use crate::ids::{EnvironmentId, OrganizationId};
use crate::policies::{BindingScope, LivePolicy, Policy, RuleAction};
use crate::policy::Effect;
use crate::resource::find_named;
use crate::secrets::hex_digest;
use crate::snapshot::Snapshot;
use crate::{Error, Gatehouse, Result, diff, json};

#[derive(Default, Serialize)]
pub struct Preview {
    pub summary: String,
    /// Unified.
    pub diff: String,
    /// What the diff implies and does not say.
    pub notes: Vec<String>,
    /// Each decision that changes, and each that a new edge is about. The overruled come first.
    pub forecasts: Vec<Forecast>,
    /// For an edge that could have another effect.
    pub effect: Option<Effect>,
    /// Stands for all of the above. A commit must bring it.
    pub seal: String,
}

pub struct Committed {
    pub summary: String,
    pub undo: Edit,
}

/// The one object that an edit touches.
pub(super) struct Subject {
    pub kind: Addition,
    pub environment: Option<EnvironmentId>,
    pub name: String,
}

impl Gatehouse {
    pub async fn preview_edit(&self, caller: &Caller, organization: OrganizationId, edit: &Edit) -> Result<Preview> {
        let mut change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        let (before, (made, after)) = (change.before.clone(), try_out(edit, &mut change).await?);
        // Calls wait for the lock, so it goes before the forecasts are worked out.
        drop(change);
        self.review(caller, &made, &before, &after)
    }

    /// `seal` is that of the preview which the person saw.
    pub async fn commit_edit(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        edit: &Edit,
        seal: &str,
    ) -> Result<Committed> {
        let mut change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        let (before, (made, after)) = (change.before.clone(), try_out(edit, &mut change).await?);
        check_seal(&self.review(caller, &made, &before, &after)?.seal, seal)?;
        change.commit().await?;
        let Made { summary, subject, .. } = made;
        let node = before.node_key(subject.node_kind(), subject.environment, &subject.name);
        Ok(Committed { summary, undo: subject.way_back(&node, &before, &after) })
    }

    fn review(&self, caller: &Caller, made: &Made, before: &Snapshot, after: &Snapshot) -> Result<Preview> {
        let Made { summary, subject, intent, note } = made;
        let file = subject
            .environment
            .map_or("gatehouse.yaml".into(), |id| format!("{}/gatehouse.yaml", before.environment_name(id)));
        let preview = Preview {
            summary: summary.clone(),
            diff: diff::unified([file.as_str(); 2], &subject.yaml(before)?, &subject.yaml(after)?, 8),
            notes: notes(subject.find_policy(before), subject.find_policy(after), after)
                .into_iter()
                .chain(note.map(Into::into))
                .collect(),
            forecasts: self.forecasts(caller, made, before, after),
            effect: intent.as_ref().and_then(|intent| intent.effect),
            seal: String::new(),
        };
        Ok(Preview { seal: hex_digest(json::text(&preview)), ..preview })
    }

    fn forecasts(
        &self,
        caller: &Caller,
        Made { subject, intent, .. }: &Made,
        before: &Snapshot,
        after: &Snapshot,
    ) -> Vec<Forecast> {
        let policies = [subject.find_policy(before), subject.find_policy(after)];
        let rules: HashSet<_> =
            policies.iter().flatten().flat_map(|policy| &policy.rules).map(|rule| rule.id).collect();
        let strictest = |tool: &LiveTool, snapshot| {
            tool.rules(snapshot).covering().filter(|rule| rules.contains(&rule.id)).map(|rule| rule.effect).max()
        };
        let mut forecasts = Vec::new();
        for tool in after.environments.keys().flat_map(|environment| after.catalog.tools_in(*environment)) {
            let Some(old_tool) = before.catalog.tools.get(&tool.row.id) else { continue };
            let says = strictest(tool, after);
            let is_touched = says.is_some() || strictest(old_tool, before).is_some();
            for agent in after.agents.values().filter(|agent| agent.row.environment_id == tool.row.environment_id) {
                let old_agent = before.agents.get(&agent.row.id);
                if !is_touched && old_agent.is_some() {
                    continue;
                }
                let meant = intent.as_ref().filter(|intent| {
                    intent.tools.as_ref().is_none_or(|tools| tools.contains(&tool.row.id))
                        && intent.agent.is_none_or(|id| id == agent.row.id)
                        && subject.find_policy(after).is_some_and(|policy| covers(policy, agent.row.id, tool))
                });
                let (meant, outlook) =
                    (meant.and_then(|intent| intent.effect.or(says)), Outlook::of(after, agent, tool));
                let mut forecast = Forecast {
                    environment: after.environment_name(agent.row.environment_id).into(),
                    agent: agent.row.name.clone(),
                    tool: tool.full_name.to_string(),
                    before: old_agent.map(|agent| Outlook::of(before, agent, old_tool)),
                    // A binding's rules may have conditions of their own, which overrule nothing.
                    is_overruled: meant.is_some_and(|effect| outlook.verdict.is_stricter_than(effect))
                        && (outlook.conditions.is_empty() || intent.as_ref().is_some_and(|it| it.effect.is_some())),
                    after: outlook,
                    obstacle: None,
                };
                if meant.is_some() || forecast.is_change() {
                    forecast.obstacle = self.obstacle(caller, after, agent, tool);
                    forecasts.push(forecast);
                }
            }
        }
        forecasts.sort_by_key(|forecast| (!forecast.is_overruled, !forecast.is_change()));
        forecasts
    }
}

async fn try_out(edit: &Edit, change: &mut Change<'_>) -> Result<(Made, Snapshot)> {
    let made = Box::pin(edit.make(change)).await?;
    if change.steps().next().is_none() {
        return Err(refusal("that is so already, and nothing would change"));
    }
    Ok((made, change.preview().await?))
}

/// Only chooses which unchanged decisions to show.
fn covers(policy: &LivePolicy, agent: crate::ids::AgentId, tool: &LiveTool) -> bool {
    let scopes = [
        BindingScope::Agent(agent),
        BindingScope::Organization,
        BindingScope::Environment(tool.row.environment_id),
        BindingScope::Tool(tool.row.id),
    ];
    policy.row.enabled && (policy.bindings.is_empty() || policy.bindings.iter().any(|it| scopes.contains(&it.scope.0)))
}

fn notes(before: Option<&LivePolicy>, after: Option<&LivePolicy>, snapshot: &Snapshot) -> Vec<String> {
    let is_for_all = |policy: Option<&LivePolicy>| policy.is_some_and(|it| it.row.enabled && it.bindings.is_empty());
    let Some(either) = after.or(before) else { return Vec::new() };
    let name = &either.row.name;
    let restricts =
        [before, after].iter().flatten().flat_map(|it| &it.rules).any(|rule| rule.spec.effect != Effect::Allow);
    let mut notes = Vec::new();
    match after {
        Some(policy) if !policy.row.enabled => notes.push(match before {
            Some(old) if old.row.enabled && !old.bindings.is_empty() && policy.bindings.is_empty() => {
                format!("This is the last binding of {name}. With none it would cover every agent, so it is also turned off.")
            }
            _ => format!("The policy {name} decides nothing while it is turned off."),
        }),
        Some(_) if is_for_all(before) && !is_for_all(after) => {
            notes.push(format!("The policy {name} covers every agent now. Once it is bound, it covers only what it is bound to."));
        }
        Some(_) if is_for_all(after) => notes.push(format!("The policy {name} is bound to nobody, so it covers every agent.")),
        Some(policy) if !policy.bindings.iter().any(|binding| binding.scope.exists_in(snapshot)) => {
            notes.push(format!("The policy {name} covers nobody until an agent is joined to it."));
        }
        _ => {}
    }
    let undrawn = either.rules.iter().filter(|rule| rule.action != RuleAction::ToolInvoke);
    let undrawn: Vec<_> = undrawn.filter_map(|rule| rule_edges::describe_any(rule.action, &rule.spec)).collect();
    if !undrawn.is_empty() {
        notes.push(format!(
            "The policy {name} also has rules that are not for tools, which hold for everyone it covers: {}.",
            undrawn.join("; ")
        ));
    }
    let is_for_people =
        either.bindings.iter().any(|it| matches!(it.scope.0, BindingScope::Role(_) | BindingScope::User(_)));
    let rules_change = before.map(|it| (it.row.enabled, &it.rules)) != after.map(|it| (it.row.enabled, &it.rules));
    if restricts && is_for_all(before) && !is_for_all(after) {
        notes.push(
            "Its deny and approve rules also stop restricting everyone else: people, keys and plans' steps.".into(),
        );
    } else if restricts && is_for_all(after) {
        notes.push("Its deny and approve rules also restrict people, keys and plans' steps.".into());
    } else if is_for_people && rules_change {
        notes.push(
            "It is also bound to users or roles, so their own calls change too. Only agents are listed here.".into(),
        );
    }
    notes
}

impl Subject {
    pub fn policy(policy: &LivePolicy) -> Self {
        Self { kind: Addition::Policy, environment: policy.row.environment_id, name: policy.row.name.clone() }
    }

    pub fn node_kind(&self) -> NodeKind {
        match self.kind {
            Addition::Agent => NodeKind::Agent,
            Addition::Environment => NodeKind::Environment,
            Addition::Policy => NodeKind::Policy,
        }
    }

    /// The environment in whose file it stands.
    pub fn place(&self, snapshot: &Snapshot) -> Option<EnvironmentId> {
        self.environment.or(snapshot.environments.keys().next().copied())
    }

    pub fn policy_spec(&self, snapshot: &Snapshot) -> Option<PolicySpec> {
        Some(policy_spec(
            self.find_policy(snapshot)?,
            snapshot,
            self.place(snapshot).unwrap_or(uuid::Uuid::nil().into()),
        ))
    }

    pub fn document_with(&self, policy: PolicySpec) -> Document {
        let policies = [(self.name.clone(), policy)].into();
        match self.environment {
            Some(_) => Document { policies, ..Document::default() },
            None => Document { organization_policies: Some(policies), ..Document::default() },
        }
    }

    fn find_policy<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a LivePolicy> {
        find_named::<Policy>(snapshot, self.environment, &self.name).filter(|_| self.kind == Addition::Policy)
    }

    /// As `gatehouse export` would write it. None if it does not exist.
    fn document(&self, snapshot: &Snapshot) -> Option<Document> {
        let name = self.name.clone();
        match self.kind {
            Addition::Policy => self.policy_spec(snapshot).map(|spec| self.document_with(spec)),
            Addition::Agent => find_named::<Agent>(snapshot, self.environment, &name)
                .map(|agent| Document { agents: [(name, agent.row.spec.0.clone())].into(), ..Document::default() }),
            Addition::Environment => (snapshot.environments.values().any(|row| row.name == name))
                .then(|| Document { environment: Some(name), ..Document::default() }),
        }
    }

    fn yaml(&self, snapshot: &Snapshot) -> Result<String> {
        self.document(snapshot).as_ref().map_or(Ok(String::new()), write_configuration)
    }

    fn way_back(&self, node: &str, before: &Snapshot, after: &Snapshot) -> Edit {
        let (name, environment) = (self.name.clone(), self.environment.map(|id| before.environment_name(id).into()));
        match self.kind {
            Addition::Policy => Edit::Restore {
                environment,
                name,
                spec: self.policy_spec(before).as_ref().map(json::text),
                expected: fingerprint(self.policy_spec(after).as_ref()),
            },
            kind if self.document(before).is_some() => Edit::Add { kind, name, environment },
            _ => Edit::Remove { node: node.into() },
        }
    }
}

/// Ignores the order of rules and bindings, which never matters, and which an undo does not keep.
pub(super) fn fingerprint(policy: Option<&PolicySpec>) -> String {
    let mut policy = serde_json::to_value(policy).unwrap_or_default();
    for list in policy.as_object_mut().into_iter().flat_map(|keys| keys.values_mut()).filter_map(Value::as_array_mut) {
        list.sort_by_cached_key(Value::to_string);
    }
    hex_digest(policy.to_string())
}

pub(super) fn check_seal(now: &str, seen: &str) -> Result<()> {
    let stale = "something changed while you were looking, so nothing was done. Review it again";
    if now == seen { Ok(()) } else { Err(Error::Conflict(stale.into())) }
}
