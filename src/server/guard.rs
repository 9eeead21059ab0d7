//! Refuses, at every door, a request that a foreign web page could have sent.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::header::{HOST, LINK, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use gatehouse_services::protocol::headers;
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};
use url::Url;

use crate::rest::{ApiError, TOTAL_COUNT};

pub struct Guard {
    is_loopback_only: bool,
    public_host: String,
    public_origin: String,
    cors_origins: Vec<HeaderValue>,
}

impl Guard {
    pub fn new(listen: SocketAddr, public_url: &str, cors_origins: &[String]) -> Result<Self> {
        let origin = |text: &str| {
            let origin = Url::parse(text).ok().map(|url| url.origin()).filter(url::Origin::is_tuple);
            let origin = origin.and_then(|origin| origin.ascii_serialization().parse().ok());
            origin.with_context(|| {
                format!("CORS_ALLOWED_ORIGINS: \"{text}\" is not an origin such as https://app.example")
            })
        };
        Ok(Self {
            is_loopback_only: listen.ip().is_loopback(),
            public_host: Url::parse(public_url)?.host_str().unwrap_or_default().into(),
            public_origin: public_url.into(),
            cors_origins: cors_origins
                .iter()
                .map(|text| text.trim())
                .filter(|text| !text.is_empty())
                .map(origin)
                .collect::<Result<_>>()?,
        })
    }

    pub fn check(&self, request: &Request) -> Result<(), ApiError> {
        let authority = request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        if !self.is_own_host(authority) {
            let message = "the Host header is not this gateway's; behind a proxy or a name, set GATEHOUSE_PUBLIC_URL";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "foreign_host", message));
        }
        let is_allowed = |origin: &HeaderValue| {
            origin == &self.public_origin
                || origin.as_bytes().strip_prefix(b"http://") == Some(authority.as_bytes())
                || self.cors_origins.contains(origin)
        };
        if !request.headers().get_all(ORIGIN).iter().all(is_allowed) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "foreign_origin",
                "this Origin is not in CORS_ALLOWED_ORIGINS",
            ));
        }
        Ok(())
    }

    /// DNS rebinding needs a name, so a plain address is safe wherever the server listens on one.
    fn is_own_host(&self, authority: &str) -> bool {
        let host =
            authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(authority, |(host, _)| host);
        host.eq_ignore_ascii_case(&self.public_host)
            || host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || !self.is_loopback_only)
    }

    /// Cookies are never allowed across origins: these routes take only credentials in headers.
    pub fn with_cors(&self, router: Router) -> Router {
        if self.cors_origins.is_empty() {
            return router;
        }
        let cors = CorsLayer::new().allow_origin(self.cors_origins.clone());
        let cors = cors.allow_methods(AllowMethods::mirror_request()).allow_headers(AllowHeaders::mirror_request());
        router.layer(cors.expose_headers([headers::SESSION, WWW_AUTHENTICATE, RETRY_AFTER, LINK, TOTAL_COUNT]))
    }
}
