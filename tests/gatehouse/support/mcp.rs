//! An MCP client of either era. It shares no code with the gateway, and sends JSON as it was written.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{Reply, Rest};

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";
pub const REVISIONS: [&str; 4] = ["2025-03-26", "2025-06-18", LEGACY, MODERN];

#[derive(Clone)]
pub struct Mcp {
    /// Carries the credential, and the session and revision where there are any.
    pub http: Rest,
    pub revision: &'static str,
    capabilities: Value,
    next_id: Arc<AtomicU64>,
}

impl Mcp {
    pub async fn connect(http: Rest, revision: &'static str) -> Self {
        Self::declaring(json!({}), http, revision).await
    }

    pub async fn declaring(capabilities: Value, http: Rest, revision: &'static str) -> Self {
        let http = http.with_header("accept", "application/json, text/event-stream");
        let mut client = Self { http, revision, capabilities, next_id: Arc::new(AtomicU64::new(1)) };
        if revision != MODERN {
            let hello = json!({"protocolVersion": revision, "capabilities": client.capabilities, "clientInfo": {"name": "test", "version": "1"}});
            let welcome = client.ask("initialize", hello).await;
            assert_eq!(welcome.result()["protocolVersion"], revision);
            client.http = client.http.with_header("mcp-session-id", welcome.header("mcp-session-id").unwrap());
        }
        if revision != "2025-03-26" {
            client.http = client.http.with_header("mcp-protocol-version", revision);
        }
        if revision != MODERN {
            client.notify("notifications/initialized", json!({})).await;
        }
        client
    }

    /// The names in `tools/list`.
    pub async fn tools(&self) -> Vec<String> {
        let listed = self.ask("tools/list", json!({})).await;
        listed.result()["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// `arguments` is a `json!` value, or text that is sent as it is.
    pub async fn call(&self, tool: &str, arguments: impl ToString) -> Reply {
        Reply::to(self.call_request(self.next_id(), tool, arguments, json!({}))).await
    }

    /// Lets the call run while the test goes on. Aborting it hangs up.
    pub fn start_call(&self, tool: &str, arguments: impl ToString) -> JoinHandle<Reply> {
        tokio::spawn(Reply::to(self.call_request(self.next_id(), tool, arguments, json!({}))))
    }

    pub fn call_request(
        &self,
        id: impl Into<Value>,
        tool: &str,
        arguments: impl ToString,
        meta: Value,
    ) -> RequestBuilder {
        let params = json!({"name": tool, "arguments": "ARGUMENTS", "_meta": meta});
        let body = self.message(id, "tools/call", params).to_string();
        self.post("tools/call", Some(tool), body.replacen("\"ARGUMENTS\"", &arguments.to_string(), 1))
    }

    pub async fn ask(&self, method: &str, params: Value) -> Reply {
        Reply::to(self.request(method, params)).await
    }

    pub fn request(&self, method: &str, params: Value) -> RequestBuilder {
        let message = self.message(self.next_id(), method, params);
        let name = message["params"]["name"].as_str().or(message["params"]["uri"].as_str());
        self.post(method, name, message.to_string())
    }

    pub async fn notify(&self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        Reply::to(self.post(method, None, message.to_string())).await.expect(202);
    }

    /// A request, with the `_meta` that the revision calls for.
    pub fn message(&self, id: impl Into<Value>, method: &str, mut params: Value) -> Value {
        if self.revision == MODERN {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
    }

    fn post(&self, method: &str, name: Option<&str>, body: String) -> RequestBuilder {
        let request = self.http.request(Method::POST, "//mcp").header("content-type", "application/json").body(body);
        match (self.revision, name) {
            (MODERN, Some(name)) => request.header("mcp-method", method).header("mcp-name", name),
            (MODERN, None) => request.header("mcp-method", method),
            _ => request,
        }
    }

    fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }
}

impl Reply {
    /// Asserts that this is a JSON-RPC result.
    #[track_caller]
    pub fn result(&self) -> &Value {
        assert!(self.status == 200 && self.json["result"].is_object(), "HTTP {}: {:.3000}", self.status, self.body);
        &self.json["result"]
    }

    /// Asserts that the tool succeeded, and gives its text.
    #[track_caller]
    pub fn text(&self) -> &str {
        assert_ne!(self.result()["isError"], true, "{:.3000}", self.body);
        self.result()["content"][0]["text"].as_str().unwrap()
    }

    /// Asserts that the gate refused with this code, and gives its words.
    #[track_caller]
    pub fn refused(&self, code: &str) -> &str {
        assert_eq!(self.result()["_meta"]["gatehouse/refusal"]["code"], code, "{:.3000}", self.body);
        assert_eq!(self.result()["isError"], true);
        self.result()["content"][0]["text"].as_str().unwrap()
    }

    /// Asserts that this is a JSON-RPC error with this status and code, and gives its message.
    #[track_caller]
    pub fn rpc_error(&self, status: u16, code: i64) -> &str {
        assert_eq!((self.status, self.json["error"]["code"].as_i64()), (status, Some(code)), "{:.3000}", self.body);
        self.json["error"]["message"].as_str().unwrap()
    }
}

/// The messages of an event stream, as they come.
pub struct Events {
    response: Response,
    unread: Vec<u8>,
}

impl Events {
    pub async fn open(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, unread: Vec::new() }
    }

    pub async fn next(&mut self) -> Option<Value> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                if let Some(data) = line.strip_prefix(b"data:") {
                    return Some(serde_json::from_slice(data).unwrap());
                }
            }
            self.unread.extend(self.response.chunk().await.unwrap()?);
        }
    }
}
