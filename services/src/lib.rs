//! All of Gatehouse's rules and data.

pub mod access;
pub mod catalog;
pub mod config;
mod error;
pub mod files;
pub mod ids;
pub mod json;
pub mod policy;

pub use error::{Error, Result};
