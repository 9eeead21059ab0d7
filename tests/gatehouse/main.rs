//! Integration tests. Each starts the real binary and uses it as a client would.
//!
//! They run on SQLite, or on PostgreSQL if `GATEHOUSE_TEST_POSTGRES` holds the URL of a server on which they
//! may create databases.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::string_slice)]

mod api;
mod designer;
mod gate;
mod oauth;
mod oversight;
mod plans;
mod production;
mod relay;
mod support;
