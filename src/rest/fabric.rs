//! AgentxSuite's MCP Fabric routes: tools over plain HTTP.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use gatehouse_services::access::TokenScope;
use gatehouse_services::gate::{Call, CallReport, Place, RefusalCode, Requester};
use gatehouse_services::protocol::Revision;
use gatehouse_services::{Error, Gatehouse};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::ApiError;
use super::calls::{RunResponse, respond};
use super::extract::{Asked, Body};
use super::openapi::{Describe, Description};

type Result<T> = std::result::Result<T, FabricError>;

/// The path, if it names a place, agrees with the token.
pub struct Fabric(Arc<Gatehouse>, Requester);

#[derive(Serialize, ToSchema)]
pub struct Manifest {
    name: &'static str,
    version: &'static str,
    protocol_versions: Vec<&'static str>,
    /// Where MCP clients connect.
    mcp_endpoint: String,
    /// Empty without the scope `mcp:tools`.
    tools: ToolList,
}

/// Each has `name`, `description` and `inputSchema`, as in MCP.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Vec<Object>)]
pub struct ToolList(Box<RawValue>);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FabricCall {
    /// Also taken as `tool`.
    #[serde(alias = "tool")]
    name: Option<String>,
    /// Also taken as `input`.
    #[serde(alias = "input")]
    #[schema(value_type = Option<Object>)]
    arguments: Option<Box<RawValue>>,
}

pub struct Ran(CallReport);

pub async fn manifest(fabric: Fabric) -> Result<Json<Manifest>> {
    let Fabric(house, requester) = &fabric;
    requester.require_scope(TokenScope::Manifest)?;
    Ok(Json(Manifest {
        name: "gatehouse",
        version: env!("CARGO_PKG_VERSION"),
        protocol_versions: Revision::ALL.map(Revision::name).into(),
        mcp_endpoint: format!("{}/mcp/{}/{}", house.settings.public_url, requester.organization, requester.environment),
        tools: match requester.require_scope(TokenScope::Tools) {
            Ok(()) => tools(fabric).await?.0,
            Err(_) => ToolList(gatehouse_services::json::raw(&json!([]))),
        },
    }))
}

pub async fn tools(Fabric(house, requester): Fabric) -> Result<Json<ToolList>> {
    let tools = house.list_tools(&requester, Revision::MODERN).await?;
    Ok(Json(ToolList(RawValue::from_string(tools).map_err(Error::internal)?)))
}

pub async fn run(Fabric(house, requester): Fabric, body: super::Result<Body<FabricCall>>) -> Result<Ran> {
    let Body(FabricCall { name, arguments }) = body?;
    let tool = name.ok_or_else(|| {
        ApiError::new(StatusCode::BAD_REQUEST, "missing_tool_name", "give the tool as `name` or `tool`")
    })?;
    Ok(Ran(house.call(requester, Call { tool, arguments, ..Call::default() }).await?))
}

impl IntoResponse for Ran {
    fn into_response(self) -> Response {
        respond(self.0, StatusCode::OK, |refusal, message| {
            let (status, code) = match refusal {
                Some(RefusalCode::InsufficientScope) => (StatusCode::FORBIDDEN, "insufficient_scope"),
                Some(
                    RefusalCode::PolicyDenied
                    | RefusalCode::ApprovalRequired
                    | RefusalCode::ApprovalRejected
                    | RefusalCode::Halted
                    | RefusalCode::Screened,
                ) => (StatusCode::FORBIDDEN, "forbidden"),
                Some(RefusalCode::UnknownTool) => (StatusCode::NOT_FOUND, "tool_not_found"),
                Some(RefusalCode::InvalidArguments) => (StatusCode::BAD_REQUEST, "invalid_schema"),
                Some(RefusalCode::AuditUnavailable) => (StatusCode::SERVICE_UNAVAILABLE, "execution_failed"),
                _ => (StatusCode::BAD_REQUEST, "execution_failed"),
            };
            (status, detail(code, message))
        })
    }
}

impl FromRequestParts<Arc<Gatehouse>> for Fabric {
    type Rejection = FabricError;

    async fn from_request_parts(parts: &mut Parts, house: &Arc<Gatehouse>) -> Result<Self> {
        let Asked { house, caller, path_organization, path_environment, .. } =
            Asked::from_request_parts(parts, house).await?;
        let requester = house
            .requester(
                caller,
                Place { organization: path_organization, environment: path_environment.as_deref(), agent: None },
            )
            .await?;
        Ok(Self(house, requester))
    }
}

impl Describe for Fabric {
    fn describe(description: &mut Description) {
        Asked::describe(description);
    }
}

impl Describe for Ran {
    fn describe(description: &mut Description) {
        Json::<RunResponse>::describe(description);
    }
}

/// The usual error, with `detail` as these routes' clients read it.
pub struct FabricError(ApiError);

impl<E: Into<ApiError>> From<E> for FabricError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for FabricError {
    fn into_response(self) -> Response {
        let Self(error) = self;
        let code = match error.code {
            "not_found" if error.message.contains("environment") => "environment_not_found",
            "not_found" => "organization_not_found",
            code => code,
        };
        error.respond_with(error.body(detail(code, &error.message)))
    }
}

fn detail(code: &str, message: &str) -> Value {
    json!({"error": code, "error_description": message})
}
