//! What the MCP door sends back.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use gatehouse_services::protocol::{self, code, headers};
use gatehouse_services::{Error, json};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::rest::ApiError;

pub enum Reply {
    /// Nothing to say: the message was a notification, or its call was cancelled.
    Accepted,
    Json {
        status: StatusCode,
        header: Option<(HeaderName, HeaderValue)>,
        message: String,
    },
    Events(BoxStream<'static, String>),
}

impl Reply {
    pub fn result(id: &RawValue, result: &str) -> Self {
        Self::ok(protocol::reply(id, result))
    }

    pub fn ok(message: String) -> Self {
        Self::Json { status: StatusCode::OK, header: None, message }
    }

    pub fn batch(replies: Vec<Self>) -> Self {
        let messages: Vec<_> = replies.into_iter().filter_map(Self::into_message).collect();
        if messages.is_empty() { Self::Accepted } else { Self::ok(format!("[{}]", messages.join(","))) }
    }

    pub fn into_message(self) -> Option<String> {
        if let Self::Json { message, .. } = self { Some(message) } else { None }
    }

    pub fn with_header(mut self, name: HeaderName, value: &str) -> Self {
        if let Self::Json { header, .. } = &mut self {
            *header = Some((name, headers::encode(value)));
        }
        self
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        match self {
            Self::Accepted => StatusCode::ACCEPTED.into_response(),
            Self::Json { status, header, message } => {
                let mut response = Response::new(Body::from(message));
                *response.status_mut() = status;
                response.headers_mut().extend([(CONTENT_TYPE, headers::JSON)].into_iter().chain(header));
                response
            }
            Self::Events(messages) => {
                let events =
                    messages.map(|message| Ok::<_, Infallible>(Event::default().data(json::on_one_line(message))));
                // Without the header, nginx would hold each frame back.
                ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
            }
        }
    }
}

#[derive(Serialize)]
pub struct RpcError {
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip)]
    header: Option<Box<(HeaderName, HeaderValue)>>,
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<Value>>,
}

impl RpcError {
    pub fn new(status: StatusCode, code: i32, message: impl Into<String>) -> Self {
        Self { status, header: None, code, message: message.into(), data: None }
    }

    pub fn bad_request(code: i32, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn unreadable(cause: &serde_json::Error) -> Self {
        let code = if cause.is_data() { code::INVALID_REQUEST } else { code::PARSE_ERROR };
        Self::bad_request(code, format!("the body is no JSON-RPC message: {}", crate::rest::without_values(cause)))
    }

    pub fn with_data(self, data: Value) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    pub fn reply(self, id: Option<&RawValue>) -> Reply {
        Reply::Json {
            message: protocol::error_reply(id, &self),
            status: self.status,
            header: self.header.map(|header| *header),
        }
    }
}

impl From<ApiError> for RpcError {
    fn from(error: ApiError) -> Self {
        let code = match error.code {
            "invalid_json" => code::PARSE_ERROR,
            _ if error.status.is_server_error() => code::INTERNAL_ERROR,
            _ => code::INVALID_REQUEST,
        };
        Self {
            header: error.header().map(Box::new),
            ..Self::new(error.status, code, error.message).with_data(json!({"code": error.code}))
        }
    }
}

impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        ApiError::from(error).into()
    }
}
