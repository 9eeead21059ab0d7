//! What the transports of one link share: its state, and what becomes of each message that is no reply.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Answer;
use super::audience::{Audience, Calls};
use super::incoming::Incoming;
use super::watches::Watches;
use crate::json::Object;
use crate::protocol::{self, ELICITATION, SAMPLING, code};

#[derive(Default)]
pub struct Signals {
    pub lists_changed: Notify,
    /// A modern server has taken a `subscriptions/listen`.
    pub acknowledged: Notify,
    /// Cancelled once the server's notices can reach us, or never will.
    pub listening: CancellationToken,
    pub watches: OnceLock<Arc<Watches>>,
    pub calls: Calls,
    closed: CancellationToken,
    reason: OnceLock<String>,
}

/// Our reply to a server's request.
pub enum Response {
    Now(String),
    Later(BoxFuture<'static, String>),
}

impl Signals {
    pub fn close(&self, reason: String) {
        _ = self.reason.set(reason);
        self.closed.cancel();
    }

    pub fn is_open(&self) -> bool {
        self.reason.get().is_none()
    }

    pub async fn closed(&self) -> String {
        self.closed.cancelled().await;
        self.reason()
    }

    pub fn reason(&self) -> String {
        self.reason.get().cloned().unwrap_or_else(|| "closed the connection".into())
    }

    pub fn hear(&self, incoming: Incoming, channel: Channel) -> Option<Response> {
        let attendant = |on_a_shared_channel: fn(&Calls) -> _| match channel {
            Channel::OfRequest(audience) => audience.and_then(|audience| audience.attendant.clone()),
            Channel::Shared => on_a_shared_channel(&self.calls),
        };
        match incoming {
            Incoming::Progress { token, params } => self.calls.report_progress(token, &params),
            Incoming::Log(params) => attendant(Calls::attendant_for_log)?.log(params),
            Incoming::ListChanged => self.lists_changed.notify_one(),
            Incoming::Updated(uri) => self.watches.get()?.announce(&uri),
            Incoming::Acknowledged => self.acknowledged.notify_waiters(),
            Incoming::Request { id, method, .. } if method == "ping" => {
                return Some(Response::Now(protocol::reply(&id, "{}")));
            }
            Incoming::Request { id, method, params } => {
                let attendant = attendant(Calls::attendant_for_question);
                let asked = attendant.filter(|_| [ELICITATION, SAMPLING].contains(&method.as_str()));
                return Some(match asked.and_then(|attendant| attendant.ask(method, params)) {
                    Some(answered) => Response::Later(answered.map(move |answer| reply(&id, answer.ok())).boxed()),
                    None => Response::Now(reply(&id, None)),
                });
            }
            Incoming::Reply { .. } | Incoming::Other => {}
        }
        None
    }
}

/// Where a message came.
#[derive(Clone, Copy)]
pub enum Channel<'a> {
    /// On the stream of one request, which has an audience if it is a caller's.
    OfRequest(Option<&'a Audience>),
    Shared,
}

fn reply(id: &RawValue, answer: Option<Answer>) -> String {
    const NOBODY: &str = "Gatehouse has no client to put this to: the caller does not take it, or has gone, or \
                          several callers share this server and the request does not say whose it is";
    match answer {
        Some(Answer::Result(result)) => protocol::reply(id, &result),
        Some(Answer::Error(error)) => protocol::error_reply(Some(id), &Object::parse(&error)),
        None => protocol::error_reply(Some(id), &json!({"code": code::METHOD_NOT_FOUND, "message": NOBODY})),
    }
}
