//! Carries what comes of a call before its outcome: progress, log messages and questions.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, stream};
use gatehouse_services::gate::{Answers, Aside, CallReport, Questions, Requester};
use gatehouse_services::json::Object;
use gatehouse_services::protocol::{self, meta};
use gatehouse_services::{Error, Gatehouse};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;

use super::ending::Ending;
use super::parking::Subject;
use super::{Door, Exchange, Reply, Session};

/// A call that is in the gate. It may outlast the request that began it.
pub struct Ongoing {
    pub running: BoxFuture<'static, Result<CallReport, Error>>,
    pub progress: Option<mpsc::Receiver<String>>,
    pub asides: Option<mpsc::Receiver<Aside>>,
    /// What its client was asked before it was parked.
    pub unanswered: Option<Questions>,
    pub on_hang_up: DropGuard,
}

/// How questions reach the client.
pub enum Asking {
    Never,
    /// As requests of our own, to an older client.
    OnTheStream(Session),
    /// As `input_required`. `responses` came with this request, and count for the first questions only.
    ByRepeat {
        subject: Subject,
        responses: Option<String>,
    },
}

pub struct Relay {
    house: Arc<Gatehouse>,
    door: Arc<Door>,
    requester: Requester,
    ongoing: Ongoing,
    asking: Asking,
    progress_token: Option<Box<RawValue>>,
    may_stream: bool,
    ending: Ending,
    /// Each gives the messages that withdraw what was left unanswered.
    open_questions: FuturesUnordered<BoxFuture<'static, Vec<String>>>,
}

enum Step {
    Say(Vec<String>, Box<Relay>),
    End(Reply),
}

impl Relay {
    pub fn new(
        exchange: &Exchange,
        ongoing: Ongoing,
        asking: Asking,
        progress_token: Option<Box<RawValue>>,
        may_stream: bool,
        ending: Ending,
    ) -> Box<Self> {
        let (house, door, requester) = (exchange.house.clone(), exchange.door.clone(), exchange.requester.clone());
        let open_questions = FuturesUnordered::new();
        Box::new(Self { house, door, requester, ongoing, asking, progress_token, may_stream, ending, open_questions })
    }

    /// Opens an event stream at the first message. A call that has none gets plain JSON and its true status.
    pub fn reply(self: Box<Self>) -> BoxFuture<'static, Reply> {
        let rest = async |relay: Option<Box<Self>>| {
            Some(match relay?.step().await {
                Step::Say(messages, relay) => (messages, Some(relay)),
                Step::End(reply) => (Vec::from_iter(reply.into_message()), None),
            })
        };
        let reply = self.step().map(move |first| match first {
            Step::Say(messages, relay) => {
                let rest = stream::unfold(Some(relay), rest).flat_map(stream::iter);
                Reply::Events(stream::iter(messages).chain(rest).boxed())
            }
            Step::End(reply) => reply,
        });
        reply.boxed()
    }

    async fn step(mut self: Box<Self>) -> Step {
        loop {
            let messages = match self.ongoing.unanswered.take() {
                Some(questions) => self.take_up(questions),
                None => match self.next_messages().await {
                    Some(messages) => messages,
                    None => break,
                },
            };
            if let (Some(_), Asking::ByRepeat { subject, .. }) = (&self.ongoing.unanswered, &self.asking) {
                let result = self.door.park(&self.house, &self.requester, self.ongoing, subject);
                return Step::End(Reply::result(&self.ending.id, &result));
            }
            if self.may_stream && !messages.is_empty() {
                return Step::Say(messages, self);
            }
        }
        let Ongoing { running, on_hang_up, .. } = self.ongoing;
        let report = running.await;
        on_hang_up.disarm();
        Step::End(self.ending.reply(report).await)
    }

    /// `None` once the call has ended. Its channels close only then, so every message goes out before the reply.
    async fn next_messages(&mut self) -> Option<Vec<String>> {
        let aside = tokio::select! {
            biased;
            Some(params) = next(&mut self.ongoing.progress) => return Some(self.report_progress(&params)),
            Some(withdrawals) = self.open_questions.next() => return Some(withdrawals),
            Some(aside) = next(&mut self.ongoing.asides) => aside,
            else => return None,
        };
        Some(match aside {
            Aside::Log(params) => vec![protocol::notification("notifications/message", &Object::parse(&params))],
            Aside::Questions(questions) => self.take_up(questions),
        })
    }

    fn report_progress(&self, params: &str) -> Vec<String> {
        let Some(token) = &self.progress_token else { return Vec::new() };
        let mut params = Object::parse(params).unwrap_or_default();
        params.set(meta::PROGRESS_TOKEN, Cow::Borrowed(token));
        vec![protocol::notification("notifications/progress", &params)]
    }

    /// Gives the messages that ask them. Questions that need the client to call again are left as unanswered.
    fn take_up(&mut self, questions: Questions) -> Vec<String> {
        match &mut self.asking {
            Asking::Never => {}
            Asking::OnTheStream(session) => {
                let (requests, answering) = self.door.ask(*session, questions);
                self.open_questions.push(answering.boxed());
                return requests;
            }
            Asking::ByRepeat { responses, .. } => {
                match responses.take().and_then(|given| responses_to(&questions.requests, &given)) {
                    Some(responses) => {
                        _ = questions.answers.send(Answers { by: self.requester.clone(), responses: Ok(responses) })
                    }
                    None => self.ongoing.unanswered = Some(questions).filter(|it| !it.answers.is_closed()),
                }
            }
        }
        Vec::new()
    }
}

async fn next<T>(channel: &mut Option<mpsc::Receiver<T>>) -> Option<T> {
    channel.as_mut()?.recv().await
}

/// A response to each request and no others, if all are there.
fn responses_to(requests: &str, given: &str) -> Option<String> {
    let (requests, given, mut responses) = (Object::parse(requests)?, Object::parse(given)?, Object::default());
    for (key, _) in requests.iter() {
        responses.set(key, Cow::Borrowed(given.get(key)?));
    }
    Some(responses.to_json())
}
