//! Sorts the messages that an upstream sends.

use serde_json::value::RawValue;

use super::{Answer, Failure};
use crate::json::{self, MAX_DEPTH, MAX_MESSAGE_BYTES};
use crate::protocol::{ACKNOWLEDGED, Message, meta};

/// Progress and log messages wait in a queue for a slow client, so each must be small.
const MAX_NOTICE_BYTES: usize = 64 << 10;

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
    /// Its `params`.
    Log(String),
    ListChanged,
    /// The URI of a resource.
    Updated(String),
    Acknowledged,
    Request {
        id: Box<RawValue>,
        method: String,
        params: String,
    },
    Other,
}

impl Incoming {
    /// `None` if it is no JSON-RPC message.
    pub fn read(text: &str) -> Option<Self> {
        let message: Message = serde_json::from_str(text).ok()?;
        let params = message.params.unwrap_or_default();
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
            _ if json::is_too_deep(text) => Self::Other,
            (method, Some(id)) => Self::Request { id: id.to_owned(), method: method.into(), params: params.to_json() },
            _ if text.len() > MAX_NOTICE_BYTES && message.method != ACKNOWLEDGED => Self::Other,
            ("notifications/progress", None) => params
                .read(meta::PROGRESS_TOKEN)
                .map_or(Self::Other, |token| Self::Progress { token, params: params.to_json() }),
            ("notifications/message", None) => Self::Log(params.to_json()),
            ("notifications/resources/updated", None) => params.read("uri").map_or(Self::Other, Self::Updated),
            (ACKNOWLEDGED, None) => Self::Acknowledged,
            (method, None) if method.ends_with("/list_changed") => Self::ListChanged,
            _ => Self::Other,
        })
    }
}

pub fn too_large() -> String {
    format!("sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20)
}
