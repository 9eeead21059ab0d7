//! The one shape of every error.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use gatehouse_services::Error;
use gatehouse_services::protocol::headers;
use serde::Serialize;
use serde_json::{Map, Value, json};

#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
    pub(super) cause: Option<Box<Error>>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Error)]
pub struct ErrorBody {
    /// What went wrong, in words.
    error: String,
    /// The same words; on the MCP Fabric routes, `{error, error_description}`.
    detail: Value,
    /// What went wrong, for programs.
    code: &'static str,
    /// The path of the field at fault. The body then also has that path as a key, with a list of messages.
    field: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), cause: None }
    }

    /// The header that the status calls for.
    pub fn header(&self) -> Option<(HeaderName, HeaderValue)> {
        let challenge = match self.cause.as_deref() {
            Some(Error::Throttled { seconds, .. }) => return Some((RETRY_AFTER, (*seconds).into())),
            Some(Error::InsufficientScope(scope)) => format!(r#"Bearer error="insufficient_scope", scope="{scope}""#),
            Some(Error::Unauthenticated(_)) => r#"Bearer error="invalid_token""#.into(),
            _ if self.status == StatusCode::UNAUTHORIZED => "Bearer".into(),
            _ => return None,
        };
        Some((WWW_AUTHENTICATE, headers::encode(&challenge)))
    }

    pub(super) fn body(&self, detail: Value) -> Map<String, Value> {
        let (mut body, mut at_fault) = (Map::new(), None);
        if let Some(Error::Invalid { field, message }) = self.cause.as_deref() {
            body.insert(field.clone(), json!([message]));
            at_fault = Some(field.clone());
        }
        if let Value::Object(shape) =
            json!(ErrorBody { error: self.message.clone(), detail, code: self.code, field: at_fault })
        {
            body.extend(shape);
        }
        body
    }

    pub(super) fn respond_with(&self, body: impl Serialize) -> Response {
        (self.status, AppendHeaders(self.header()), Json(body)).into_response()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        self.respond_with(self.body(json!(self.message)))
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        error.log_cause();
        let (status, code) = match &error {
            Error::Unauthenticated(_) if error.is_expired_token() => (StatusCode::UNAUTHORIZED, "expired_token"),
            Error::Unauthenticated(_) => (StatusCode::UNAUTHORIZED, "invalid_token"),
            Error::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Error::Refused { code, .. } => (StatusCode::FORBIDDEN, *code),
            Error::InsufficientScope(_) => (StatusCode::FORBIDDEN, "insufficient_scope"),
            Error::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Error::Invalid { .. } => (StatusCode::BAD_REQUEST, "invalid"),
            Error::Upstream(_) => (StatusCode::BAD_REQUEST, "upstream_failed"),
            Error::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            Error::Throttled { .. } => (StatusCode::TOO_MANY_REQUESTS, "throttled"),
            Error::Database(_) | Error::Setup(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            Error::Internal(_) => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        Self { status, code, message: error.to_string(), cause: Some(error.into()) }
    }
}

/// Serde's complaint, without the value that it quotes: a secret in the wrong place must not come back.
pub fn without_values(cause: &impl ToString) -> String {
    const QUOTES: [(&str, &str); 4] = [
        (": string \"", ": a string"),
        (": integer `", ": an integer"),
        (": floating point `", ": a number"),
        ("unknown variant `", "unknown choice"),
    ];
    let complaint = cause.to_string();
    let unquoted = QUOTES.iter().filter_map(|(opening, instead)| {
        let (before, rest) = complaint.split_once(opening)?;
        Some((before, instead, rest.rsplit_once(", expected")?.1))
    });
    // A later opening is part of the value.
    match unquoted.min_by_key(|(before, ..)| before.len()) {
        Some((before, instead, after)) => format!("{before:.500}{instead}, expected{after:.500}"),
        None => format!("{complaint:.500}"),
    }
}
