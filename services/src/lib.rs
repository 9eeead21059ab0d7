//! All of Gatehouse's rules and data. A door holds a [`Gatehouse`], and calls it with a [`access::Caller`].
//!
//! Each subject adds its own methods to `Gatehouse`. `docs/architecture.md` is the map.

pub mod access;
pub mod approvals;
pub mod assistant;
pub mod audit;
mod builtin;
pub mod catalog;
mod change;
pub mod configuration;
pub mod costs;
mod database;
pub mod designer;
pub mod diff;
mod error;
pub mod files;
#[cfg(test)]
mod fuzz;
pub mod gate;
pub mod ids;
pub mod installation;
pub mod json;
pub mod models;
pub mod oauth;
pub mod paging;
pub mod plan;
pub mod plans;
pub mod policies;
pub mod policy;
pub mod protocol;
pub mod resource;
pub mod room;
pub mod safeguards;
mod secrets;
mod snapshot;
mod telemetry;
pub mod time;
mod upstream;
mod webhook;

pub use error::{Error, Missing, Result};
pub use installation::Gatehouse;
pub use upstream::tls_provider;
