//! Removes a node, but only one that an undo could bring back whole.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};

use super::edit::Made;
use super::review::Subject;
use super::{Addition, Node, NodeKind, refusal};
use crate::Result;
use crate::access::{Agent, Environment, Stage};
use crate::change::Change;
use crate::database::rows::agent_token;
use crate::policies::{BindingScope, LivePolicy, Policy, RuleAction};
use crate::resource::{Resource, find};

pub(super) async fn remove(change: &mut Change<'_>, node: &Node) -> Result<Made> {
    let before = change.before.clone();
    let is_bound = |scope| before.policies.bindings.values().any(|binding| binding.scope.0 == scope);
    let (kind, environment) = match node.kind {
        NodeKind::Policy => return remove_policy(change, find::<Policy>(&before, node.uuid())?).await,
        NodeKind::Agent => {
            let agent = find::<Agent>(&before, node.uuid())?;
            let row = &agent.row;
            let tokens = agent_token::Entity::find().filter(agent_token::Column::AgentId.eq(row.id));
            let has_settings = *row.spec != Default::default()
                || row.updated_at != row.created_at
                || row.profile.connection_id.is_some()
                || !row.profile.capabilities.is_empty();
            let losses = [
                (tokens.one(&change.transaction).await?.is_some(), "tokens"),
                (is_bound(BindingScope::Agent(row.id)), "edges"),
                (has_settings, "settings"),
                (before.halts.contains_key(&row.id.0), "kill switch"),
            ];
            refuse_losses(node.kind, &node.name, &losses)?;
            Agent::delete(change, agent).await?;
            (Addition::Agent, Some(row.environment_id))
        }
        NodeKind::Environment => {
            let row = find::<Environment>(&before, node.uuid())?;
            if before.environments.len() == 1 {
                return Err(refusal("this is the organization's only environment"));
            }
            let losses = [
                (before.agents.values().any(|it| it.row.environment_id == row.id), "agents"),
                (before.catalog.connections.values().any(|it| it.row.environment_id == row.id), "connections"),
                (before.policies.all.values().any(|it| it.row.environment_id == Some(row.id)), "policies"),
                (before.plans.values().any(|it| it.row.environment_id == row.id), "plans"),
                (before.providers.values().any(|it| it.environment_id == row.id), "providers"),
                (is_bound(BindingScope::Environment(row.id)), "edges"),
                (row.stage != Stage::default() || *row.safeguards != Default::default(), "settings"),
            ];
            refuse_losses(node.kind, &node.name, &losses)?;
            Environment::delete(change, row).await?;
            (Addition::Environment, None)
        }
        NodeKind::System => return Err(refusal("the parts of Gatehouse itself cannot be removed")),
        kind => return Err(refusal(format!("a {kind} cannot be removed on the canvas; use its own page"))),
    };
    Ok(Made::new(
        format!("Remove the {} {}", node.kind, node.name),
        Subject { kind, environment, name: node.name.clone() },
    ))
}

pub(super) async fn remove_policy(change: &mut Change<'_>, policy: &LivePolicy) -> Result<Made> {
    let has_others = policy.rules.iter().any(|rule| rule.action != RuleAction::ToolInvoke);
    refuse_losses(NodeKind::Policy, &policy.row.name, &[(has_others, "rules for resources or prompts")])?;
    Policy::delete(change, policy).await?;
    Ok(Made::new(format!("Remove the policy {}", policy.row.name), Subject::policy(policy)))
}

fn refuse_losses(kind: NodeKind, name: &str, losses: &[(bool, &str)]) -> Result<()> {
    let lost: Vec<_> = losses.iter().filter(|(is_lost, _)| *is_lost).map(|(_, what)| *what).collect();
    if lost.is_empty() {
        return Ok(());
    }
    let lost = lost.join(" and ");
    Err(refusal(format!(
        "removing the {kind} {name} would lose its {lost}, which no undo can bring back. Delete it on its own page"
    )))
}
