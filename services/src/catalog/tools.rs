//! Tools as the API shows and takes them. Their definitions come from their servers.

use std::collections::BTreeMap;
use std::sync::Arc;

use sea_orm::EntityTrait;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::discovery::new_tool;
use super::names::Namer;
use super::outline::Outline;
use super::{Connection, LiveTool, OfferKind, ToolClass};
use crate::change::Change;
use crate::database::rows::tool;
use crate::database::{self};
use crate::files::ToolSpec;
use crate::ids::{ConnectionId, EnvironmentId, ToolId};
use crate::json::Object;
use crate::resource::{Editable, Facets, Named, Resource, nullable, overwrite, referred, required};
use crate::safeguards::{Finding, Label, ScreeningMode};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SyncStatus {
    Synced,
    /// Its server cannot be reached.
    Failed,
    /// Its server does not offer it.
    Stale,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Tool {
    pub id: ToolId,
    pub created_at: Time,
    pub updated_at: Time,
    pub organization: Named,
    pub environment: Named,
    pub connection: Named,
    /// A list has a prompt or a resource template only while it is held.
    pub kind: OfferKind,
    /// As its server calls it.
    pub name: String,
    /// As clients see it.
    pub exposed_name: String,
    pub description: Option<String>,
    /// Always `1.0.0`: MCP gives tools no version.
    pub version: &'static str,
    #[schema(value_type = Option<Object>)]
    pub schema_json: Option<Box<RawValue>>,
    pub class: ToolClass,
    /// What its annotations say.
    pub proposed_class: ToolClass,
    pub labels: Vec<Label>,
    pub proposed_labels: Vec<Label>,
    /// It waits for an admin to accept its diff. The fields here show the accepted version.
    pub held: bool,
    /// What screening found in its definition.
    pub findings: Vec<Finding>,
    pub enabled: bool,
    /// The same as `enabled`.
    pub is_agent_visible: bool,
    pub sync_status: SyncStatus,
    pub synced_at: Option<Time>,
}

/// Creating a tool that the server already offers only sets its options. One that it does not offer stays
/// `stale` until it does.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolInput {
    pub name: Option<String>,
    pub environment_id: Option<EnvironmentId>,
    pub connection_id: Option<ConnectionId>,
    /// Accepted and unused.
    pub version: Option<String>,
    /// Stands in until the server sends its own.
    #[schema(value_type = Option<Object>)]
    pub schema_json: Option<serde_json::Map<String, Value>>,
    /// Null returns to the proposed class.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<ToolClass>)]
    pub class: Option<Option<ToolClass>>,
    /// Null returns to the proposed labels.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<Vec<Label>>)]
    pub labels: Option<Option<Vec<Label>>>,
    pub enabled: Option<bool>,
    pub is_agent_visible: Option<bool>,
}

impl Resource for Tool {
    const KIND: &'static str = "tool";
    type Id = ToolId;
    type Row = Arc<LiveTool>;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<ToolId, Self::Row> {
        &snapshot.catalog.tools
    }

    fn facets(tool: &Self::Row) -> Facets<'_> {
        let (name, environment_id, connection_id) =
            (Some(tool.row.name.as_str()), Some(tool.row.environment_id), Some(tool.row.connection_id));
        Facets { name, environment_id, connection_id, is_active: Some(tool.is_enabled()), policy_id: None }
    }

    fn is_listed(tool: &Self::Row, snapshot: &Snapshot) -> bool {
        let screening = snapshot.safeguards(tool.row.environment_id).screening.descriptions;
        tool.is_tool() || (tool.row.is_offered && tool.held_version(screening).is_some())
    }

    fn view(tool: &Self::Row, snapshot: &Snapshot) -> Self {
        let (row, definition) = (&tool.row, Object::parse(&tool.row.definition).unwrap_or_default());
        let screening = snapshot.safeguards(row.environment_id).screening.descriptions;
        let health = tool.connection.upstream.as_ref().ok().map(|upstream| upstream.health());
        Self {
            id: row.id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            organization: snapshot.named(),
            environment: snapshot.named_environment(row.environment_id),
            connection: tool.connection.named(),
            kind: row.kind,
            name: row.name.clone(),
            exposed_name: row.exposed_name.clone(),
            description: definition.read("description"),
            version: "1.0.0",
            schema_json: definition.read("inputSchema"),
            class: tool.class(),
            proposed_class: row.proposed_class,
            labels: tool.labels().into(),
            proposed_labels: tool.proposed_labels().into(),
            held: row.is_offered && tool.held_version(screening).is_some(),
            findings: if screening == ScreeningMode::Off { Vec::new() } else { tool.findings().into() },
            enabled: tool.is_enabled(),
            is_agent_visible: tool.is_enabled(),
            sync_status: match &health {
                _ if !row.is_offered => SyncStatus::Stale,
                Some(health) if health.problem.is_none() => SyncStatus::Synced,
                _ => SyncStatus::Failed,
            },
            synced_at: health.and_then(|health| health.last_seen),
        }
    }

    /// If its server still offers it, the next listing brings it back. `enabled: false` lasts.
    async fn delete(change: &mut Change<'_>, tool: &Self::Row) -> Result<()> {
        tool::Entity::delete_by_id(tool.row.id).exec(&change.transaction).await?;
        change.record("tool.delete", &tool.full_name, Some(tool.row.environment_id), &json!({"id": tool.row.id}));
        Ok(())
    }
}

