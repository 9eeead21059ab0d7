//! Reads and writes users' files: `gatehouse.yaml` and the MCP files of other clients.
//! Reads no database, socket, file system or process environment.

mod auth;
mod clients;
mod credentials;
mod document;
mod error;
mod lenient;
mod locate;
mod redaction;
mod secrets;
mod snippets;
mod template;
mod variables;
mod yaml;
mod yaml_errors;

pub use auth::{AuthMode, AuthSpec};
pub use clients::{Imported, read_client_file};
pub use document::{AgentSpec, ConnectionSpec, Document, PolicySpec, ToolSpec};
pub use error::FileError;
pub use locate::locate;
pub use redaction::texts_to_redact;
pub use secrets::TakenSecret;
pub use snippets::client_snippets;
pub use variables::Variables;
pub use yaml::{read_configuration, read_yaml, write_configuration, write_yaml};

/// Stands in an export for a provider's key or a webhook's URL, and keeps the stored one when it is applied.
pub const STORED_SECRET: &str = "${secret:stored}";

#[cfg(test)]
mod tests;
