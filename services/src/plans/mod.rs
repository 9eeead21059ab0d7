//! Published plans and their durable runs. `plan` reads the files; this stores and runs them.

mod data;
mod engine;
mod identity;
mod progress;
mod queue;
mod runs;
mod step;
mod store;
mod triggers;
mod versions;

pub use data::read_data;
pub(crate) use identity::StepIdentity;
pub(crate) use queue::Workers;
pub(crate) use runs::{Cause, Report};
pub use runs::{PlanRun, PlanRunFilter, PlanRunInput, PlanStatus};
pub use triggers::{Delivery, Hook, Triggered};
pub(crate) use versions::LivePlan;
pub use versions::{Checked, PlanSource, PlanVersion, Published};
