//! The routes for balancers and for Prometheus.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use gatehouse_services::Gatehouse;
use serde_json::json;

use super::request::credential;
use crate::rest::ApiError;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn router() -> Router<Arc<Gatehouse>> {
    Router::new()
        // It asks no database, since restarting a process does not bring one back.
        .route("/health", get(async || Json(json!({"status": "ok"}))))
        .route("/health/ready", get(readiness))
        .route("/metrics", get(metrics))
}

async fn readiness(State(house): State<Arc<Gatehouse>>) -> impl IntoResponse {
    let (code, status) =
        house.why_not_ready().await.map_or((StatusCode::OK, "ok"), |why| (StatusCode::SERVICE_UNAVAILABLE, why));
    (code, Json(json!({"status": status})))
}

async fn metrics(State(house): State<Arc<Gatehouse>>, headers: HeaderMap) -> Result<impl IntoResponse, ApiError> {
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], house.metrics_text(credential(&headers)?).await?))
}
