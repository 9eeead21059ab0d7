//! A model vendor's API on loopback, which answers from a script and remembers what it was asked.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Json, Router};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::*;

#[derive(Clone)]
pub struct Vendor {
    pub url: String,
    script: Arc<Mutex<VecDeque<(u16, Value)>>>,
    asked: Arc<Mutex<Vec<Asked>>>,
}

#[derive(Clone)]
pub struct Asked {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Vendor {
    /// A request that comes after the last reply is never answered.
    pub async fn start(replies: impl IntoIterator<Item = Value>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script = Arc::new(Mutex::new(replies.into_iter().map(|reply| (200, reply)).collect()));
        let vendor = Self { url, script, asked: Arc::default() };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer).with_state(vendor.clone())).into_future());
        vendor
    }

    pub fn answer_next(&self, status: u16, body: Value) {
        self.script.lock().push_front((status, body));
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().clone()
    }

    pub async fn until_asked(&self, times: usize) {
        until("the model has been asked", async || self.asked().len() >= times).await;
    }

    /// A gateway that has it as the provider `vendor`.
    pub fn behind(&self, kind: &str) -> Builder {
        let base = if kind == "anthropic" { "" } else { "/v1" };
        let provider = json!({"type": kind, "url": format!("{}{base}", self.url), "key": KEY});
        TestHouse::builder().config(&format!("providers: {{vendor: {provider}}}"))
    }
}

pub const KEY: &str = "sk-the-key-of-the-vendor";

async fn answer(
    State(vendor): State<Vendor>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> (StatusCode, Json<Value>) {
    let next = vendor.script.lock().pop_front();
    vendor.asked.lock().push(Asked { path: uri.path().into(), headers, body });
    let Some((status, reply)) = next else { return std::future::pending().await };
    (StatusCode::from_u16(status).unwrap(), Json(reply))
}

/// A step that asks the provider `vendor`.
pub fn thinking(id: &str, model: &str, tools: &[&str]) -> Value {
    with(step(id, tools, &[]), json!({"provider": "vendor", "model": model}))
}

pub fn claude_says(text: &str) -> Value {
    claude(json!({"type": "text", "text": text}), "end_turn")
}

pub fn claude_calls(tool: &str, input: Value) -> Value {
    claude(json!({"type": "tool_use", "id": "toolu_1", "name": tool, "input": input}), "tool_use")
}

fn claude(block: Value, stop_reason: &str) -> Value {
    json!({
        "id": "msg_1", "type": "message", "role": "assistant", "content": [block], "stop_reason": stop_reason,
        "usage": {"input_tokens": 1000, "output_tokens": 100},
    })
}
