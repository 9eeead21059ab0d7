//! The dashboard.

pub fn router(_house: std::sync::Arc<gatehouse_services::Gatehouse>) -> axum::Router {
    axum::Router::new()
}
