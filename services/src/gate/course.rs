//! A call from the moment that it is on the record until its upstream has answered.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::conversation::Round;
use super::judge::{Cleared, Judge};
use super::passage::Passage;
use super::{Action, Outcome, Permit};
use crate::audit::Entry;
use crate::catalog::{LiveTool, OfferKind};
use crate::json::Object;
use crate::protocol::uri;
use crate::upstream::{Answer, Attendant, Audience, Failure, ProgressSender};

pub struct Course<'a> {
    pub passage: &'a Passage<'a>,
    pub judge: &'a Judge<'a>,
    pub tool: &'a LiveTool,
    pub arguments: &'a RawValue,
    pub cleared: &'a Cleared,
    /// Of the entry that is on disk.
    pub header: &'a Entry,
}

impl Course<'_> {
    pub async fn run(&self) -> Outcome {
        let mut round = None;
        if self.passage.call.client.is_none() {
            let answer = self.send(Object::default(), None).await;
            round = Round::of(&answer);
            if round.is_none() {
                return self.outcome(Some(answer));
            }
        }
        Box::pin(self.converse(round)).await.unwrap_or_else(|stopped| stopped)
    }

    /// The only place where a permit is made.
    pub fn send<'s>(
        &'s self,
        sequel: Object<'s>,
        attendant: Option<Arc<Attendant>>,
    ) -> impl Future<Output = Result<Answer, Failure>> {
        let (Passage { requester, call, .. }, redactor) = (self.passage, &self.judge.snapshot.catalog.redactor);
        let progress = call.progress.clone().map(|frames| ProgressSender { frames, redactor: redactor.clone() });
        self.cleared.upstream.send(Permit {
            requester,
            call,
            tool: self.tool,
            arguments: self.arguments,
            meta: self.passage.span.as_ref().map(|span| &*span.meta).or(call.meta.as_deref()),
            mirrored_arguments: &self.cleared.mirrored_arguments,
            audience: Audience { caller: requester.caller.credential(), progress, attendant },
            sequel,
        })
    }

    /// `answer` is `None` for a call that was cancelled.
    pub fn outcome(&self, answer: Option<Result<Answer, Failure>>) -> Outcome {
        let outcome = Outcome::of(answer, &self.tool.connection.row.name, &self.judge.snapshot.catalog.redactor);
        let call = self.passage.call;
        match call.action {
            Action::ReadResource if uri::split_qualified(&call.tool).is_some() => {
                outcome.edited(|result| rename_contents(result, &self.tool.row.name, &call.tool))
            }
            Action::Complete(OfferKind::ResourceTemplate) => outcome.edited(|result| self.hide_denied(result)),
            Action::CallTool if has_links(&outcome) => outcome.edited(|result| self.qualify_links(result)),
            _ => outcome,
        }
    }

    /// A link must lead to the server that gave it. One to the web stays, since a client may open it directly.
    fn qualify_links(&self, result: &mut Object) {
        let (judge, connection) = (self.judge, &self.tool.connection);
        let Some(mut blocks) = result.read::<Vec<Object>>("content").filter(|_| connection.resources().is_some())
        else {
            return;
        };
        let is_link = |block: &&mut Object| block.read::<String>("type").as_deref() == Some("resource_link");
        let mut is_changed = false;
        for link in blocks.iter_mut().filter(is_link) {
            let Some(uri) = link.read::<String>("uri").filter(|uri| uri::check(uri).is_ok()) else { continue };
            let own = judge.snapshot.catalog.resource(connection, &uri);
            let leads_there = judge.find(OfferKind::Resource, &uri).is_ok_and(|found| found.row.id == own.row.id);
            if !leads_there && !uri.starts_with("http") && judge.listing(&own).is_ok() {
                link.write("uri", &own.row.exposed_name);
                is_changed = true;
            }
        }
        if is_changed {
            let blocks = crate::json::raw(&blocks);
            result.write("content", &blocks);
        }
    }

    /// A suggestion must not name a resource that no list would show this caller.
    fn hide_denied(&self, result: &mut Object) {
        let asked = Object::parse(self.arguments.get()).unwrap_or_default();
        let variable = asked.read::<Object>("argument").and_then(|argument| argument.read::<String>("name"));
        let context = asked.read::<Object>("context").unwrap_or_default();
        let chosen = context.read::<Object>("arguments").unwrap_or_default();
        let template = chosen
            .iter()
            .filter(|(name, _)| Some(*name) != variable.as_deref())
            .fold(self.tool.row.name.clone(), |template, (name, value)| {
                uri::fill(&template, name, &crate::json::unescaped(value.get()))
            });
        let mut completion = result.read::<Object>("completion").unwrap_or_default();
        let mut values: Vec<String> = completion.read("values").unwrap_or_default();
        let offered = values.len();
        values.retain(|value| {
            let uri = uri::fill(&template, variable.as_deref().unwrap_or_default(), value);
            self.judge.listing(&self.judge.snapshot.catalog.resource(&self.tool.connection, &uri)).is_ok()
        });
        if values.len() < offered {
            completion.write("values", &values);
            completion.remove("total");
            let completion = crate::json::raw(&completion);
            result.write("completion", &completion);
        }
    }
}

fn has_links(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Result { json, .. } if memchr::memmem::find(json.as_bytes(), b"resource_link").is_some())
}

fn rename_contents(result: &mut Object, own: &str, asked: &str) {
    let Some(mut contents) = result.read::<Vec<Object>>("contents") else { return };
    for content in contents.iter_mut().filter(|content| content.read::<String>("uri").as_deref() == Some(own)) {
        content.write("uri", &asked);
    }
    let contents = crate::json::raw(&contents);
    result.write("contents", &contents);
}
