//! The `agentxsuite_*` tools. They see only the caller's environment, and policy is what allows them.

use std::sync::Weak;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{SYSTEM_URL, running};
use crate::access::{Agent, AgentInput, AgentMode, LiveAgent};
use crate::audit::{RunFilter, RunStatus};
use crate::catalog::{Connection, ConnectionStatus, RESERVED_PREFIX, Tool};
use crate::gate::{Permit, Requester};
use crate::ids::{AgentId, ConnectionId};
use crate::paging::Paging;
use crate::resource::{Editable, Resource, find};
use crate::snapshot::Snapshot;
use crate::upstream::{Answer, Failure, InProcess};
use crate::{Error, Gatehouse, Result};

pub struct SystemServer {
    pub house: Weak<Gatehouse>,
}

/// The arguments of all six. The gate has already checked them against the tool's own schema.
#[derive(Deserialize)]
struct Arguments {
    enabled_only: Option<bool>,
    enabled: Option<bool>,
    mode: Option<AgentMode>,
    agent_id: Option<AgentId>,
    agent_name: Option<String>,
    name: Option<String>,
    capabilities: Option<Vec<String>>,
    tags: Option<Vec<String>>,
    connection_id: Option<ConnectionId>,
    status: Option<Value>,
    limit: Option<u32>,
}

#[async_trait::async_trait]
impl InProcess for SystemServer {
    fn identity(&self) -> String {
        SYSTEM_URL.into()
    }

