//! Permission as a value. Only the gate makes one, once the call is on the record, and sending consumes it.

use std::borrow::Cow;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use serde_json::json;
use serde_json::value::RawValue;

use super::{Action, Call, Requester};
use crate::catalog::{LiveTool, OfferKind};
use crate::json::Object;
use crate::protocol::{Abilities, LogLevel};
use crate::upstream::{Audience, ProgressSender, Subscriber};

pub struct Permit<'a> {
    pub(super) requester: &'a Requester,
    pub(super) call: &'a Call,
    pub(super) tool: &'a LiveTool,
    pub(super) arguments: &'a RawValue,
    pub(super) meta: Option<&'a RawValue>,
    pub(super) mirrored_arguments: &'a [(HeaderName, HeaderValue)],
    pub(super) audience: Audience,
    /// For a call that goes on after a question: the members that say so.
    pub(super) sequel: Object<'a>,
}

impl Permit<'_> {
    pub fn method(&self) -> &'static str {
        self.call.action.method()
    }

    /// All but `_meta`.
    pub fn params(&self) -> Object<'_> {
        let (mut params, name) = (Object::default(), self.tool_name());
        match self.call.action {
            Action::CallTool | Action::GetPrompt => {
                params.write("name", &name);
                params.set("arguments", Cow::Borrowed(self.arguments));
            }
            Action::ReadResource | Action::Subscribe(_) => params.write("uri", &name),
            Action::Complete(kind) => {
                params = Object::parse(self.arguments.get()).unwrap_or_default();
                let reference = match kind {
                    OfferKind::Prompt => json!({"type": "ref/prompt", "name": name}),
                    _ => json!({"type": "ref/resource", "uri": name}),
                };
                params.write("ref", &reference);
            }
        }
        params.merge(self.sequel.clone());
        params
    }

    /// Who subscribes, and the URI as they wrote it.
    pub fn subscription(&self) -> Option<(&Subscriber, &str)> {
        if let Action::Subscribe(subscriber) = &self.call.action { Some((subscriber, &self.call.tool)) } else { None }
    }

    /// The upstream's own name for the tool or prompt, or its URI for the resource.
    pub fn tool_name(&self) -> &str {
        &self.tool.row.name
    }

    /// The very text that the gate judged.
    pub fn arguments(&self) -> &RawValue {
        self.arguments
    }

    pub fn meta(&self) -> Option<&RawValue> {
        self.meta
    }

    pub fn mirrored_arguments(&self) -> &[(HeaderName, HeaderValue)] {
        self.mirrored_arguments
    }

    pub fn progress(&self) -> Option<&ProgressSender> {
        self.audience.progress.as_ref()
    }

    pub fn audience(&self) -> &Audience {
        &self.audience
    }

    pub fn abilities(&self) -> Abilities {
        self.call.client.as_ref().map_or(Abilities::NONE, |client| client.abilities)
    }

    pub fn log_level(&self) -> Option<LogLevel> {
        self.call.client.as_ref()?.log_level
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.call.timeout
    }

    /// For servers inside this process. No other learns who is calling.
    pub fn requester(&self) -> &Requester {
        self.requester
    }
}
