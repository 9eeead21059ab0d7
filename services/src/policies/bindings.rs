//! Bindings: a policy that has any covers only what they name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::PolicyDraft;
use super::draft::{DEFAULT_PRIORITY, StoredBinding};
use super::rules::edit_policy;
use crate::access::Role;
use crate::change::Change;
use crate::database::rows::policy_binding::Model;
use crate::ids::{AgentId, BindingId, EnvironmentId, PolicyId, ToolId, UserId};
use crate::resource::{Editable, Facets, Resource, required};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Result};

/// A binding outlives what it names, and then matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BindingScope {
    Agent(AgentId),
    User(UserId),
    Role(Role),
    Organization,
    Environment(EnvironmentId),
    Tool(ToolId),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScopeType {
    Org,
    Env,
    Agent,
    Tool,
    Role,
    User,
}

impl BindingScope {
    /// Keeps a policy from covering everyone when its list of agents is empty.
    pub(crate) const NOBODY: Self = Self::Agent(AgentId(Uuid::nil()));

    pub(crate) fn exists_in(self, snapshot: &Snapshot) -> bool {
        match self {
            Self::Agent(id) => snapshot.agents.contains_key(&id),
            Self::User(id) => snapshot.roles.contains_key(&id),
            Self::Environment(id) => snapshot.environments.contains_key(&id),
            Self::Tool(id) => snapshot.catalog.tools.get(&id).is_some_and(|tool| tool.is_tool()),
            Self::Role(_) | Self::Organization => true,
        }
    }

    fn parts(self, snapshot: &Snapshot) -> (ScopeType, String) {
        match self {
            Self::Agent(id) => (ScopeType::Agent, id.to_string()),
            Self::User(id) => (ScopeType::User, id.to_string()),
            Self::Role(role) => (ScopeType::Role, role.to_string()),
            Self::Organization => (ScopeType::Org, snapshot.id().to_string()),
            Self::Environment(id) => (ScopeType::Env, id.to_string()),
            Self::Tool(id) => (ScopeType::Tool, id.to_string()),
        }
    }

    fn from_parts(kind: ScopeType, id: &str, snapshot: &Snapshot) -> Option<Self> {
        let scope = match kind {
            ScopeType::Agent => Self::Agent(id.parse().ok()?),
            ScopeType::User => Self::User(id.parse().ok()?),
            ScopeType::Role => Self::Role(id.parse().ok()?),
            ScopeType::Org => (id.parse() == Ok(snapshot.id())).then_some(Self::Organization)?,
            ScopeType::Env => Self::Environment(id.parse().ok()?),
            ScopeType::Tool => Self::Tool(id.parse().ok()?),
        };
        scope.exists_in(snapshot).then_some(scope)
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PolicyBinding {
    pub id: BindingId,
    pub created_at: Time,
    pub updated_at: Time,
    pub policy_id: PolicyId,
    pub scope_type: ScopeType,
    /// An id, or a role's name.
    pub scope_id: String,
    /// Kept for the caller's own use: the order of policies never matters.
    pub priority: i32,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BindingInput {
    pub policy_id: Option<PolicyId>,
    pub scope_type: Option<ScopeType>,
    pub scope_id: Option<String>,
    pub priority: Option<i32>,
}

impl Resource for PolicyBinding {
    const KIND: &'static str = "binding";
    type Id = BindingId;
    type Row = Model;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<BindingId, Model> {
        &snapshot.policies.bindings
    }

    fn facets(row: &Model) -> Facets<'_> {
        Facets { policy_id: Some(row.policy_id), ..Facets::default() }
    }

    fn view(row: &Model, snapshot: &Snapshot) -> Self {
        let (Model { id, created_at, updated_at, policy_id, priority, .. }, (scope_type, scope_id)) =
            (row.clone(), row.scope.parts(snapshot));
        Self { id, created_at, updated_at, policy_id, scope_type, scope_id, priority }
    }

    /// Removing the last binding takes a policy from someone. It must not hand it to everyone else, so the
    /// policy is also disabled.
    async fn delete(change: &mut Change<'_>, row: &Model) -> Result<()> {
        let remove = |draft: &mut PolicyDraft| {
            draft.bindings.retain(|binding| binding.id != row.id);
            draft.enabled &= !draft.bindings.is_empty();
        };
        edit_policy(change, Some(row.policy_id), None, remove).await
    }
}

impl Editable for PolicyBinding {
    type Input = BindingInput;

    async fn save(change: &mut Change<'_>, existing: Option<&Model>, input: BindingInput) -> Result<BindingId> {
        let (old_kind, old_id) = existing.map(|row| row.scope.parts(&change.before)).unzip();
        let (kind, scope_id) =
            (required("scope_type", input.scope_type.or(old_kind))?, required("scope_id", input.scope_id.or(old_id))?);
        let binding = StoredBinding {
            id: existing.map_or_else(BindingId::generate, |row| row.id),
            scope: BindingScope::from_parts(kind, &scope_id, &change.before)
                .ok_or_else(|| Error::invalid("scope_id", "names nothing of that type in this organization"))?,
            priority: input.priority.or(existing.map(|row| row.priority)).unwrap_or(DEFAULT_PRIORITY),
        };
        let id = binding.id;
        let put = |draft: &mut PolicyDraft| match draft.bindings.iter_mut().find(|old| old.id == id) {
            Some(old) => *old = binding,
            None => draft.bindings.push(binding),
        };
        edit_policy(change, existing.map(|row| row.policy_id), input.policy_id, put).await.map(|()| id)
    }
}
