//! Posts a request through the egress guard, and tries again where that may help. It follows no redirect.

use std::error::Error;
use std::io;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use serde_json::Value;

use super::{Api, Endpoint, anthropic, retry};
use crate::json::MAX_MESSAGE_BYTES;
use crate::upstream::innermost_cause;

pub struct Transport<'a> {
    endpoint: &'a Endpoint,
    uri: Uri,
    headers: HeaderMap,
}

pub struct Failure {
    /// Completes "the model API at HOST ...", and may quote the key.
    pub problem: String,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Status(u16),
    Connection,
    Lasting,
}

impl Failure {
    /// Whether the request was rejected as invalid, in words that include these.
    pub fn blames(&self, words: &str) -> bool {
        matches!(self.kind, Kind::Status(400 | 422)) && self.problem.to_lowercase().contains(words)
    }
}

impl<'a> Transport<'a> {
    pub fn new(endpoint: &'a Endpoint) -> Result<Self, String> {
        Ok(Self {
            endpoint,
            uri: uri(endpoint).ok_or("has a base URL that is not valid")?,
            headers: headers(endpoint)?,
        })
    }

    /// The body of the first successful answer.
    pub async fn post(&self, body: Bytes) -> Result<String, Failure> {
        let Endpoint { api, timeout, .. } = *self.endpoint;
        let mut retries_made = 0;
        loop {
            let mut heard = HeaderMap::new();
            let failure = match tokio::time::timeout(timeout, self.attempt(body.clone(), &mut heard)).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(failure)) => failure,
                Err(_) => Failure {
                    problem: format!("did not answer within {} s", timeout.as_secs_f64()),
                    kind: Kind::Connection,
                },
            };
            let delay = match failure.kind {
                Kind::Status(status) => retry::delay(api, retries_made, Some(status), &heard),
                Kind::Connection => retry::delay(api, retries_made, None, &heard),
                Kind::Lasting => None,
            };
            tokio::time::sleep(delay.ok_or(failure)?).await;
            retries_made += 1;
        }
    }

    /// Leaves the answer's headers in `heard`, since they govern a retry even if the body never arrives.
    async fn attempt(&self, body: Bytes, heard: &mut HeaderMap) -> Result<String, Failure> {
        let client = self.endpoint.egress.client(&self.endpoint.base_url);
        let client = client.map_err(|problem| Failure { problem, kind: Kind::Lasting })?;
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        let response = client.request(request).await.map_err(|cause| Failure {
            problem: format!("could not be reached: {}", innermost_cause(&cause)),
            kind: if is_refused_by_guard(&cause) { Kind::Lasting } else { Kind::Connection },
        })?;
        let (head, body) = response.into_parts();
        *heard = head.headers;
        let body = Limited::new(body, MAX_MESSAGE_BYTES).collect().await;
        match body.map(|body| String::from_utf8_lossy(&body.to_bytes()).into_owned()) {
            body if !head.status.is_success() => Err(rejection(head.status, &body.unwrap_or_default())),
            Ok(body) => Ok(body),
            Err(cause) if cause.is::<LengthLimitError>() => Err(Failure {
                problem: format!("answered with more than {} MiB", MAX_MESSAGE_BYTES >> 20),
                kind: Kind::Lasting,
            }),
            Err(cause) => Err(Failure {
                problem: format!("broke off its answer: {}", innermost_cause(&*cause)),
                kind: Kind::Connection,
            }),
        }
    }
}

fn uri(endpoint: &Endpoint) -> Option<Uri> {
    let path = match endpoint.api {
        Api::Anthropic => "v1/messages",
        Api::OpenaiResponses => "responses",
        Api::OpenaiChat => "chat/completions",
    };
    let mut url = endpoint.base_url.clone();
    url.path_segments_mut().ok()?.pop_if_empty().extend(path.split('/'));
    url.as_str().parse().ok()
}

fn headers(endpoint: &Endpoint) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    headers.insert(USER_AGENT, HeaderValue::from_static(concat!("gatehouse/", env!("CARGO_PKG_VERSION"))));
    let (key_header, scheme) = if endpoint.api == Api::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static(anthropic::VERSION));
        (HeaderName::from_static("x-api-key"), "")
    } else {
        (AUTHORIZATION, "Bearer ")
    };
    if let Some(key) = endpoint.key() {
        let value = HeaderValue::from_str(&format!("{scheme}{key}"));
        let mut value = value.map_err(|_| "has a key with characters that no header can carry")?;
        value.set_sensitive(true);
        headers.insert(key_header, value);
    }
    Ok(headers)
}

/// The guard's errors are bare messages. Those of the network have a kind, or wrap an error that has.
fn is_refused_by_guard(error: &hyper_util::client::legacy::Error) -> bool {
    error.source().and_then(|cause| cause.downcast_ref::<io::Error>()).is_some_and(|cause| {
        cause.kind() == io::ErrorKind::Other && cause.get_ref().is_some_and(|inner| !inner.is::<io::Error>())
    })
}

fn rejection(status: StatusCode, body: &str) -> Failure {
    let code = status.as_u16();
    let problem = match vendor_message(body).trim() {
        _ if status.is_redirection() => {
            format!("answered {code}, a redirect, which is not followed; check its base URL")
        }
        "" => format!("answered {code}"),
        message => format!("answered {code}: {message}"),
    };
    Failure { problem, kind: Kind::Status(code) }
}

/// The message in an error body, wherever its server puts it, or else the whole body.
pub fn vendor_message(body: &str) -> String {
    let error: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error/message", "/error", "/message", "/detail"];
    places.iter().find_map(|place| error.pointer(place)?.as_str()).unwrap_or(body).to_owned()
}
