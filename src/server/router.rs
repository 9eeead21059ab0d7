//! Puts the doors together behind the guard.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use futures_util::TryFutureExt;
use futures_util::future::Either;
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
    let programs = Router::new()
        .merge(monitoring::router())
        .merge(mcp::router())
        .merge(oauth::router())
        .merge(rest::router())
        .with_state(house.clone());
    let router = guard.with_cors(programs).merge(assets::router()).merge(gatehouse_app::router(house.clone()));
    let guard = Arc::new(guard);
    tower::service_fn(move |mut request: Request| match guard.check(&request) {
        Ok(()) => {
            trim_final_slash(request.uri_mut());
            let (house, uri) = (house.clone(), request.uri().clone());
            let response = router.clone().oneshot(request);
            Either::Left(response.map_ok(move |response| oauth::complete_challenge(&house, &uri, response)))
        }
        Err(refusal) => Either::Right(std::future::ready(Ok(refusal.into_response()))),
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
