//! Puts the doors together behind the guard.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::header::ORIGIN;
use axum::http::{Method, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::future::Either;
use futures_util::{FutureExt, TryFutureExt};
use gatehouse_services::Gatehouse;
use tower::{Service, ServiceExt};

use super::guard::Guard;
use super::{assets, monitoring};
use crate::{mcp, oauth, rest};

/// Under these, a path means the same with or without a slash at its end.
const API_PREFIXES: [&str; 5] = ["/api/", "/v1/", "/mcp/", "/.well-known/", "/health/"];

pub fn service(
    house: Arc<Gatehouse>,
    guard: Guard,
) -> impl Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static {
    let endpoint = mcp::Endpoint::new(house.clone());
    let programs = Router::new()
        .merge(monitoring::router())
        .merge(endpoint.clone().router())
        .merge(oauth::router())
        .merge(rest::router())
        .with_state(house.clone());
    let router = guard.with_cors(programs).merge(assets::router()).merge(gatehouse_app::router(house.clone()));
    // Cloned for each request.
    let shared = Arc::new((guard, router, endpoint));
    tower::service_fn(move |mut request: Request| {
        let (guard, router, endpoint) = &*shared;
        if let Err(refusal) = guard.check(&request) {
            return Either::Right(std::future::ready(Ok(refusal.into_response())));
        }
        trim_final_slash(request.uri_mut());
        let (house, uri) = (house.clone(), request.uri().clone());
        // Nearly all traffic is this. Without an origin it needs no CORS, and need not pay for the router.
        let is_plain_call =
            uri.path() == mcp::PATH && request.method() == Method::POST && !request.headers().contains_key(ORIGIN);
        let response = match is_plain_call {
            true => Either::Left(endpoint.clone().answer(request).map(Ok)),
            false => Either::Right(Box::pin(router.clone().oneshot(request))),
        };
        Either::Left(response.map_ok(move |response| oauth::complete_challenge(&house, &uri, response)))
    })
}

fn trim_final_slash(uri: &mut Uri) {
    if let Some(path) =
        uri.path().strip_suffix('/').filter(|_| API_PREFIXES.iter().any(|prefix| uri.path().starts_with(prefix)))
        && let Ok(trimmed) = uri.query().map_or_else(|| path.parse(), |query| format!("{path}?{query}").parse())
    {
        *uri = trimmed;
    }
}
