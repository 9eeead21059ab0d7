//! Writes an environment's configuration as a document that `apply` finds nothing to change in.

use indexmap::IndexMap;

use super::EVERY_ENVIRONMENT;
use crate::access::{Caller, Right};
use crate::files::{Document, PolicySpec};
use crate::ids::{EnvironmentId, OrganizationId};
use crate::policies::{BindingScope, LivePolicy, RulesJson};
use crate::policy::RuleSpec;
use crate::snapshot::Snapshot;
use crate::{Gatehouse, Result};

impl Gatehouse {
    /// Stored connections hold references, never secrets, and so does this.
    pub async fn export(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        environment: Option<&str>,
    ) -> Result<Document> {
        let snapshot = self.authorize(caller, organization, Right::ReadConfiguration).await?;
        let environment = snapshot.environment(environment)?;
        let connections = snapshot
            .catalog
            .connections
            .values()
            .map(|connection| &connection.row)
            .filter(|row| row.environment_id == environment.id);
        let agents =
            snapshot.agents.values().map(|agent| &agent.row).filter(|row| row.environment_id == environment.id);
        let policies = |scope| -> IndexMap<_, _> {
            let within = snapshot.policies.all.values().filter(|policy| policy.row.environment_id == scope);
            within.map(|policy| (policy.row.name.clone(), policy_spec(policy, &snapshot, environment.id))).collect()
        };
        Ok(Document {
            organization: Some(snapshot.organization.name.clone()),
            environment: Some(environment.name.clone()),
            screening: Some(environment.safeguards.screening).filter(|screening| *screening != Default::default()),
            webhook: environment.safeguards.webhook.as_ref().map(|webhook| webhook.to_spec()),
            connections: connections.map(|row| (row.name.clone(), row.spec.0.clone())).collect(),
            providers: snapshot
                .providers
                .values()
                .filter(|row| row.environment_id == environment.id)
                .map(|row| (row.name.clone(), row.to_spec()))
                .collect(),
            agents: agents.map(|row| (row.name.clone(), row.spec.0.clone())).collect(),
            policies: policies(Some(environment.id)),
            organization_policies: Some(policies(None)).filter(|policies| !policies.is_empty()),
        })
    }
}

pub(crate) fn policy_spec(policy: &LivePolicy, snapshot: &Snapshot, here: EnvironmentId) -> PolicySpec {
    let lists = RulesJson::of(policy);
    let rules = policy.rules.iter().filter(|rule| !rule.spec.is_plain()).filter_map(|rule| {
        Some(RuleSpec { tool: format!("{}{}", rule.action.kind()?.prefix(), rule.spec.tool), ..rule.spec.0.clone() })
    });
    let rules = rules.collect();
    let mut spec = PolicySpec {
        description: lists.description,
        enabled: (!policy.row.enabled).then_some(false),
        allow: lists.allow,
        approve: lists.approve,
        deny: lists.deny,
        allow_resources: lists.allow_resources,
        approve_resources: lists.approve_resources,
        deny_resources: lists.deny_resources,
        allow_prompts: lists.allow_prompts,
        approve_prompts: lists.approve_prompts,
        deny_prompts: lists.deny_prompts,
        rules,
        ..PolicySpec::default()
    };
    let placed = |environment, name: &str| {
        if environment == here { name.into() } else { format!("{}/{name}", snapshot.environment_name(environment)) }
    };
    for binding in &policy.bindings {
        // The list is written even when it stays empty: without it the policy would cover everyone.
        let (list, name) = match binding.scope.0 {
            BindingScope::Role(role) => {
                spec.roles.get_or_insert_default().push(role);
                continue;
            }
            BindingScope::Agent(id) => (
                &mut spec.agents,
                snapshot.agents.get(&id).map(|agent| placed(agent.row.environment_id, &agent.row.name)),
            ),
            BindingScope::User(id) => (
                &mut spec.users,
                snapshot.members.values().find(|member| member.user.id == id).map(|member| member.user.email.clone()),
            ),
            BindingScope::Organization => (&mut spec.environments, Some(EVERY_ENVIRONMENT.into())),
            BindingScope::Environment(id) => {
                (&mut spec.environments, snapshot.environments.get(&id).map(|row| row.name.clone()))
            }
            BindingScope::Tool(id) => (
                &mut spec.tools,
                snapshot.catalog.tools.get(&id).map(|tool| placed(tool.row.environment_id, &tool.full_name)),
            ),
        };
        list.get_or_insert_default().extend(name);
    }
    spec
}