    async fn list_tools(&self) -> Result<Vec<String>, Failure> {
        let (text, list) = (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
        let (flag, mode) =
            (json!({"type": "boolean", "default": true}), json!({"type": "string", "enum": ["runner", "caller"]}));
        let one_of = |words: &[&str]| json!({"type": "string", "enum": words});
        let limit = json!({"type": "integer", "minimum": 1, "maximum": 100, "default": 10});
        let tools = [
            ("list_agents", "Lists the agents of this environment.", json!({"enabled_only": flag, "mode": mode})),
            ("get_agent", "Shows one agent, by agent_id or agent_name.", json!({"agent_id": text, "agent_name": text})),
            (
                "create_agent",
                "Creates an agent with no token and no policy. An admin must give it those, and its tags.",
                json!({"name": text, "mode": mode, "enabled": flag, "capabilities": list, "tags": list, "connection_id": text}),
            ),
            (
                "list_connections",
                "Lists the connections of this environment.",
                json!({"status": one_of(&["unknown", "ok", "fail"])}),
            ),
            (
                "list_tools",
                "Lists the tools of this environment.",
                json!({"enabled_only": flag, "connection_id": text}),
            ),
            (
                "list_runs",
                "Lists the latest runs of this environment.",
                json!({"limit": limit, "status": one_of(&["pending", "running", "succeeded", "failed"]), "agent_id": text}),
            ),
        ];
        let define = |(name, description, properties): (&str, &str, Value)| {
            let creates = name == "create_agent";
            let required: &[&str] = if creates { &["name"] } else { &[] };
            json!({
                "name": format!("{RESERVED_PREFIX}{name}"),
                "description": description,
                "inputSchema": {"type": "object", "properties": properties, "required": required, "additionalProperties": false},
                "annotations": {"readOnlyHint": !creates, "destructiveHint": false, "openWorldHint": false},
            })
        };
        Ok(tools.map(|tool| define(tool).to_string()).into())
    }

    async fn call_tool(&self, permit: &Permit<'_>) -> Result<Answer, Failure> {
        let (is_error, mut body) = match answer(&*running(&self.house)?, permit).await.inspect_err(Error::log_cause) {
            Ok(body) => (false, body),
            Err(error) => {
                let code = if matches!(error, Error::NotFound(_)) { "not_found" } else { "invalid_request" };
                (true, json!({"error": code, "error_description": error.to_string()}))
            }
        };
        if let Some(body) = body.as_object_mut() {
            body.shift_insert(0, "status".into(), json!(if is_error { "error" } else { "success" }));
        }
        let result = json!({"content": [{"type": "text", "text": body.to_string()}], "structuredContent": body, "isError": is_error});
        Ok(Answer::Result(result.to_string()))
    }
}

async fn answer(house: &Gatehouse, permit: &Permit<'_>) -> Result<Value> {
    let requester = permit.requester();
    let given: Arguments = serde_path_to_error::deserialize(permit.arguments())
        .map_err(|cause| Error::invalid(cause.path().to_string(), cause.inner()))?;
    let snapshot = &*house.fresh_snapshot(requester.organization).await?;
    let shows = |is_enabled: bool| is_enabled || given.enabled_only == Some(false);
    Ok(match permit.tool_name().trim_start_matches(RESERVED_PREFIX) {
        "list_agents" => {
            let agents = here::<Agent>(snapshot, requester).filter(|agent| shows(agent.is_enabled()));
            let agents = agents.filter(|agent| given.mode.is_none_or(|mode| mode == agent.row.profile.mode));
            json!({"agents": agents.map(describe).collect::<Vec<_>>()})
        }
        "get_agent" => {
            let wanted = given
                .agent_id
                .map(|id| id.to_string())
                .or(given.agent_name)
                .ok_or_else(|| Error::invalid("agent_id", "give agent_id or agent_name"))?;
            let agent = here::<Agent>(snapshot, requester).find(|agent| agent.is_called(&wanted));
            json!({"agent": describe(agent.ok_or_else(|| Error::not_found("agent", &wanted))?)})
        }
        "create_agent" => create_agent(house, snapshot, requester, given).await?,
        "list_connections" => {
            let status = given.status.and_then(|status| ConnectionStatus::deserialize(status).ok());
            let all = here::<Connection>(snapshot, requester).map(|connection| Connection::view(connection, snapshot));
            let brief =
                |it: Connection| json!({"id": it.id, "name": it.name, "endpoint": it.endpoint, "status": it.status});
            json!({"connections": all.filter(|it| status.is_none_or(|status| status == it.status)).map(brief).collect::<Vec<_>>()})
        }
        "list_tools" => {
            let tools = here::<Tool>(snapshot, requester)
                .filter(|tool| tool.is_tool() && given.connection_id.is_none_or(|id| id == tool.row.connection_id));
            let tools = tools
                .map(|tool| Tool::view(tool, snapshot))
                .filter(|tool| shows(tool.enabled) && tool.schema_json.is_some());
            json!({"tools": tools.map(|it| json!({"id": it.id, "name": it.name, "version": it.version, "enabled": it.enabled})).collect::<Vec<_>>()})
        }
        "list_runs" => {
            let status = given.status.and_then(|status| RunStatus::deserialize(status).ok());
            let filter = RunFilter {
                status,
                agent_id: given.agent_id,
                environment_id: Some(requester.environment),
                ..RunFilter::default()
            };
            let runs = house
                .runs_in(snapshot, filter, Paging { page: None, page_size: given.limit.or(Some(10)) })
                .await?
                .results
                .into_iter();
            json!({"runs": runs.map(|it| json!({"id": it.id, "status": it.status, "agent_name": it.agent_name, "tool_name": it.tool_name})).collect::<Vec<_>>()})
        }
        other => return Err(Error::not_found("tool", other)),
    })
}

async fn create_agent(
    house: &Gatehouse,
    snapshot: &Snapshot,
    requester: &Requester,
    given: Arguments,
) -> Result<Value> {
    let input = AgentInput {
        name: given.name,
        environment_id: Some(requester.environment),
        mode: given.mode,
        enabled: given.enabled,
        capabilities: given.capabilities,
        connection_id: given.connection_id.map(Some),
        // A policy's condition may grant by tag, so these wait for an admin.
        requested_tags: given.tags.unwrap_or_default(),
        ..AgentInput::default()
    };
    let mut change = house.begin_change_by(requester.party(snapshot)?, requester.organization).await?;
    let id = Agent::save(&mut change, None, input).await?;
    Ok(json!({"agent_id": id, "agent": describe(find::<Agent>(&*change.commit().await?, id.0)?)}))
}

fn here<'a, R: Resource>(snapshot: &'a Snapshot, requester: &Requester) -> impl Iterator<Item = &'a R::Row> {
    R::rows(snapshot).values().filter(|row| R::facets(row).environment_id == Some(requester.environment))
}

fn describe(agent: &LiveAgent) -> Value {
    let row = &agent.row;
    json!({"id": row.id, "name": row.name, "slug": row.profile.slug, "mode": row.profile.mode, "enabled": agent.is_enabled()})
}
