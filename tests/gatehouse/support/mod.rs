//! The harness: a gateway to start, servers to put behind it, and clients for each of its doors.

mod cli;
mod database;
mod fixture;
mod house;
mod inbox;
mod mcp;
mod plans;
mod rest;

use std::time::{Duration, Instant};

pub use cli::{Cli, Output, terminate};
pub use database::is_postgres;
pub use fixture::{Act, Era, Fixture, Transport};
pub use house::{Builder, TestHouse};
pub use inbox::Inbox;
pub use mcp::{Events, LEGACY, MODERN, Mcp, REVISIONS};
pub use plans::hmac_sha256;
pub use rest::{Reply, Rest};

/// Only a failing test ever waits this long. It is shorter than a call's default timeout and the gateway's
/// periodic listing of tools, so that neither can make a test pass.
pub const PATIENCE: Duration = Duration::from_secs(25);

/// Polls until the condition holds. `what` completes "waited in vain until".
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition().await {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in: {text:.3000}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in: {text:.3000}");
}
