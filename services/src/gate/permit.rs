//! Permission as a value. Only the gate makes one, once the call is on the record, and sending consumes it.

use std::time::Duration;

use http::{HeaderName, HeaderValue};
use serde_json::value::RawValue;

use super::{Call, Requester};
use crate::catalog::LiveTool;
use crate::upstream::ProgressSender;

pub struct Permit<'a> {
    pub(super) requester: &'a Requester,
    pub(super) call: &'a Call,
    pub(super) tool: &'a LiveTool,
    pub(super) arguments: &'a RawValue,
    pub(super) mirrored_arguments: &'a [(HeaderName, HeaderValue)],
    pub(super) progress: Option<ProgressSender>,
}

impl Permit<'_> {
    /// The upstream's own name for the tool.
    pub fn tool_name(&self) -> &str {
        &self.tool.row.name
    }

    /// The very text that the gate judged.
    pub fn arguments(&self) -> &RawValue {
        self.arguments
    }

    pub fn meta(&self) -> Option<&RawValue> {
        self.call.meta.as_deref()
    }

    pub fn mirrored_arguments(&self) -> &[(HeaderName, HeaderValue)] {
        self.mirrored_arguments
    }

    pub fn progress(&self) -> Option<&ProgressSender> {
        self.progress.as_ref()
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.call.timeout
    }

    /// For servers inside this process. No other learns who is calling.
    pub fn requester(&self) -> &Requester {
        self.requester
    }
}
