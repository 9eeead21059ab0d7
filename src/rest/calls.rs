//! Routes that call tools, and that show the runs.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use gatehouse_services::Error;
use gatehouse_services::access::{Agent, Record};
use gatehouse_services::audit::{Run, RunDetail, RunFilter, RunStatus, RunStep};
use gatehouse_services::catalog::Tool;
use gatehouse_services::gate::{Call, CallReport, Explanation, Outcome, Place, RefusalCode};
use gatehouse_services::ids::{OrganizationId, RunId};
use gatehouse_services::json::{self, Object};
use gatehouse_services::protocol::text_of;
use gatehouse_services::resource::Named;
use gatehouse_services::time::Time;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::extract::{Asked, Body, Pages, Query};
use super::openapi::{Describe, Description};
use super::respond::{Bare, Created, Paged};
use super::{ApiError, Result};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Execute {
    /// An id, `connection/tool`, the name that clients see, or a bare name that only one tool has.
    tool: Option<String>,
    /// A name or id. Required unless the credential is an agent's token.
    #[serde(alias = "agent_id")]
    agent: Option<String>,
    /// The tool's arguments.
    #[serde(alias = "input_json")]
    #[schema(value_type = Option<Object>)]
    input: Option<Box<RawValue>>,
    /// A name or id. An agent's id or token implies it.
    #[serde(alias = "environment_id")]
    environment: Option<String>,
    /// Can only shorten the connection's own.
    #[schema(value_type = Option<u32>, minimum = 1)]
    timeout_seconds: Option<std::num::NonZeroU32>,
}

/// Any other member of the tool's result, such as `structuredContent`, stands beside these.
#[derive(Serialize, ToSchema)]
pub struct RunResponse {
    run_id: RunId,
    status: RunStatus,
    #[schema(value_type = Value)]
    content: Box<RawValue>,
    #[serde(rename = "isError")]
    is_error: bool,
    agent: Option<Named>,
    tool: Option<RunTool>,
    execution: Execution,
}

#[derive(Serialize, ToSchema)]
pub struct RunTool {
    #[serde(flatten)]
    named: Named,
    kind: &'static str,
}

#[derive(Serialize, ToSchema)]
pub struct Execution {
    started_at: Time,
    ended_at: Time,
    duration_ms: i64,
}

pub struct Executed(CallReport);

pub async fn execute(asked: Asked, Body(body): Body<Execute>) -> Result<Executed> {
    call(organization_of_call(&asked, &body).await?, asked, body).await
}

pub async fn run_tool(asked: Asked, Body(body): Body<Execute>) -> Result<Executed> {
    let organization = if asked.caller.is_agent() { None } else { Some(asked.organization_of::<Tool>().await?) };
    let tool = Some(asked.id.to_string());
    call(organization, asked, Execute { tool, ..body }).await
}

async fn call(
    organization: Option<OrganizationId>,
    Asked { house, caller, .. }: Asked,
    body: Execute,
) -> Result<Executed> {
    let place = Place { organization, environment: body.environment.as_deref(), agent: body.agent.as_deref() };
    let requester = house.requester(caller, place).await?;
    requester.require_agent()?;
    let timeout = body.timeout_seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
    let call = Call { tool: body.tool.ok_or_else(no_tool)?, arguments: body.input, timeout, ..Call::default() };
    Ok(Executed(house.call(requester, call).await?))
}

pub async fn explain(asked: Asked, Body(body): Body<Execute>) -> Result<Json<Explanation>> {
    let place = Place {
        organization: organization_of_call(&asked, &body).await?,
        environment: body.environment.as_deref(),
        agent: body.agent.as_deref(),
    };
    Ok(Json(asked.house.explain(asked.caller, place, &body.tool.ok_or_else(no_tool)?, body.input.as_deref()).await?))
}

