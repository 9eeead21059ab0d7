//! An environment's configuration as one document: `apply`, `export`, and the quick way to add an agent.

mod apply;
mod export;
mod new_agent;
mod notes;
mod replay;

pub(crate) use apply::Applier;
pub use apply::{Applied, ApplyOptions, Step};
pub(crate) use export::policy_spec;
pub use new_agent::{AddedAgent, NewAgent, Preset};
pub use replay::{ChangedDecision, ReplayLine, ReplayOptions, ReplaySummary};

/// In a policy's `environments`: all of them, also those yet to come.
const EVERY_ENVIRONMENT: &str = "*";
