//! The MCP door: Streamable HTTP, for clients of both eras.

mod call;
mod ending;
mod era;
mod notices;
mod parking;
mod questions;
mod relay;
mod reply;
mod session;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::header::{ALLOW, VIA};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use futures_util::FutureExt;
use gatehouse_services::catalog::OfferKind;
use gatehouse_services::gate::{Action, Place, Requester};
use gatehouse_services::json::Object;
use gatehouse_services::protocol::{self, Abilities, LogLevel, Message, Revision, code, meta};
use gatehouse_services::{Error, Gatehouse};
use reply::{Reply, RpcError};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use session::{InFlight, Session};
use uuid::Uuid;

use crate::rest::ApiError;
use crate::server::request::{authenticate, json_text, read_body};

const MAX_BATCH: usize = 100;
const REMEMBERED_LOG_LEVELS: usize = 10_000;

pub const PATH: &str = "/mcp";

#[derive(Clone)]
pub struct Endpoint {
    house: Arc<Gatehouse>,
    door: Arc<Door>,
}

impl Endpoint {
    pub fn new(house: Arc<Gatehouse>) -> Self {
        let (in_flight, parked, awaited, standings) = Default::default();
        let log_levels = quick_cache::sync::Cache::new(REMEMBERED_LOG_LEVELS);
        Self { house, door: Arc::new(Door { in_flight, log_levels, parked, awaited, standings }) }
    }

    /// A session is self-contained and needs no ending, so DELETE answers 405.
    pub fn router(self) -> Router<Arc<Gatehouse>> {
        let endpoint = on(MethodFilter::POST.or(MethodFilter::GET), move |request| self.answer(request));
        Router::new().route(PATH, endpoint.clone()).route("/mcp/{org_id}/{env_id}", endpoint)
    }

    /// Boxed at once, since the future is large and each layer would copy it.
    pub fn answer(self, request: Request) -> impl Future<Output = Response> {
        let reply = Box::pin(serve(self.house, self.door, request));
        reply.map(|reply| reply.unwrap_or_else(|error| RpcError::from(error).reply(None)).into_response())
    }
}

/// What this process remembers from one request to the next.
struct Door {
    in_flight: Arc<InFlight>,
    /// By session.
    log_levels: quick_cache::sync::Cache<Uuid, LogLevel>,
    parked: parking::Parked,
    awaited: questions::Awaited,
    standings: notices::Standings,
}

/// One HTTP request, once its caller is known.
struct Exchange {
    house: Arc<Gatehouse>,
    door: Arc<Door>,
    requester: Requester,
    headers: HeaderMap,
}

