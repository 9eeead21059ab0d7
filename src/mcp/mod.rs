//! The MCP door: Streamable HTTP, for clients of both eras.

mod call;
mod era;
mod reply;
mod session;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::VIA;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use gatehouse_services::gate::{Place, Requester};
use gatehouse_services::json::Object;
use gatehouse_services::protocol::{self, Message, Revision, code, meta};
use gatehouse_services::{Error, Gatehouse};
use reply::{Reply, RpcError};
use serde_json::json;
use serde_json::value::RawValue;
use session::{InFlight, Session};

use crate::rest::ApiError;
use crate::server::request::{authenticate, json_text, read_body};

const MAX_BATCH: usize = 100;

/// Only POST: sessions are self-contained and nothing is pushed, so GET and DELETE answer 405.
pub fn router() -> Router<Arc<Gatehouse>> {
    let in_flight = Arc::<InFlight>::default();
    let endpoint = post(move |State(house): State<Arc<Gatehouse>>, request: Request| async move {
        serve(house, in_flight, request).await.unwrap_or_else(|error| RpcError::from(error).reply(None)).into_response()
    });
    Router::new().route("/mcp", endpoint.clone()).route("/mcp/{org_id}/{env_id}", endpoint)
}

/// One HTTP request, once its caller is known.
struct Exchange {
    house: Arc<Gatehouse>,
    in_flight: Arc<InFlight>,
    requester: Requester,
    headers: HeaderMap,
}

async fn serve(house: Arc<Gatehouse>, in_flight: Arc<InFlight>, request: Request) -> Result<Reply, ApiError> {
    let (parts, body) = request.into_parts();
    if parts
        .headers
        .get_all(VIA)
        .iter()
        .any(|hops| hops.as_bytes().split(|byte| *byte == b',').any(|hop| hop.trim_ascii() == house.via.as_bytes()))
    {
        return Err(ApiError::new(
            StatusCode::LOOP_DETECTED,
            "loop",
            "this request came from this gateway; give the connection its public URL",
        ));
    }
    let caller = authenticate(&house, &parts.headers).await?;
    let place = match parts.uri.path().strip_prefix("/mcp/").and_then(|rest| rest.split_once('/')) {
        Some((organization, environment)) => {
            let organization =
                organization.parse().map_err(|_| Error::NotFound("the path names no organization's id".into()))?;
            Place { organization: Some(organization), environment: Some(environment), agent: None }
        }
        None => Place::default(),
    };
    let requester = house.requester(caller, place).await?;
    let body = read_body(body).await?;
    let text = json_text(&body)?;
    let exchange = Exchange { house, in_flight, requester, headers: parts.headers };
    Ok(if text.starts_with('[') { exchange.answer_batch(text).await } else { exchange.answer(text, true).await })
}

impl Exchange {
    async fn answer(&self, text: &str, may_stream: bool) -> Reply {
        let message: Message = match serde_json::from_str(text) {
            Ok(message) => message,
            Err(cause) => return RpcError::unreadable(&cause).reply(None),
        };
        let id = message.id.filter(|id| id.get().starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9')));
        if message.jsonrpc != "2.0" || id.is_none() != message.id.is_none() {
            return RpcError::bad_request(
                code::INVALID_REQUEST,
                "a message needs \"jsonrpc\": \"2.0\", and an id that is a string or a number",
            )
            .reply(id);
        }
        self.dispatch(&message, may_stream).await.unwrap_or_else(|error| error.reply(id))
    }

    /// Only 2025-03-26 has batches.
    async fn answer_batch(&self, text: &str) -> Reply {
        let messages: Vec<&RawValue> = match serde_json::from_str(text) {
            Ok(messages) => messages,
            Err(cause) => return RpcError::unreadable(&cause).reply(None),
        };
        let is_allowed = era::of_headers(self).is_ok_and(|(revision, _)| revision <= Revision::March2025);
        if !is_allowed || !(1..=MAX_BATCH).contains(&messages.len()) {
            return RpcError::bad_request(
                code::INVALID_REQUEST,
                format!("only 2025-03-26 has batches, of 1 to {MAX_BATCH} messages"),
            )
            .reply(None);
        }
        Reply::batch(
            futures_util::future::join_all(messages.iter().map(|message| self.answer(message.get(), false))).await,
        )
    }

    async fn dispatch(&self, message: &Message<'_>, may_stream: bool) -> Result<Reply, RpcError> {
        let no_params = Object::default();
        let (method, params) = (message.method.as_ref(), message.params.as_ref().unwrap_or(&no_params));
        let id = match message.id {
            Some(id) if method == "initialize" => return Ok(self.initialize(id, params)),
            Some(id) if !method.is_empty() => id,
            None if method.starts_with("notifications/") => return self.notice(method, params),
            None if !method.is_empty() => {
                return Err(RpcError::bad_request(code::INVALID_REQUEST, "a request needs an id that is not null"));
            }
            // A reply, though Gatehouse asks clients nothing.
            _ if message.result.or(message.error).is_some() => return Ok(Reply::Accepted),
            _ => return Err(RpcError::bad_request(code::INVALID_REQUEST, "a request needs a method")),
        };
        let request_meta: Object = params.read("_meta").unwrap_or_default();
        let (revision, session) = era::of_request(self, method, params, &request_meta)?;
        match (method, revision.is_modern()) {
            ("tools/call", _) => {
                self.call_tool(call::Request { id, params, meta: request_meta, revision, session, may_stream }).await
            }
            ("tools/list", is_modern) => {
                let tools = self.house.list_tools(&self.requester, revision).await?;
                let hints = if is_modern { r#","resultType":"complete","ttlMs":0,"cacheScope":"private""# } else { "" };
                Ok(Reply::result(id, &format!(r#"{{"tools":{tools}{hints}}}"#)))
            }
            ("tasks/get" | "tasks/update" | "tasks/cancel", true) => {
                Box::pin(self.serve_task(id, method, params, &request_meta)).await
            }
            ("ping", false) => Ok(Reply::result(id, "{}")),
            ("server/discover", true) => {
                let result = json!({
                    "resultType": "complete", "supportedVersions": Revision::ALL.map(Revision::name),
                    "capabilities": {"tools": {}, "extensions": {tasks::EXTENSION: {}}},
                    "ttlMs": 0, "cacheScope": "private", "_meta": {meta::SERVER: protocol::implementation()},
                });
                Ok(Reply::result(id, &result.to_string()))
            }
            (_, is_modern) => {
                let status = if is_modern { StatusCode::NOT_FOUND } else { StatusCode::OK };
                Err(RpcError::new(status, code::METHOD_NOT_FOUND, format!("Gatehouse has no method {method:.64}")))
            }
        }
    }

    fn initialize(&self, id: &RawValue, params: &Object) -> Reply {
        let asked = params.read::<&str>("protocolVersion").and_then(Revision::parse);
        let revision = asked.filter(|revision| !revision.is_modern()).unwrap_or(Revision::NEWEST_LEGACY);
        let result = json!({"protocolVersion": revision.name(), "capabilities": {"tools": {}}, "serverInfo": protocol::implementation()});
        Reply::result(id, &result.to_string()).with_header(protocol::headers::SESSION, &Session::begin(self, revision))
    }

    fn notice(&self, method: &str, params: &Object) -> Result<Reply, RpcError> {
        if let ("notifications/cancelled", (_, Some(session)), Some(request)) =
            (method, era::of_headers(self)?, params.get("requestId"))
        {
            self.in_flight.cancel(session, request);
        }
        Ok(Reply::Accepted)
    }
}