impl Editable for Tool {
    type Input = ToolInput;

    async fn save(change: &mut Change<'_>, existing: Option<&Self::Row>, input: ToolInput) -> Result<ToolId> {
        if let Some(other) = existing.filter(|existing| !existing.is_tool()) {
            return Err(Error::Conflict(format!("a {} has no settings; policies decide who gets it", other.row.kind)));
        }
        let before = change.before.clone();
        let connection_id = input.connection_id.or(existing.map(|tool| tool.row.connection_id));
        let connection = referred::<Connection>(&before, "connection_id", connection_id.map(|id| id.0))?;
        let environment = before.home(Some(connection.row.environment_id), input.environment_id)?;
        let name = required("name", input.name.or(existing.map(|tool| tool.row.name.clone())))?;
        let known = before.catalog.tools_of(&connection.row).find(|tool| tool.row.name == name);
        let id = match (existing, known) {
            (None, None) => declare(change, &connection.row, &name, input.schema_json).await?,
            (None, Some(known)) => known.row.id,
            (Some(existing), Some(known)) if existing.row.id == known.row.id => {
                let schema = Object::parse(&known.row.definition).and_then(|definition| definition.read("inputSchema"));
                if input.schema_json.is_some() && input.schema_json != schema {
                    return Err(Error::invalid(
                        "schema_json",
                        "comes from the tool's server, and cannot be changed here",
                    ));
                }
                known.row.id
            }
            (Some(_), _) => return Err(Error::invalid("name", "a tool's name and connection come from its server")),
        };
        let mut spec = connection.row.spec.0.clone();
        let settings = spec.tools.entry(name).or_default();
        // A class that is sent back unchanged is no override.
        overwrite(&mut settings.class, input.class.filter(|class| *class != known.map(|tool| tool.class())));
        overwrite(
            &mut settings.labels,
            input.labels.filter(|labels| labels.as_deref() != known.map(|tool| tool.labels())),
        );
        let was_enabled = settings.enabled != Some(false);
        if [input.enabled, input.is_agent_visible].contains(&Some(!was_enabled)) {
            settings.enabled = was_enabled.then_some(false);
        }
        spec.tools.retain(|_, settings| *settings != ToolSpec::default());
        Connection::apply(change, Some(connection), environment, None, spec).await.map(|_| id)
    }
}

async fn declare(
    change: &mut Change<'_>,
    connection: &crate::database::rows::connection::Model,
    name: &str,
    schema: Option<serde_json::Map<String, Value>>,
) -> Result<ToolId> {
    let mut schema = schema.unwrap_or_default();
    schema.entry("type").or_insert("object".into());
    let definition = json!({"name": name, "inputSchema": schema}).to_string();
    let outline = Outline::read(OfferKind::Tool, &definition)
        .map_err(|problem| Error::invalid("schema_json", format!("this is no valid tool: {problem}")))?;
    let mut namer = Namer::beside(connection, &change.before.catalog);
    let row = tool::Model { is_offered: false, ..new_tool(connection, &outline, definition, &mut namer) };
    change.record(
        "tool.create",
        &format!("{}/{name}", connection.name),
        Some(connection.environment_id),
        &json!({"id": row.id}),
    );
    database::insert(&change.transaction, row.clone()).await.map(|()| row.id)
}
