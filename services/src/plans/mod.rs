//! Published plans and their durable runs. `plan` reads the files; this stores and runs them.

mod engine;
mod progress;
mod queue;
mod runs;
mod step;
mod store;
mod triggers;
mod versions;

pub(crate) use queue::Workers;
pub(crate) use runs::{Cause, Report};
pub use runs::{PlanRun, PlanRunFilter, PlanRunInput, PlanStatus};
pub use triggers::{Delivery, Hook, Triggered};
pub(crate) use versions::LivePlan;
pub use versions::{Checked, PlanSource, PlanVersion, Published};
