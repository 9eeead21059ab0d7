//! What MCP and REST read alike from a request: its credential and its body.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use gatehouse_services::access::{Caller, Claims};
use gatehouse_services::json::{self, MAX_DEPTH, MAX_MESSAGE_BYTES};
use gatehouse_services::{Error, Gatehouse};
use http_body_util::{BodyExt, LengthLimitError, Limited};

use crate::rest::ApiError;

pub const TENANT: HeaderName = HeaderName::from_static("x-tenant-id");
const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const ROLE: HeaderName = HeaderName::from_static("x-role");
const ACTOR: HeaderName = HeaderName::from_static("x-actor-id");
const BODY_PATIENCE: Duration = Duration::from_secs(60);

pub async fn authenticate(house: &Gatehouse, headers: &HeaderMap) -> Result<Caller, ApiError> {
    // A claim narrows, so one that cannot be read must not count as absent, nor a proxy's yield to the client's.
    let text = |name: HeaderName| {
        if headers.get_all(&name).iter().nth(1).is_some() {
            return Err(Error::invalid(name.as_str(), "is given twice"));
        }
        let value = headers.get(&name).map(|value| str::from_utf8(value.as_bytes()));
        value.transpose().map_err(|_| Error::invalid(name.as_str(), "is not UTF-8"))
    };
    let from_authorization = text(AUTHORIZATION)?.and_then(|value| {
        let (scheme, credential) = value.split_once(' ')?;
        (scheme.eq_ignore_ascii_case("bearer") || scheme.eq_ignore_ascii_case("token")).then_some(credential.trim())
    });
    let Some(credential) = from_authorization.or(text(API_KEY)?) else {
        return Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            "missing_token",
            "send a token or API key as `Authorization: Bearer ...`",
        ));
    };
    Ok(house.authenticate(credential, Claims { tenant: text(TENANT)?, role: text(ROLE)?, actor: text(ACTOR)? }).await?)
}

/// A body that announces too great a length is refused unread.
pub async fn read_body(body: Body) -> Result<Bytes, ApiError> {
    let too_large = || {
        ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "too_large",
            format!("a message may have at most {} MiB", MAX_MESSAGE_BYTES >> 20),
        )
    };
    if body.size_hint().lower() > MAX_MESSAGE_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_PATIENCE, Limited::new(body, MAX_MESSAGE_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) | Err(_) => Err(ApiError::new(
            StatusCode::REQUEST_TIMEOUT,
            "incomplete_body",
            "the body did not arrive whole within a minute",
        )),
    }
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
