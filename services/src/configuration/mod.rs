//! An environment's configuration as one document: `apply`, `export`, and the quick way to add an agent.

mod apply;
mod export;
mod new_agent;

pub use apply::{Applied, ApplyOptions, Step};
pub use new_agent::{NewAgent, Preset};

/// In a policy's `environments`: all of them, also those yet to come.
const EVERY_ENVIRONMENT: &str = "*";
