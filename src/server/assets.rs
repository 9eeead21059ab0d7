//! The files that pages load, embedded in the binary.

pub fn router() -> axum::Router {
    axum::Router::new()
}
