//! What guards an agent against the content that it reads: screening, labels and flow control. And the
//! kill switch, for when those were not enough.

mod flow;
mod halts;
mod labels;
mod screening;

pub(crate) use flow::{Exposure, Exposures, Reading};
pub use halts::{Halt, HaltInput, Halted};
pub use labels::Label;
pub(crate) use screening::screen;
pub use screening::{Finding, Screening, ScreeningMode};
use serde::{Deserialize, Serialize};

use crate::approvals::Webhook;

/// An environment's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Safeguards {
    pub(crate) screening: Screening,
    pub(crate) webhook: Option<Webhook>,
}
