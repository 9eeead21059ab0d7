//! Agents: identities with tokens and limits.

use std::collections::BTreeMap;
use std::sync::Arc;

use sea_orm::EntityTrait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::catalog::Connection;
use crate::change::Change;
use crate::database::AsJson;
use crate::database::rows::agent::{Entity, Model};
use crate::files::AgentSpec;
use crate::gate::Limits;
use crate::ids::{AgentId, ConnectionId, EnvironmentId};
use crate::policy::Principal;
use crate::resource::{Editable, Facets, Named, Resource, choose_name, nullable, overwrite, referred};
use crate::safeguards::Halt;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Result};

pub struct LiveAgent {
    pub(crate) row: Model,
    /// How the audit log names it.
    pub(crate) subject: Arc<str>,
}

impl LiveAgent {
    pub(crate) fn new(row: Model, organization: &str, environment: &str) -> Self {
        Self { subject: format!("agent:{}@{organization}/{environment}", row.name).into(), row }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.row.spec.enabled != Some(false)
    }

    pub(crate) fn is_called(&self, name_or_id: &str) -> bool {
        self.row.name == name_or_id || name_or_id.parse() == Ok(self.row.id)
    }

    pub(crate) fn principal(&self) -> Principal<'_> {
        Principal::Agent { id: self.row.id, name: &self.row.name, tags: &self.row.spec.tags }
    }

    pub(crate) fn limits(&self) -> Limits {
        let (spec, default) = (&self.row.spec, Limits::default());
        Limits {
            calls_per_minute: spec.calls_per_minute.unwrap_or(default.calls_per_minute),
            concurrent_calls: spec.concurrent_calls.unwrap_or(default.concurrent_calls),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AgentMode {
    Runner,
    #[default]
    Caller,
}

/// What describes an agent and grants it nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AgentProfile {
    pub slug: String,
    pub version: String,
    pub mode: AgentMode,
    pub connection_id: Option<ConnectionId>,
    pub capabilities: Vec<String>,
    /// The tags that the agent which created this one asked for. Policies see only `tags`.
    pub requested_tags: Vec<String>,
    pub default_budget_cents: u32,
    pub default_max_depth: u32,
    pub default_ttl_seconds: u32,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Agent {
    pub id: AgentId,
    pub created_at: Time,
    pub updated_at: Time,
    pub organization: Named,
    pub environment: Named,
    pub name: String,
    pub enabled: bool,
    /// Its kill switch.
    pub halted: Option<Halt>,
    pub tags: Vec<String>,
    pub calls_per_minute: u32,
    pub concurrent_calls: u32,
    pub monthly_budget_usd: Option<f64>,
    /// Always `bearer`: every agent needs a token.
    pub inbound_auth_method: &'static str,
    pub connection: Option<Named>,
    #[serde(flatten)]
    pub profile: AgentProfile,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentInput {
    pub name: Option<String>,
    pub environment_id: Option<EnvironmentId>,
    pub enabled: Option<bool>,
    pub tags: Option<Vec<String>>,
    #[schema(minimum = 1)]
    pub calls_per_minute: Option<u32>,
    #[schema(minimum = 1)]
    pub concurrent_calls: Option<u32>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<f64>)]
    pub monthly_budget_usd: Option<Option<f64>>,
    pub slug: Option<String>,
    pub version: Option<String>,
    /// A runner needs `connection_id`.
    pub mode: Option<AgentMode>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<ConnectionId>)]
    pub connection_id: Option<Option<ConnectionId>>,
    pub capabilities: Option<Vec<String>>,
    /// `bearer` or `none`. Either way the agent needs a token.
    pub inbound_auth_method: Option<String>,
    /// Accepted and unused: Gatehouse issues the agent's tokens.
    pub inbound_secret_ref: Option<String>,
    /// Only null.
    pub service_account: Option<String>,
    pub default_budget_cents: Option<u32>,
    pub default_max_depth: Option<u32>,
    pub default_ttl_seconds: Option<u32>,
    #[serde(skip)]
    pub(crate) requested_tags: Vec<String>,
}

impl Resource for Agent {
    const KIND: &'static str = "agent";
    type Id = AgentId;
    type Row = LiveAgent;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<AgentId, LiveAgent> {
        &snapshot.agents
    }

    fn facets(agent: &LiveAgent) -> Facets<'_> {
        let (name, environment_id) = (Some(agent.row.name.as_str()), Some(agent.row.environment_id));
        Facets { name, environment_id, is_active: Some(agent.is_enabled()), ..Facets::default() }
    }

    fn view(agent: &LiveAgent, snapshot: &Snapshot) -> Self {
        let (row, limits) = (agent.row.clone(), agent.limits());
        Self {
            id: row.id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            organization: snapshot.named(),
            environment: snapshot.named_environment(row.environment_id),
            name: row.name,
            enabled: agent.is_enabled(),
            halted: snapshot.halt_of(row.id.0),
            calls_per_minute: limits.calls_per_minute,
            concurrent_calls: limits.concurrent_calls,
            monthly_budget_usd: row.spec.monthly_budget_usd,
            tags: row.spec.0.tags,
            inbound_auth_method: "bearer",
            connection: row.profile.connection_id.and_then(|id| Some(snapshot.catalog.connections.get(&id)?.named())),
            profile: row.profile.0,
        }
    }

    /// Its tokens go with it. Policies that were bound to it alone then cover nobody.
    async fn delete(change: &mut Change<'_>, LiveAgent { row, .. }: &LiveAgent) -> Result<()> {
        Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        change.record("agent.delete", &row.name, Some(row.environment_id), &json!({"id": row.id}));
        Ok(())
    }
}

