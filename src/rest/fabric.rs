//! AgentxSuite's MCP Fabric routes: tools, resources and prompts over plain HTTP.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use gatehouse_services::access::{Environment, TokenScope};
use gatehouse_services::catalog::{OfferKind, prompt_schema};
use gatehouse_services::gate::{Action, Call, CallReport, Outcome, Place, RefusalCode, Requester};
use gatehouse_services::json::Object;
use gatehouse_services::protocol::{Revision, code};
use gatehouse_services::resource::Resource;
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

#[derive(Serialize, ToSchema)]
pub struct FabricResource {
    name: String,
    uri: String,
    description: Option<String>,
    /// Always `mcp`.
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(rename = "mimeType")]
    mime_type: Option<String>,
    /// Always null: MCP gives resources no schema.
    #[schema(value_type = Option<Object>)]
    schema_json: Option<Value>,
}

#[derive(Serialize, ToSchema)]
pub struct ResourceContent {
    name: String,
    #[serde(rename = "mimeType")]
    mime_type: Option<String>,
    /// The first part's text, or its bytes in Base64.
    content: String,
    /// Every part, as in MCP.
    #[schema(value_type = Vec<Object>)]
    contents: Box<RawValue>,
}

#[derive(Serialize, ToSchema)]
pub struct FabricPrompt {
    name: String,
    description: Option<String>,
    #[serde(rename = "inputSchema")]
    #[schema(value_type = Object)]
    input_schema: Value,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PromptInput {
    /// Also taken as `input`.
    #[serde(alias = "input")]
    #[schema(value_type = Option<Object>)]
    arguments: Option<Box<RawValue>>,
}

#[derive(Serialize, ToSchema)]
pub struct PromptMessages {
    messages: Vec<PromptMessage>,
}

#[derive(Serialize, ToSchema)]
pub struct PromptMessage {
    role: String,
    /// Text as a string, and anything else as its block in MCP.
    #[schema(value_type = Value)]
    content: Box<RawValue>,
}

/// The `{name}` of the path.
pub struct Name(String);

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

pub async fn resources(fabric: Fabric) -> Result<Json<Vec<FabricResource>>> {
    let describe = |resource: &Object| FabricResource {
        name: resource.read("name").unwrap_or_default(),
        uri: resource.read("uri").unwrap_or_default(),
        description: resource.read("description"),
        kind: "mcp",
        mime_type: resource.read("mimeType"),
        schema_json: None,
    };
    fabric.list(OfferKind::Resource, describe).await
}

pub async fn read_resource(fabric: Fabric, Name(name): Name) -> Result<Json<ResourceContent>> {
    let result = fabric.fetch(Call::of_resource(Action::ReadResource, name.clone())).await?;
    let result = Object::parse(&result).unwrap_or_default();
    let parts: Vec<Object> = result.read("contents").unwrap_or_default();
    let read = |key| parts.first()?.read::<String>(key);
    let (mime_type, content) = (read("mimeType"), read("text").or_else(|| read("blob")).unwrap_or_default());
    Ok(Json(ResourceContent { name, mime_type, content, contents: gatehouse_services::json::raw(&parts) }))
}

pub async fn prompts(fabric: Fabric) -> Result<Json<Vec<FabricPrompt>>> {
    let describe = |prompt: &Object| FabricPrompt {
        name: prompt.read("name").unwrap_or_default(),
        description: prompt.read("description"),
        input_schema: prompt_schema(prompt),
    };
    fabric.list(OfferKind::Prompt, describe).await
}

pub async fn invoke_prompt(
    fabric: Fabric,
    Name(name): Name,
    body: super::Result<Body<PromptInput>>,
) -> Result<Json<PromptMessages>> {
    let Body(PromptInput { arguments }) = body?;
    let result = fabric.fetch(Call { action: Action::GetPrompt, tool: name, arguments, ..Call::default() }).await?;
    let result = Object::parse(&result).unwrap_or_default();
    let plain = |message: &Object| {
        let text = message.read::<Object>("content").and_then(|block| block.read("text"));
        let content = text.or_else(|| message.read("content")).unwrap_or_default();
        PromptMessage { role: message.read("role").unwrap_or_default(), content }
    };
    let messages = result.read::<Vec<Object>>("messages").unwrap_or_default().iter().map(plain).collect();
    Ok(Json(PromptMessages { messages }))
}

impl Fabric {
    async fn list<T>(&self, kind: OfferKind, describe: impl Fn(&Object) -> T) -> Result<Json<Vec<T>>> {
        let listed = self.0.list_offers(&self.1, kind, Revision::MODERN).await?;
        let listed: Vec<Object> = serde_json::from_str(&listed).map_err(Error::internal)?;
        Ok(Json(listed.iter().map(describe).collect()))
    }

