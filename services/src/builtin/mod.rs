//! The servers that run inside this process. Calls to them pass the gate like any other.

mod system;
mod this_gateway;

use std::sync::{Arc, Weak};

pub use system::SystemServer;
pub use this_gateway::ThisGateway;

use crate::Gatehouse;
use crate::upstream::Failure;

pub const SYSTEM_URL: &str = "agentxsuite://system";

fn running(house: &Weak<Gatehouse>) -> Result<Arc<Gatehouse>, Failure> {
    house.upgrade().ok_or_else(|| Failure::NotRun("has stopped".into()))
}
