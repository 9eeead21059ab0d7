//! The approval queue. A request is bound to a caller, a tool and the exact arguments, and is used once.
//! Approving sends nothing: the gate does, when the call comes through it again.

mod asked;
mod decide;
mod receipt;
mod request;
mod store;
mod view;
mod webhook;

pub(crate) use asked::Asked;
pub use decide::Ruling;
pub use receipt::{Receipt, Statement};
pub use request::ApprovalStatus;
pub(crate) use request::{Request, Verdict};
pub(crate) use store::{Abandoned, Changes, NewRequest};
pub use view::{Approval, ApprovalFilter};
pub(crate) use webhook::Webhook;
pub use webhook::{WebhookFormat, WebhookSpec};