    /// The result of a read or of a prompt.
    async fn fetch(self, call: Call) -> Result<String> {
        let not_found = if call.action.kind() == OfferKind::Prompt { "prompt_not_found" } else { "resource_not_found" };
        let ((status, code), message) = match self.0.call(self.1, call).await?.outcome {
            Outcome::Result { json, .. } => return Ok(json),
            Outcome::Refused(refusal) => (failure(Some(refusal.code), not_found), refusal.message),
            Outcome::Error(error) => {
                let error = Object::parse(&error).unwrap_or_default();
                // A modern server has no code of its own for this, and names the URI instead.
                let names_uri = error.read::<Object>("data").is_some_and(|data| data.get("uri").is_some());
                let is_unknown = names_uri || error.read("code") == Some(code::RESOURCE_NOT_FOUND);
                (
                    failure(is_unknown.then_some(RefusalCode::UnknownTool), not_found),
                    error.read("message").unwrap_or_default(),
                )
            }
        };
        Err(ApiError::new(status, code, message).into())
    }
}

fn failure(refusal: Option<RefusalCode>, not_found: &'static str) -> (StatusCode, &'static str) {
    match refusal {
        Some(RefusalCode::InsufficientScope) => (StatusCode::FORBIDDEN, "insufficient_scope"),
        Some(
            RefusalCode::PolicyDenied
            | RefusalCode::ApprovalRequired
            | RefusalCode::ApprovalRejected
            | RefusalCode::Halted
            | RefusalCode::Screened,
        ) => (StatusCode::FORBIDDEN, "forbidden"),
        Some(RefusalCode::UnknownTool) => (StatusCode::NOT_FOUND, not_found),
        Some(RefusalCode::InvalidArguments) => (StatusCode::BAD_REQUEST, "invalid_schema"),
        Some(RefusalCode::AuditUnavailable) => (StatusCode::SERVICE_UNAVAILABLE, "execution_failed"),
        _ => (StatusCode::BAD_REQUEST, "execution_failed"),
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = FabricError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let params = RawPathParams::from_request_parts(parts, state).await.ok();
        let name = params.iter().flatten().find(|(key, _)| *key == "name").map(|(_, name)| Self(name.into()));
        Ok(name.ok_or_else(|| Error::invalid("name", "is not UTF-8"))?)
    }
}

impl Describe for Name {}

impl IntoResponse for Ran {
    fn into_response(self) -> Response {
        respond(self.0, StatusCode::OK, |refusal, message| {
            let (status, code) = failure(refusal, "tool_not_found");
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
        let code = match error.cause.as_deref() {
            Some(Error::NotFound(missing)) if missing.kind == Some(Environment::KIND) => "environment_not_found",
            Some(Error::NotFound(_)) => "organization_not_found",
            _ => error.code,
        };
        error.respond_with(error.body(detail(code, &error.message)))
    }
}

fn detail(code: &str, message: &str) -> Value {
    json!({"error": code, "error_description": message})
}
