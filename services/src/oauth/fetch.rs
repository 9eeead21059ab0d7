//! Small requests to other people's servers, through the egress guard. No redirect is followed.

use std::time::Duration;

use http::header::{ACCEPT, USER_AGENT};
use http::request::Builder;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde::de::DeserializeOwned;
use url::Url;

use crate::upstream::{Egress, innermost_cause};

pub const PATIENCE: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 256 << 10;

/// Each error is a clause that names the server, and quotes nothing that it said.
pub type Fetched<T> = Result<T, String>;

/// Chooses the guard for each address.
pub trait Reach: Sync {
    fn egress_to(&self, url: &Url) -> Egress;

    /// Beyond loopback, where it is always allowed.
    fn allows_plain_http(&self, _: &Url) -> bool {
        false
    }
}

impl Reach for Egress {
    fn egress_to(&self, _: &Url) -> Egress {
        self.clone()
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: bytes::Bytes,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }
}

pub async fn send(reach: &dyn Reach, url: &Url, request: Builder, body: String) -> Fetched<Reply> {
    let server = url.origin().ascii_serialization();
    if !super::is_secure(url) && !reach.allows_plain_http(url) {
        return Err(format!("{server} does not use HTTPS"));
    }
    let exchange = async {
        let request = request.uri(url.as_str()).header(USER_AGENT, concat!("gatehouse/", env!("CARGO_PKG_VERSION")));
        let request = request.body(body.into()).map_err(|cause| cause.to_string())?;
        let response = reach.egress_to(url).client(url)?.request(request).await;
        let (head, body) = response.map_err(|cause| innermost_cause(&cause))?.into_parts();
        let body = Limited::new(body, MAX_BYTES).collect().await.map_err(|cause| cause.to_string())?.to_bytes();
        Ok(Reply { status: head.status, headers: head.headers, body })
    };
    let reply: Fetched<Reply> =
        tokio::time::timeout(PATIENCE, exchange).await.unwrap_or_else(|_| Err("it did not answer in time".into()));
    reply.map_err(|cause| format!("{server} cannot be reached: {cause}"))
}

/// `None` if the server has no such document.
pub async fn document<T: DeserializeOwned>(reach: &dyn Reach, url: &Url) -> Fetched<Option<T>> {
    let reply = send(reach, url, asking_for_json(Request::get("/")), String::new()).await?;
    if reply.status.is_server_error() {
        return Err(format!("{} answered HTTP {}", url.origin().ascii_serialization(), reply.status));
    }
    Ok(reply.json().filter(|_| reply.status == StatusCode::OK))
}

pub fn asking_for_json(request: Builder) -> Builder {
    request.header(ACCEPT, "application/json")
}