impl Editable for Agent {
    type Input = AgentInput;

    async fn save(change: &mut Change<'_>, existing: Option<&LiveAgent>, input: AgentInput) -> Result<AgentId> {
        if input.inbound_auth_method.is_some_and(|method| !["bearer", "none"].contains(&method.as_str())) {
            return Err(Error::invalid("inbound_auth_method", "Gatehouse authenticates agents only by bearer token"));
        }
        if input.service_account.is_some() {
            return Err(Error::invalid(
                "service_account",
                "Gatehouse has no service accounts; issue the agent a token",
            ));
        }
        let environment = change.before.home(existing.map(|agent| agent.row.environment_id), input.environment_id)?;
        let mut row = Self::draft(change, existing, environment, input.name)?;
        let (spec, profile) = (&mut row.spec.0, &mut row.profile.0);
        spec.enabled = input.enabled.map_or(spec.enabled, |enabled| (!enabled).then_some(false));
        spec.calls_per_minute = input.calls_per_minute.or(spec.calls_per_minute);
        spec.concurrent_calls = input.concurrent_calls.or(spec.concurrent_calls);
        overwrite(&mut spec.monthly_budget_usd, input.monthly_budget_usd);
        overwrite(&mut spec.tags, input.tags);
        overwrite(&mut profile.slug, input.slug.filter(|slug| !slug.is_empty()));
        overwrite(&mut profile.version, input.version);
        overwrite(&mut profile.capabilities, input.capabilities);
        overwrite(&mut profile.default_budget_cents, input.default_budget_cents);
        overwrite(&mut profile.default_max_depth, input.default_max_depth);
        overwrite(&mut profile.default_ttl_seconds, input.default_ttl_seconds);
        profile.requested_tags.extend(input.requested_tags);
        if let Some(connection) = input.connection_id.filter(|id| *id != profile.connection_id) {
            if connection.is_some()
                && referred::<Connection>(&change.before, "connection_id", connection.map(|id| id.0))?
                    .row
                    .environment_id
                    != environment
            {
                return Err(Error::invalid("connection_id", "the connection is in another environment"));
            }
            profile.connection_id = connection;
            profile.mode = if connection.is_some() { AgentMode::Runner } else { AgentMode::Caller };
        }
        overwrite(&mut profile.mode, input.mode);
        if profile.mode == AgentMode::Runner && profile.connection_id.is_none() {
            return Err(Error::invalid("connection_id", "a runner needs a connection"));
        }
        Self::put(change, existing, row).await
    }
}

impl Agent {
    /// Creates or replaces the agent as a configuration file gives it.
    pub(crate) async fn apply(
        change: &mut Change<'_>,
        existing: Option<&LiveAgent>,
        environment: EnvironmentId,
        name: String,
        spec: AgentSpec,
    ) -> Result<AgentId> {
        let row = Model { spec: AsJson(spec), ..Self::draft(change, existing, environment, Some(name))? };
        Self::put(change, existing, row).await
    }

    fn draft(
        change: &Change,
        existing: Option<&LiveAgent>,
        environment_id: EnvironmentId,
        name: Option<String>,
    ) -> Result<Model> {
        let name = choose_name::<Self>(&change.before, existing, Some(environment_id), name)?;
        if let Some(agent) = existing {
            return Ok(Model { name, ..agent.row.clone() });
        }
        let profile = AgentProfile {
            slug: name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "-"),
            version: "1.0.0".into(),
            mode: AgentMode::Caller,
            connection_id: None,
            capabilities: Vec::new(),
            requested_tags: Vec::new(),
            default_budget_cents: 0,
            default_max_depth: 1,
            default_ttl_seconds: 600,
        };
        Ok(Model {
            id: AgentId::generate(),
            created_at: change.now,
            updated_at: change.now,
            organization_id: change.organization(),
            environment_id,
            name,
            spec: AsJson::default(),
            profile: AsJson(profile),
        })
    }

    async fn put(change: &mut Change<'_>, existing: Option<&LiveAgent>, row: Model) -> Result<AgentId> {
        for (field, limit) in
            [("calls_per_minute", row.spec.calls_per_minute), ("concurrent_calls", row.spec.concurrent_calls)]
        {
            if limit == Some(0) {
                return Err(Error::invalid(field, "must be at least 1; `enabled: false` stops an agent"));
            }
        }
        if row.spec.monthly_budget_usd.is_some_and(|budget| !(0.0..1e12).contains(&budget)) {
            return Err(Error::invalid("monthly_budget_usd", "must be an amount of dollars, from 0"));
        }
        if existing.is_none_or(|agent| agent.row != row) {
            let verb = change.put(Model { updated_at: change.now, ..row.clone() }, existing.is_none()).await?;
            let details = json!({"id": row.id, "spec": *row.spec, "profile": *row.profile});
            change.record(&format!("agent.{verb}"), &row.name, Some(row.environment_id), &details);
        }
        Ok(row.id)
    }
}
