//! The parts of MCP's wire format that both sides of the relay share. Bodies stay raw JSON.

mod client;
pub mod headers;
mod message;
mod revision;
pub(crate) mod uri;

pub use client::{Abilities, ELICITATION, LogLevel, SAMPLING};
pub use message::{Message, code, error_reply, notification, reply, request};
pub use revision::{Revision, contents_for, error_for, result_for, result_text_for, tool_for};

pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// Keys of `_meta` that the protocol reserves.
pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER: &str = "io.modelcontextprotocol/serverInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
    pub const PROGRESS_TOKEN: &str = "progressToken";
    /// What a request says of its own sender.
    pub const OF_ONE_HOP: [&str; 4] = [VERSION, CAPABILITIES, CLIENT, LOG_LEVEL];
}

/// The text blocks of a tool's result, a line each.
pub fn text_of(result: &crate::json::Object) -> String {
    let blocks = result.read::<Vec<crate::json::Object>>("content").unwrap_or_default();
    blocks.iter().filter_map(|block| block.read::<String>("text")).collect::<Vec<_>>().join("\n")
}

/// How Gatehouse names itself to clients and to upstreams.
pub fn implementation() -> serde_json::Value {
    serde_json::json!({"name": "gatehouse", "version": env!("CARGO_PKG_VERSION")})
}