async fn serve(house: Arc<Gatehouse>, door: Arc<Door>, request: Request) -> Result<Reply, ApiError> {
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
    let exchange = Exchange { house, door, requester, headers: parts.headers };
    if parts.method != Method::POST {
        return Ok(Box::pin(exchange.answer_get()).await.unwrap_or_else(|error| error.reply(None)));
    }
    let body = read_body(&exchange.house, Some(&exchange.requester.caller), body).await?;
    let text = json_text(&body)?;
    Ok(if text.starts_with('[') {
        Box::pin(exchange.answer_batch(text)).await
    } else {
        exchange.answer(text, true).await
    })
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

    async fn answer_get(&self) -> Result<Reply, RpcError> {
        if let (_, Some(session)) = era::of_headers(self)? {
            return self.open_stream(session).await;
        }
        let message = "only a session has a stream to GET; a modern client posts subscriptions/listen";
        let refusal = RpcError::new(StatusCode::METHOD_NOT_ALLOWED, code::INVALID_REQUEST, message);
        Ok(refusal.reply(None).with_header(ALLOW, "POST"))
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
        let request_meta: Object = params.read("_meta").unwrap_or_default();
        let id = match message.id {
            Some(id) if method == "initialize" && request_meta.get(meta::VERSION).is_none() => {
                return Ok(self.initialize(id, params));
            }
            Some(id) if !method.is_empty() => id,
            None if method.starts_with("notifications/") => return self.notice(method, params),
            None if !method.is_empty() => {
                return Err(RpcError::bad_request(code::INVALID_REQUEST, "a request needs an id that is not null"));
            }
            _ if message.result.or(message.error).is_some() => {
                era::of_headers(self)?.1.into_iter().for_each(|session| self.take_reply(session, message));
                return Ok(Reply::Accepted);
            }
            _ => return Err(RpcError::bad_request(code::INVALID_REQUEST, "a request needs a method")),
        };
        let (revision, session) = era::of_request(self, method, params, &request_meta)?;
        let request = call::Request { id, params, meta: request_meta, revision, session, may_stream };
        let action = match method {
            "tools/call" => Action::CallTool,
            "prompts/get" => Action::GetPrompt,
            "resources/read" => Action::ReadResource,
            "completion/complete" => call::completion(params)?,
            "resources/subscribe" if !revision.is_modern() => self.subscription(needed(session, method)?),
            _ => return Box::pin(self.answer_ourselves(method, request)).await,
        };
        self.call(action, request).await
    }

    /// The requests that reach no upstream.
    async fn answer_ourselves(&self, method: &str, request: call::Request<'_>) -> Result<Reply, RpcError> {
        let call::Request { id, params, meta: request_meta, revision, session, .. } = request;
        if let Some(kind) = OfferKind::ALL.into_iter().find(|kind| kind.listing().0 == method) {
            let (key, list) = (kind.listing().1, self.house.list_offers(&self.requester, kind, revision).await?);
            let hints =
                if revision.is_modern() { r#","resultType":"complete","ttlMs":0,"cacheScope":"private""# } else { "" };
            return Ok(Reply::result(id, &format!(r#"{{"{key}":{list}{hints}}}"#)));
        }
        match (method, revision.is_modern()) {
            ("tasks/get" | "tasks/update" | "tasks/cancel", true) => {
                self.serve_task(id, method, params, &request_meta).await
            }
            ("subscriptions/listen", true) => self.listen(id, params).await,
            ("server/discover", true) => {
                let mut capabilities = self.capabilities();
                capabilities.insert("extensions".into(), json!({tasks::EXTENSION: {}}));
                let result = json!({
                    "resultType": "complete", "supportedVersions": Revision::ALL.map(Revision::name),
                    "capabilities": capabilities,
                    "ttlMs": 0, "cacheScope": "private", "_meta": {meta::SERVER: protocol::implementation()},
                });
                Ok(Reply::result(id, &result.to_string()))
            }
            ("ping", false) => Ok(Reply::result(id, "{}")),
            ("resources/unsubscribe", false) => {
                self.unsubscribe(needed(session, method)?, params).map(|()| Reply::result(id, "{}"))
            }
            ("logging/setLevel", false) => {
                let level = params.read("level").ok_or_else(|| call::invalid("params.level names no level".into()))?;
                self.door.log_levels.insert(needed(session, method)?.id, level);
                Ok(Reply::result(id, "{}"))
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
        let result = json!({"protocolVersion": revision.name(), "capabilities": self.capabilities(), "serverInfo": protocol::implementation()});
        let session = Session::begin(self, revision, Abilities::declared(params.get("capabilities")));
        Reply::result(id, &result.to_string()).with_header(protocol::headers::SESSION, &session)
    }

    /// Any server may come to have any of them. Only a list that the token would be refused is left out.
    fn capabilities(&self) -> Map<String, Value> {
        let all = [
            ("tools", None, json!({"listChanged": true})),
            ("prompts", Some(OfferKind::Prompt), json!({"listChanged": true})),
            ("resources", Some(OfferKind::Resource), json!({"listChanged": true, "subscribe": true})),
            ("completions", None, json!({})),
            ("logging", None, json!({})),
        ];
        let may_list = |kind: OfferKind| self.requester.require_scope(kind.scope_to_list()).is_ok();
        all.into_iter()
            .filter(|(_, kind, _)| kind.is_none_or(may_list))
            .map(|(name, _, it)| (name.into(), it))
            .collect()
    }

    fn notice(&self, method: &str, params: &Object) -> Result<Reply, RpcError> {
        if let ("notifications/cancelled", (_, Some(session)), Some(request)) =
            (method, era::of_headers(self)?, params.get("requestId"))
        {
            self.door.in_flight.cancel(session, request);
        }
        Ok(Reply::Accepted)
    }
}

fn needed(session: Option<Session>, method: &str) -> Result<Session, RpcError> {
    session.ok_or_else(|| RpcError::bad_request(code::INVALID_REQUEST, format!("{method} needs a session; initialize")))
}
