//! What MCP and REST read alike from a request: its credential and its body.

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use gatehouse_services::access::{Caller, Claims};
use gatehouse_services::json::{self, MAX_DEPTH, MAX_MESSAGE_BYTES};
use gatehouse_services::{Error, Gatehouse};
use http_body_util::BodyExt;

use super::connections::REQUEST_PATIENCE;
use crate::rest::ApiError;

pub const TENANT: HeaderName = HeaderName::from_static("x-tenant-id");
const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const ROLE: HeaderName = HeaderName::from_static("x-role");
const ACTOR: HeaderName = HeaderName::from_static("x-actor-id");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const TRACE_PARENT: HeaderName = HeaderName::from_static("traceparent");

pub async fn authenticate(house: &Gatehouse, headers: &HeaderMap) -> Result<Caller, ApiError> {
    let claims = Claims {
        tenant: text(headers, TENANT)?,
        role: text(headers, ROLE)?,
        actor: text(headers, ACTOR)?,
        // A broken one starts a new trace.
        trace_parent: text(headers, TRACE_PARENT).unwrap_or_default(),
        request_id: text(headers, REQUEST_ID).unwrap_or_default(),
    };
    Ok(house.authenticate(credential(headers)?, claims).await?)
}

pub fn credential(headers: &HeaderMap) -> Result<&str, ApiError> {
    let from_authorization = text(headers, AUTHORIZATION)?.and_then(|value| {
        let (scheme, credential) = value.split_once(' ')?;
        (scheme.eq_ignore_ascii_case("bearer") || scheme.eq_ignore_ascii_case("token")).then_some(credential.trim())
    });
    from_authorization.or(text(headers, API_KEY)?).ok_or_else(|| {
        let message = "send a token or API key as `Authorization: Bearer ...`";
        ApiError::new(StatusCode::UNAUTHORIZED, "missing_token", message)
    })
}

/// A claim narrows, so one that cannot be read must not count as absent, nor a proxy's yield to the client's.
fn text(headers: &HeaderMap, name: HeaderName) -> Result<Option<&str>, Error> {
    let mut values = headers.get_all(&name).iter();
    let value = values.next().map(|value| str::from_utf8(value.as_bytes()));
    if values.next().is_some() {
        return Err(Error::invalid(name.as_str(), "is given twice"));
    }
    value.transpose().map_err(|_| Error::invalid(name.as_str(), "is not UTF-8"))
}

/// A body that announces too great a length is refused unread. What has arrived counts against the caller's room.
pub async fn read_body(house: &Gatehouse, caller: Option<&Caller>, mut body: Body) -> Result<Bytes, ApiError> {
    let too_large = || {
        let message = format!("a message may have at most {} MiB", MAX_MESSAGE_BYTES >> 20);
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    };
    let incomplete = |_| {
        let message = format!("the body did not arrive whole within {} seconds", REQUEST_PATIENCE.as_secs());
        ApiError::new(StatusCode::REQUEST_TIMEOUT, "incomplete_body", message)
    };
    if body.size_hint().lower() > MAX_MESSAGE_BYTES as u64 {
        return Err(too_large());
    }
    // Joined only at the end, so that a body which is refused half-way has cost no more than its chunks.
    let (mut chunks, mut length, mut share) = (Vec::new(), 0, house.share_for_message(caller));
    while let Some(frame) = body.frame().await {
        let chunk = frame.map_err(incomplete)?.into_data().unwrap_or_default();
        if chunks.is_empty() && body.is_end_stream() {
            return Ok(chunk);
        }
        length += chunk.len();
        if length > MAX_MESSAGE_BYTES {
            return Err(too_large());
        }
        chunks.push(chunk);
        house.make_room_for(&mut share, length + chunks.len() * 2 * size_of::<Bytes>())?;
    }
    Ok(chunks.concat().into())
}

/// The body as text that is safe to parse.
pub fn json_text(body: &[u8]) -> Result<&str, ApiError> {
    let bad = |message| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", message);
    let text = str::from_utf8(body)
        .map_err(|_| bad("the body is not UTF-8".into()))?
        .trim_start_matches('\u{feff}')
        .trim_ascii();
    if json::is_too_deep(text) {
        return Err(bad(format!("a message may have at most {MAX_DEPTH} levels of nesting")));
    }
    Ok(text)
}
