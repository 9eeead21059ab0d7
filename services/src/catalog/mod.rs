//! Connections to upstream servers, and the tools, prompts and resources that they offer.

mod class;
mod connections;
mod definition;
mod discovery;
mod endpoint;
mod kind;
mod live;
mod names;
mod outline;
mod pins;
mod resources;
mod store;
mod tools;

pub use class::ToolClass;
pub use connections::{
    AuthMethod, Connection, ConnectionInput, ConnectionStatus, SecretInput, StoredSecret, Transport,
};
pub use definition::prompt_schema;
pub use discovery::{ConnectionReport, Synced};
pub(crate) use endpoint::Target;
pub use kind::OfferKind;
pub(crate) use live::{Catalog, LiveConnection, LiveTool};
pub use pins::{Acceptance, ToolDiff};
pub(crate) use resources::Resources;
pub(crate) use store::store_secret;
pub use tools::{SyncStatus, Tool, ToolInput};

/// Only the built-in tools begin so, which makes `agentxsuite_*` a safe pattern.
pub(crate) const RESERVED_PREFIX: &str = "agentxsuite_";
