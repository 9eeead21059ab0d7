//! The OAuth door for programs: discovery, registration and tokens. The consent page is the dashboard's.

mod options;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::*;
use gatehouse_services::Gatehouse;
use gatehouse_services::ids::ConnectionId;
use gatehouse_services::oauth::{OAuthError, TokenRequest};
pub use options::ProviderOptions;
use serde::Serialize;

use crate::rest::{ApiError, without_values};
use crate::server::request::read_body;

type House = State<Arc<Gatehouse>>;

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

pub fn router() -> Router<Arc<Gatehouse>> {
    Router::new()
        .route("/.well-known/oauth-protected-resource", get(resource_metadata))
        .route("/.well-known/oauth-protected-resource/mcp", get(resource_metadata))
        .route("/.well-known/oauth-protected-resource/mcp/{org_id}/{env_id}", get(resource_metadata))
        .route("/.well-known/oauth-authorization-server", get(server_metadata))
        .route("/oauth/clients/{id}", get(client_document))
        .route("/oauth/register", post(register))
        .route("/oauth/token", post(token))
        .route("/oauth/revoke", post(revoke))
}

/// Tells a client that MCP has turned away where to sign in.
pub fn complete_challenge(house: &Gatehouse, uri: &Uri, mut response: Response) -> Response {
    let status = response.status();
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
        && ["/mcp", "/.well-known/mcp"].iter().any(|prefix| uri.path().starts_with(prefix))
        && let Some(challenge) = response.headers_mut().get_mut(WWW_AUTHENTICATE)
    {
        let (metadata, scope) = house.way_to_sign_in(uri.path());
        let so_far = challenge.to_str().unwrap_or("Bearer");
        let comma = if so_far.contains('=') { "," } else { "" };
        let scope = if status == StatusCode::UNAUTHORIZED { format!(r#", scope="{scope}""#) } else { String::new() };
        if let Ok(completed) = format!(r#"{so_far}{comma} resource_metadata="{metadata}"{scope}"#).parse() {
            *challenge = completed;
        }
    }
    response
}

async fn resource_metadata(State(house): House, uri: Uri) -> Response {
    match uri.path().strip_prefix(RESOURCE_METADATA).and_then(|path| house.resource_metadata(path)) {
        Some(document) => Json(document).into_response(),
        None => {
            ApiError::new(StatusCode::NOT_FOUND, "not_found", "the path names no organization's id").into_response()
        }
    }
}

async fn server_metadata(State(house): House) -> Response {
    Json(house.authorization_server_metadata()).into_response()
}

/// How Gatehouse describes itself to an upstream's authorization server.
async fn client_document(State(house): House, Path(connection): Path<ConnectionId>) -> Response {
    Json(house.client_document(connection)).into_response()
}

async fn register(State(house): House, body: Body) -> Response {
    let unreadable = |why: String| OAuthError::new("invalid_client_metadata", why);
    let registered = async {
        let body = read_body(&house, None, body).await.map_err(|error| unreadable(error.message))?;
        house.register_client(serde_json::from_slice(&body).map_err(|cause| unreadable(without_values(&cause)))?)
    };
    respond(StatusCode::CREATED, registered.await)
}

async fn token(State(house): House, headers: HeaderMap, body: Body) -> Response {
    respond(StatusCode::OK, async { house.exchange_token(read_form(&house, &headers, body).await?).await }.await)
}

async fn revoke(State(house): House, headers: HeaderMap, body: Body) -> Response {
    let revoked = async { house.revoke_by_token(read_form(&house, &headers, body).await?).await };
    respond(StatusCode::OK, revoked.await.map(|()| serde_json::Map::new()))
}

async fn read_form(house: &Gatehouse, headers: &HeaderMap, body: Body) -> Result<TokenRequest, OAuthError> {
    let unreadable = |why: String| OAuthError::new("invalid_request", why);
    let body = read_body(house, None, body).await.map_err(|error| unreadable(error.message))?;
    let mut request: TokenRequest =
        serde_urlencoded::from_bytes(&body).map_err(|cause| unreadable(without_values(&cause)))?;
    if let Some((id, secret)) = basic_login(headers) {
        (request.client_id, request.client_secret) = (id, Some(secret));
    }
    Ok(request)
}

/// Both halves are form-encoded before they are joined (RFC 6749, 2.3.1).
fn basic_login(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, login) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let login = String::from_utf8(BASE64_STANDARD.decode(login.trim()).ok()?).ok()?;
    let (id, secret) = login.rsplit_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let decoded = |half: &str| url::form_urlencoded::parse(half.as_bytes()).map(|(text, _)| text).collect();
    Some((decoded(id), decoded(secret)))
}

fn respond(success: StatusCode, answer: Result<impl Serialize, OAuthError>) -> Response {
    let no_store = [(CACHE_CONTROL, "no-store")];
    let error = match answer {
        Ok(body) => return (success, no_store, Json(body)).into_response(),
        Err(error) => error,
    };
    let (status, challenge) = match error.error {
        "invalid_client" => (StatusCode::UNAUTHORIZED, Some((WWW_AUTHENTICATE, r#"Basic realm="gatehouse""#))),
        "server_error" => (StatusCode::SERVICE_UNAVAILABLE, None),
        _ => (StatusCode::BAD_REQUEST, None),
    };
    (status, no_store, AppendHeaders(challenge), Json(error)).into_response()
}
