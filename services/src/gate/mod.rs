//! The one gate. Every door's call goes the same way:
//! caller, tool, schema, policy, limits, audit commit, upstream, outcome.

mod admit;
mod call;
mod explain;
mod judge;
mod limits;
mod permit;
mod requester;

pub use call::{Call, CallReport, Outcome, Refusal, RefusalCode};
pub use explain::Explanation;
pub(crate) use limits::{Limits, Meters};
pub(crate) use permit::Permit;
pub use requester::{Place, Requester};
