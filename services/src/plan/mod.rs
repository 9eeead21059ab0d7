//! Reads `agents.md` plans, and holds the rules that follow from the file alone. Reads no clock, database or socket.
//!
//! [`Plan::read`] turns the text into a [`Plan`] of [`Step`]s. [`Plan::check_tools`] and [`Plan::advice`] compare it
//! with an environment's tools, [`Plan::pin_tools`] fixes what its profiles cover, and [`Step::grant_for`] finds the
//! [`Grant`] that allows a call.

mod advice;
mod condition;
mod grant;
mod handover;
mod markdown;
mod problem;
mod read;
mod simulation;
mod spec;
mod step;
#[cfg(test)]
mod tests;
mod tools;
mod trigger;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::condition::Condition;
pub use self::grant::Grant;
pub use self::handover::Handover;
pub(crate) use self::markdown::Outline;
pub use self::problem::Problem;
pub use self::simulation::{Rendered, SimulatedResponse};
pub use self::step::Step;
pub use self::tools::{Parameters, PinnedTools, ToolInfo};
pub use self::trigger::{Schedule, Trigger};
use crate::access::Role;

#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    pub version: semver::Version,
    pub owner: String,
    pub description: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// SHA-256, in hex, of the source with LF endings, no BOM and one final newline.
    pub digest: String,
    pub classification: Classification,
    pub triggers: Vec<Trigger>,
    pub budget: Budget,
    /// The lines of the headings that end an agent's instructions and name no other agent.
    stray_headings: Vec<usize>,
    pub approver_roles: Vec<Role>,
    pub approval_timeout_seconds: u32,
    /// In the order in which they run.
    pub steps: Vec<Step>,
    /// The keys of the agents that `pipeline` leaves out.
    idle_agents: Vec<String>,
    /// Kept to find the lines of later problems.
    front_matter: String,
}

/// How sensitive a plan's data is, or the most sensitive data that something is cleared for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Classification {
    Public,
    #[default]
    Internal,
    Confidential,
    Restricted,
}

/// The limits of a run or of one step. Each is above zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Budget {
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    /// Counts model calls and tool calls.
    pub max_steps: Option<u64>,
    pub max_tool_calls: Option<u64>,
    pub timeout_seconds: Option<u64>,
}

impl fmt::Display for Classification {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
