//! The parts of MCP's wire format that both sides of the relay share. Bodies stay raw JSON.

pub mod headers;
mod message;
mod revision;

pub use message::{Message, code, error_reply, notification, reply, request};
pub use revision::{Revision, error_for, result_for, tool_for};

/// Keys of `_meta` that the protocol reserves.
pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER: &str = "io.modelcontextprotocol/serverInfo";
    pub const PROGRESS_TOKEN: &str = "progressToken";
    /// What a request says of its own sender.
    pub const OF_ONE_HOP: [&str; 4] = [VERSION, CAPABILITIES, CLIENT, "io.modelcontextprotocol/logLevel"];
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