/// The path's, or else that of the agent whose id the body gives.
async fn organization_of_call(asked: &Asked, body: &Execute) -> Result<Option<OrganizationId>> {
    match body.agent.as_deref().and_then(|agent| agent.parse().ok()) {
        Some(agent) if asked.path_organization.is_none() && !asked.caller.is_agent() => {
            Ok(Some(asked.house.owner_of::<Agent>(&asked.caller, agent).await?))
        }
        _ => Ok(asked.path_organization),
    }
}

fn no_tool() -> Error {
    Error::invalid("tool", "this field is required")
}

pub async fn runs(asked: Asked, Query(filter): Query<RunFilter>, pages: Pages) -> Result<Paged<Run>> {
    Ok(pages.paged(asked.house.runs(&asked.caller, asked.organization().await?, filter, pages.paging).await?))
}

pub async fn run(asked: Asked) -> Result<Json<RunDetail>> {
    let organization = asked.organization_of_record(Record::Run(asked.id.into())).await?;
    Ok(Json(asked.house.run_detail(&asked.caller, organization, asked.id.into()).await?))
}

pub async fn steps(asked: Asked, pages: Pages) -> Result<Bare<RunStep>> {
    Ok(pages.bare(pages.paging.cut(run(asked).await?.0.steps, std::convert::identity)?))
}

impl IntoResponse for Executed {
    fn into_response(self) -> Response {
        respond_to_call(self.0, StatusCode::CREATED)
    }
}

pub fn respond_to_call(report: CallReport, success: StatusCode) -> Response {
    respond(report, success, |refusal, message| {
        let status = match refusal {
            Some(RefusalCode::UnknownTool) => StatusCode::NOT_FOUND,
            Some(RefusalCode::InsufficientScope) => StatusCode::FORBIDDEN,
            Some(RefusalCode::AuditUnavailable) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        (status, json!(message))
    })
}

impl Describe for Executed {
    fn describe(description: &mut Description) {
        Created::<RunResponse>::describe(description);
    }
}

/// A call that failed has an error's members too. `failure` gives its status and its `detail`.
pub fn respond(
    report: CallReport,
    success: StatusCode,
    failure: impl Fn(Option<RefusalCode>, &str) -> (StatusCode, Value),
) -> Response {
    let CallReport { run_id, agent, tool, started_at, ended_at, outcome, .. } = report;
    let (mut body, complaint, refusal) = match &outcome {
        Outcome::Result { json, is_error } => {
            let result = Object::parse(json).unwrap_or_default();
            let complaint = is_error.then(|| text_of(&result));
            (result, complaint, None)
        }
        Outcome::Error(error) => (
            Object::default(),
            Some(Object::parse(error).and_then(|error| error.read("message")).unwrap_or_default()),
            None,
        ),
        Outcome::Refused(refusal) => (Object::default(), Some(refusal.message.clone()), Some(refusal)),
    };
    body.remove("resultType");
    let said = || json::raw(&complaint.iter().map(|text| json!({"type": "text", "text": text})).collect::<Vec<_>>());
    let run = RunResponse {
        run_id,
        status: match refusal.map(|refusal| refusal.code) {
            Some(RefusalCode::ApprovalRequired) => RunStatus::Pending,
            Some(RefusalCode::StillRunning) => RunStatus::Running,
            _ if complaint.is_some() => RunStatus::Failed,
            _ => RunStatus::Succeeded,
        },
        content: body.read("content").unwrap_or_else(said),
        is_error: complaint.is_some(),
        agent,
        tool: tool.map(|named| RunTool { named, kind: "raw" }),
        execution: Execution { started_at, ended_at, duration_ms: ended_at.millis_since(started_at) },
    };
    let (mut ours, mut status) = (vec![json::text(&run)], success);
    if let Some(complaint) = complaint {
        let (failed, detail) = failure(refusal.map(|refusal| refusal.code), &complaint);
        status = failed;
        // A refusal brings its own `code`.
        ours.extend(
            [json::text(&ApiError::new(status, "tool_error", complaint).body(detail))]
                .into_iter()
                .chain(refusal.map(json::text)),
        );
    }
    ours.iter().filter_map(|members| Object::parse(members)).for_each(|members| body.merge(members));
    (status, Json(body)).into_response()
}
