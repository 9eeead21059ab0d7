//! The record: one hash chain for each organization.

mod activity;
mod chain;
mod checkpoint;
mod columns;
mod deposit;
pub(crate) mod entry;
mod events_export;
mod export;
mod lease;
mod neighbours;
mod payload;
mod postings;
mod retention;
mod runs;
mod search;
mod selection;
mod signing;
mod verify;
mod verify_stored;
mod writer;

pub use activity::{Bar, ChainState, Histogram};
pub(crate) use chain::Chain;
pub use checkpoint::Model as Checkpoint;
pub(crate) use deposit::append_checkpoints;
pub use entry::Model as Entry;
pub(crate) use entry::Party;
pub use events_export::Format;
pub(crate) use payload::{Payload, excerpt};
pub(crate) use retention::time_between_rounds;
pub use runs::{Run, RunDetail, RunFilter, RunOutcome, RunStatus, RunStep, Usage};
pub use search::{AuditEvent, AuditFilter};
pub use verify::{Flaw, FlawKind, Link, Trust, Verification, Verifier};
pub use verify_stored::VerificationStep;
pub(crate) use writer::{AuditWriter, Companion, Recorded};

/// The actions that Gatehouse itself reads back. A change is `KIND.create`, `KIND.update` and the like.
pub mod action {
    /// The gate let the call through. This entry is on disk before the upstream hears of the call.
    pub const RUN: &str = "tool.run";
    pub const RUN_DENIED: &str = "tool.run.denied";
    /// The upstream put a question to the caller's client.
    pub const RUN_ASKED: &str = "tool.run.asked";
    /// On disk before the upstream hears the answer.
    pub const RUN_ANSWERED: &str = "tool.run.answered";
    pub const RUN_SUCCEEDED: &str = "tool.run.success";
    pub const RUN_FAILED: &str = "tool.run.failed";
    pub const RUN_CANCELLED: &str = "tool.run.cancelled";
    pub const RUN_UNKNOWN: &str = "tool.run.unknown";
    pub const APPROVAL_REQUEST: &str = "approval.request";
    pub const APPROVAL_APPROVE: &str = "approval.approve";
    pub const APPROVAL_REJECT: &str = "approval.reject";
    pub const APPROVAL_EXPIRE: &str = "approval.expire";
    pub const APPROVAL_CANCEL: &str = "approval.cancel";
    /// What `RUN` is to a call that needed no approval.
    pub const APPROVAL_EXECUTE: &str = "approval.execute";
    pub const MODEL_CALL: &str = "model.call";
    pub const MODEL_ANSWERED: &str = "model.call.success";
    pub const MODEL_FAILED: &str = "model.call.failed";
    /// The writer found the chain's head changed by someone else.
    pub const TAMPERING: &str = "audit.tampering";
    /// Payloads up to the sequence in its target may be erased.
    pub const EXPIRE: &str = "audit.expire";

    /// Each run begins with one of these.
    pub const OPENINGS: [&str; 3] = [RUN, RUN_DENIED, APPROVAL_REQUEST];
    pub const MODEL_OUTCOMES: [&str; 2] = [MODEL_ANSWERED, MODEL_FAILED];
    pub const OUTCOMES: [&str; 4] = [RUN_SUCCEEDED, RUN_FAILED, RUN_CANCELLED, RUN_UNKNOWN];
}
