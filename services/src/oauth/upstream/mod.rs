//! Gatehouse's credentials at upstream servers: its own, a shared one, or each person's.
//!
//! An account is one stored credential. A [`Credential`] signs requests with one account, and an `Upstream` has one
//! `Credential`, so a session is never shared between accounts.

mod accounts;
mod connect;
mod credential;
mod discovery;
mod renewal;
mod sessions;
mod terms;

pub use accounts::{AccountState, UpstreamAccount};
pub(crate) use accounts::{Keyring, forget_accounts_of, settle_accounts};
pub use connect::Slot;
pub(crate) use credential::Credential;
pub(crate) use sessions::PersonalSessions;
pub(crate) use terms::check_auth;
