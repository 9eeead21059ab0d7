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
            _ => outcome,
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

fn rename_contents(result: &mut Object, own: &str, asked: &str) {
    let Some(mut contents) = result.read::<Vec<Object>>("contents") else { return };
    for content in contents.iter_mut().filter(|content| content.read::<String>("uri").as_deref() == Some(own)) {
        content.write("uri", &asked);
    }
    let contents = crate::json::raw(&contents);
    result.write("contents", &contents);
}
