//! A model's turn, in the same terms for every vendor.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Api;

#[derive(Clone, Debug)]
pub struct Reply {
    pub text: String,
    /// Empty unless `stop` is [`Stop::WantsTools`].
    pub calls: Vec<ToolCall>,
    pub stop: Stop,
    /// `None` if the server did not count.
    pub usage: Option<TokenUsage>,
    pub(super) original: Option<Original>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The text that the model wrote, which need not be JSON.
    pub arguments: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Done,
    WantsTools,
    /// The turn goes on once the reply is pushed and the transcript is sent again.
    Paused,
    /// Cut short by a limit, or for a reason that Gatehouse does not know.
    Truncated,
    Refused,
    SchemaFailed,
}

/// Each token is counted in exactly one field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TokenUsage {
    /// Neither read from the cache nor written to it.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub cache_write_hour: u64,
    /// Thinking included.
    pub output: u64,
}

/// The turn as its vendor wants it back. It is held as text, which no way of storing it reorders or rounds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Original {
    pub api: Api,
    pub json: String,
}

impl ToolCall {
    /// Text that is no JSON becomes a string, which the gate refuses and records like any bad arguments.
    pub fn arguments_as_json(&self) -> Box<RawValue> {
        RawValue::from_string(self.arguments.clone()).unwrap_or_else(|_| crate::json::raw(&self.arguments))
    }
}

impl Reply {
    pub fn scripted(text: String, calls: Vec<ToolCall>, usage: TokenUsage) -> Self {
        Self { text, calls, stop: Stop::Done, usage: Some(usage), original: None }.settled()
    }

    /// Makes the stop and the calls agree. Some servers report a plain stop beside their calls, and the calls
    /// of a turn that did not finish must not run.
    pub(super) fn settled(mut self) -> Self {
        let has_calls = !self.calls.is_empty();
        match self.stop {
            Stop::Done | Stop::WantsTools if has_calls => self.stop = Stop::WantsTools,
            Stop::WantsTools => self.stop = Stop::Done,
            _ => self.calls.clear(),
        }
        // Vendors reject a past turn that holds an unanswered call, or nothing but thinking.
        let can_go_back = match self.stop {
            Stop::WantsTools | Stop::Paused => true,
            _ => !has_calls && !self.text.trim().is_empty(),
        };
        self.original = self.original.filter(|_| can_go_back);
        self
    }
}
