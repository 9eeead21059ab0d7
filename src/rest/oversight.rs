//! Routes for the people in the loop: approvals, held tools, replay and kill switches.

use axum::Json;
use axum::body::Body as Stream;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, NoContent, Response};
use futures_util::TryStreamExt;
use gatehouse_services::access::{Agent, Record};
use gatehouse_services::approvals::{Approval, ApprovalFilter, Ruling};
use gatehouse_services::catalog::{Acceptance, Connection, Tool, ToolDiff};
use gatehouse_services::configuration::{ReplayLine, ReplayOptions};
use gatehouse_services::files::Document;
use gatehouse_services::gate::CallReport;
use gatehouse_services::ids::OrganizationId;
use gatehouse_services::safeguards::{Halt, HaltInput, Halted};
use gatehouse_services::{Error, json};

use super::Result;
use super::audit::LINES;
use super::calls::{RunResponse, respond_to_call};
use super::extract::{Asked, Body, Pages, Query};
use super::openapi::{Api, Describe, Description};
use super::respond::Paged;

pub async fn approvals(asked: Asked, Query(filter): Query<ApprovalFilter>, pages: Pages) -> Result<Paged<Approval>> {
    Ok(pages.paged(asked.house.approvals(&asked.caller, asked.organization().await?, filter, pages.paging).await?))
}

pub async fn approval(asked: Asked) -> Result<Json<Approval>> {
    Ok(Json(asked.house.approval(&asked.caller, owner(&asked).await?, asked.id.into()).await?))
}

pub async fn approve(asked: Asked, Body(ruling): Body<Ruling>) -> Result<Json<Approval>> {
    Ok(Json(asked.house.approve(&asked.caller, owner(&asked).await?, asked.id.into(), ruling).await?))
}

pub async fn reject(asked: Asked, Body(ruling): Body<Ruling>) -> Result<Json<Approval>> {
    Ok(Json(asked.house.reject(&asked.caller, owner(&asked).await?, asked.id.into(), ruling).await?))
}

pub async fn execute(asked: Asked) -> Result<Resumed> {
    Ok(Resumed(asked.house.execute_approval(&asked.caller, owner(&asked).await?, asked.id.into()).await?))
}

async fn owner(asked: &Asked) -> Result<OrganizationId> {
    asked.organization_of_record(Record::Approval(asked.id.into())).await
}

pub struct Resumed(CallReport);

impl IntoResponse for Resumed {
    fn into_response(self) -> Response {
        respond_to_call(self.0, StatusCode::OK)
    }
}

impl Describe for Resumed {
    fn describe(description: &mut Description) {
        Json::<RunResponse>::describe(description);
    }
}

pub async fn tool_diff(asked: Asked) -> Result<Json<ToolDiff>> {
    Ok(Json(asked.house.tool_diff(&asked.caller, asked.organization_of::<Tool>().await?, asked.id.into()).await?))
}

pub async fn accept_tool(asked: Asked, Body(acceptance): Body<Acceptance>) -> Result<Json<Tool>> {
    Ok(Json(
        asked
            .house
            .accept_tool(&asked.caller, asked.organization_of::<Tool>().await?, asked.id.into(), acceptance)
            .await?,
    ))
}

pub async fn replay(
    asked: Asked,
    Query(options): Query<ReplayOptions>,
    Body(document): Body<Document>,
) -> Result<Replayed> {
    let batches = asked.house.replay(&asked.caller, document, options).await?.inspect_err(Error::log_cause);
    Ok(Replayed(Stream::from_stream(
        batches.map_ok(|lines| lines.iter().map(|line| json::text(line) + "\n").collect::<String>()),
    )))
}

pub struct Replayed(Stream);

impl IntoResponse for Replayed {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, LINES)], self.0).into_response()
    }
}

impl Describe for Replayed {
    fn describe(description: &mut Description) {
        description.schema::<ReplayLine>();
        description.responds(
            "200",
            "A ReplayLine on each line",
            vec![(LINES, <String as utoipa::PartialSchema>::schema())],
        );
    }
}

#[derive(Clone, Copy)]
pub enum Switch {
    Organization,
    Agent,
    Connection,
}

impl Switch {
    async fn target(self, asked: &Asked) -> Result<(OrganizationId, Halted)> {
        Ok(match self {
            Self::Organization => (asked.organization().await?, Halted::Organization),
            Self::Agent => (asked.organization_of::<Agent>().await?, Halted::Agent(asked.id.into())),
            Self::Connection => (asked.organization_of::<Connection>().await?, Halted::Connection(asked.id.into())),
        })
    }
}

impl Api {
    /// `halt` and `resume` under the path.
    pub fn kill_switch(&mut self, path: &str, switch: Switch) -> &mut Self {
        let halt = move |asked: Asked, Body(input): Body<HaltInput>| async move {
            let (organization, what) = switch.target(&asked).await?;
            Result::<Json<Halt>>::Ok(Json(asked.house.halt(&asked.caller, organization, what, input).await?))
        };
        let resume = move |asked: Asked| async move {
            let (organization, what) = switch.target(&asked).await?;
            asked.house.resume(&asked.caller, organization, what).await?;
            Result::<NoContent>::Ok(NoContent)
        };
        self.post(&format!("{path}/halt"), "Throw the kill switch", halt).post(
            &format!("{path}/resume"),
            "Clear the kill switch",
            resume,
        )
    }
}
