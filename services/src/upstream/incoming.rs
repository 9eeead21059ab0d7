//! Sorts the messages that an upstream sends.

use serde_json::json;

use super::{Answer, Failure};
use crate::json::{self, MAX_DEPTH, MAX_MESSAGE_BYTES};
use crate::protocol::{self, Message, code, meta};

/// Progress waits in a queue for a slow client, so each frame must be small.
const MAX_PROGRESS_BYTES: usize = 64 << 10;

pub enum Incoming {
    /// An error about a request that the server could not read has no id.
    Reply {
        id: Option<u64>,
        answer: Result<Answer, Failure>,
    },
    Progress {
        token: u64,
        params: String,
    },
    ToolsChanged,
    /// The server asked something, and this is our reply.
    Question(String),
    Other,
}

impl Incoming {
    /// `None` if it is no JSON-RPC message.
    pub fn read(text: &str) -> Option<Self> {
        let message: Message = serde_json::from_str(text).ok()?;
        Some(match (message.method.as_ref(), message.id) {
            ("", id) => {
                let answer = match (message.error, message.result) {
                    (None, None) if id.is_none() => return None,
                    _ if json::is_too_deep(text) => {
                        Err(Failure::Lost(format!("sent more than {MAX_DEPTH} levels of nesting")))
                    }
                    (Some(error), _) => Ok(Answer::Error(error.get().into())),
                    (None, result) => Ok(Answer::Result(result.map_or("null", |result| result.get()).into())),
                };
                Self::Reply { id: id.and_then(|id| id.get().trim_matches('"').parse().ok()), answer }
            }
            ("ping", Some(id)) => Self::Question(protocol::reply(id, "{}")),
            (_, Some(id)) => {
                let error =
                    json!({"code": code::METHOD_NOT_FOUND, "message": "Gatehouse declared no client capability"});
                Self::Question(protocol::error_reply(Some(id), &error))
            }
            ("notifications/tools/list_changed", None) => Self::ToolsChanged,
            ("notifications/progress", None) if text.len() <= MAX_PROGRESS_BYTES => {
                let params = message.params.unwrap_or_default();
                params
                    .read(meta::PROGRESS_TOKEN)
                    .map_or(Self::Other, |token| Self::Progress { token, params: params.to_json() })
            }
            _ => Self::Other,
        })
    }
}

pub fn too_large() -> String {
    format!("sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20)
}
