//! The one gate. Every door's call goes the same way:
//! caller, tool and pin, schema, policy, limits, approval, audit commit, upstream, screening, outcome.

mod action;
mod call;
mod conversation;
mod course;
mod explain;
mod finding;
mod held;
mod judge;
mod limits;
mod listener;
mod listing;
mod obstacle;
mod origin;
mod outcome;
mod passage;
mod permit;
mod refusal;
mod requester;
mod resume;

pub use action::Action;
pub(crate) use call::Escort;
pub use call::{Call, CallReport};
pub use conversation::{Answers, Aside, Client, QUESTION_PATIENCE, Questions};
pub use explain::Explanation;
pub(crate) use limits::{Limits, Meters};
pub use listener::{Listener, Notice};
pub(crate) use origin::Origin;
pub use outcome::Outcome;
pub(crate) use permit::Permit;
pub use refusal::{Refusal, RefusalCode, Waiting};
pub use requester::{Place, Requester};
pub use resume::{Task, TaskState};

pub use crate::upstream::Subscriber;
