//! A conversation so far, in a form that can be stored and sent to any vendor.

use serde::{Deserialize, Serialize};

use super::reply::Original;
use super::{Api, Reply, Stop, ToolCall};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Transcript {
    pub(super) turns: Vec<Turn>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Turn {
    User(String),
    Assistant(AssistantTurn),
    Results(Vec<ToolResult>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AssistantTurn {
    pub text: String,
    pub calls: Vec<ToolCall>,
    original: Option<Original>,
}

impl Transcript {
    pub fn push_user(&mut self, text: &str) {
        self.turns.push(Turn::User(text.to_owned()));
    }

    /// Adds the turn unchanged, where a vendor would take it back. Of a turn whose calls were withheld only the
    /// text is kept. An empty turn is left out, and so is one that failed its schema.
    pub fn push_reply(&mut self, reply: &Reply) {
        let Reply { text, calls, stop, original, .. } = reply.clone();
        let is_empty = text.trim().is_empty() && calls.is_empty() && original.is_none();
        if !is_empty && stop != Stop::SchemaFailed {
            self.turns.push(Turn::Assistant(AssistantTurn { text, calls, original }));
        }
    }

    /// Results pushed one after another make one turn.
    pub fn push_results(&mut self, results: &[ToolResult]) {
        match self.turns.last_mut() {
            Some(Turn::Results(earlier)) => earlier.extend_from_slice(results),
            _ if results.is_empty() => {}
            _ => self.turns.push(Turn::Results(results.to_vec())),
        }
    }
}

impl AssistantTurn {
    /// The turn as it came, if it came from this API.
    pub fn original<'a, T: Deserialize<'a>>(&'a self, api: Api) -> Option<T> {
        serde_json::from_str(&self.original.as_ref().filter(|original| original.api == api)?.json).ok()
    }
}
