//! What a live page asks every second or so, to learn whether it needs loading again.

use axum::Json;
use axum::response::IntoResponse;
use serde_json::json;

use crate::web::{Frame, Result};

pub async fn show(frame: Frame) -> Result {
    let pulse = frame.house.pulse(&frame.caller, frame.organization()?).await?;
    Ok(Json(json!({"pulse": pulse, "waiting": frame.waiting})).into_response())
}
