//! What an upstream says to a call's client before its answer: log messages, and questions.
//!
//! A call stays one run, in one task, however often it is asked. A question is redacted, screened and recorded
//! like a result. An answer is more input for the upstream, so the call is judged again and recorded before it leaves.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::course::Course;
use super::judge::Judge;
use super::outcome::MAY_HAVE_RUN;
use super::passage::MAX_DECISIONS;
use super::{Outcome, Refusal, RefusalCode, Requester};
use crate::audit::{Companion, Payload, Recorded, action};
use crate::json::{self, Object};
use crate::policy::Effect;
use crate::protocol::{Abilities, LogLevel, code};
use crate::safeguards::{Exposure, Finding, Label, Reading, ScreeningMode, screen};
use crate::upstream::{Answer, Attendant, Failure, Question, Remark};

/// How long a client has to answer.
pub const QUESTION_PATIENCE: Duration = Duration::from_secs(5 * 60);
const MAX_QUESTIONS: usize = 100;
/// A modern server may ask nothing, and only want the call again.
const PAUSE_BEFORE_REPEAT: Duration = Duration::from_millis(250);
/// An older server's question has no key of its own.
const SOLE_KEY: &str = "question";

/// The client behind a call.
pub struct Client {
    pub abilities: Abilities,
    /// `None` wants no log messages.
    pub log_level: Option<LogLevel>,
    pub asides: mpsc::Sender<Aside>,
}

pub enum Aside {
    /// The `params` of a log message.
    Log(String),
    Questions(Questions),
}

pub struct Questions {
    /// An object that has a `method` and `params` under each key.
    pub requests: String,
    /// Closed once the call no longer waits.
    pub answers: oneshot::Sender<Answers>,
}

pub struct Answers {
    pub by: Requester,
    /// An object with a result under each key, or the JSON-RPC error that the client gave instead.
    pub responses: Result<String, String>,
}

/// A modern server's `input_required`.
pub struct Round {
    requests: Box<RawValue>,
    /// It goes back as it came. No client sees it.
    state: Option<Box<RawValue>>,
}

impl Round {
    pub fn of(answer: &Result<Answer, Failure>) -> Option<Self> {
        let Ok(Answer::Result(result)) = answer else { return None };
        // This spares an ordinary result a second parse.
        memchr::memmem::find(result.as_bytes(), b"\"input_required\"")?;
        let result = Object::parse(result)?;
        (result.read::<&str>("resultType")? == "input_required").then(|| Self {
            requests: result.get("inputRequests").unwrap_or(json::empty_object()).to_owned(),
            state: result.get("requestState").map(ToOwned::to_owned),
        })
    }
}

impl Course<'_> {
    /// An `Err` is the outcome of a call that was stopped on its way.
    pub async fn converse(&self, mut round: Option<Round>) -> Result<Outcome, Outcome> {
        let mut asked = 0;
        loop {
            let mut sequel = Object::default();
            if let Some(Round { requests, state }) = round.take() {
                let requests = Object::parse(requests.get()).unwrap_or_default();
                count(&mut asked, requests.iter().count().max(1))?;
                self.check_abilities(&requests).map_err(Outcome::Error)?;
                let responses = self.ask(&requests).await?;
                let responses = responses.map_err(|_| stopped("The client refused the server's question."))?;
                if !requests.is_empty() {
                    sequel.write("inputResponses", &Object::parse(&responses));
                }
                state.into_iter().for_each(|state| sequel.set("requestState", Cow::Owned(state)));
            }
            let has_begun = asked > 0;
            let answer = match self.attend(sequel, &mut asked).await? {
                Err(Failure::NotRun(problem)) if has_begun => Err(Failure::Lost(problem)),
                answer => answer,
            };
            round = Round::of(&answer);
            if round.is_none() {
                return Ok(self.outcome(Some(answer)));
            }
        }
    }

    /// Sends the call, and deals with what the upstream says until it answers.
    async fn attend(&self, sequel: Object<'_>, asked: &mut usize) -> Result<Result<Answer, Failure>, Outcome> {
        let (attendant, mut heard) = Attendant::new();
        let listening = async {
            loop {
                match heard.recv().await {
                    Some(Remark::Log(params)) => self.pass_on_log(&params),
                    Some(Remark::Question(question)) => {
                        count(asked, 1)?;
                        Box::pin(self.relay(question)).await?;
                    }
                    None => return std::future::pending().await,
                }
            }
        };
        let answer = tokio::select! {
            answer = self.send(sequel, Some(attendant)) => answer,
            stop = listening => return stop,
        };
        while let Ok(remark) = heard.try_recv() {
            if let Remark::Log(params) = remark {
                self.pass_on_log(&params);
            }
        }
        Ok(answer)
    }

    /// An older server's question, asked while its call stays open.
    async fn relay(&self, question: Question) -> Result<(), Outcome> {
        let (mut request, mut requests) = (Object::default(), Object::default());
        request.write("method", &question.method);
        request.write("params", &Object::parse(&question.params));
        requests.write(SOLE_KEY, &request);
        // The server may get along without, so it is told and the call goes on.
        if self.check_abilities(&requests).is_err() {
            return Ok(());
        }
        let sole = |responses: String| Some(Object::parse(&responses)?.get(SOLE_KEY)?.get().to_owned());
        _ = question.answer.send(match self.ask(&requests).await? {
            Ok(responses) => Answer::Result(sole(responses).unwrap_or_else(|| "{}".into())),
            Err(error) => Answer::Error(error),
        });
        Ok(())
    }

    /// The error is a JSON-RPC error.
    fn check_abilities(&self, requests: &Object) -> Result<(), String> {
        let has = self.passage.call.client.as_ref().map_or(Abilities::NONE, |client| client.abilities);
        let server = &self.tool.connection.row.name;
        for (_, request) in requests.iter() {
            let request = Object::parse(request.get()).unwrap_or_default();
            let method: String = request.read("method").unwrap_or_default();
            let error = match Abilities::needed_for(&method, &request.read("params").unwrap_or_default()) {
                Some(needed) if has.include(needed) => continue,
                Some(needed) => json!({
                    "code": code::MISSING_CAPABILITY,
                    "message": format!("The {server} server asked for input by {method}, which this client does not take."),
                    "data": {"requiredCapabilities": needed.to_capabilities()},
                }),
                None => json!({
                    "code": code::INTERNAL_ERROR,
                    "message": format!("The {server} server asked for input in a way that MCP does not have."),
                }),
            };
            return Err(error.to_string());
        }
        Ok(())
    }

    /// Gives the client's results or its error, once the upstream may have them.
    async fn ask(&self, requests: &Object<'_>) -> Result<Result<String, String>, Outcome> {
        let (house, mut by) = (self.passage.house, Cow::Borrowed(self.passage.requester));
        let mut responses = Ok("{}".into());
        if let Some(client) = self.passage.call.client.as_ref().filter(|_| !requests.is_empty()) {
            let (requests, (answers, answered)) = (self.release_questions(requests).await?, oneshot::channel());
            let asking = async {
                client.asides.send(Aside::Questions(Questions { requests, answers })).await.ok()?;
                timeout(QUESTION_PATIENCE, answered).await.ok()?.ok()
            };
            let answers = house.draining.run_until_cancelled(asking).await.flatten();
            let answers = answers.ok_or_else(|| stopped("The server's question got no answer."))?;
            (by, responses) = (Cow::Owned(answers.by), answers.responses);
        } else {
            sleep(PAUSE_BEFORE_REPEAT).await;
        }
        let (Ok(text) | Err(text)) = &responses;
        for _ in 0..MAX_DECISIONS {
            match self.admit_answers(&by, text).await {
                Ok(Recorded::Durably) => return Ok(responses),
                Ok(Recorded::Stale) => {}
                Err(why) => return Err(stopped(&self.judge.snapshot.catalog.redactor.text(&why))),
            }
        }
        Err(stopped(UNRECORDED))
    }

    /// The questions as the client may have them, once they are on the record.
    async fn release_questions(&self, requests: &Object<'_>) -> Result<String, Outcome> {
        let (house, mode) = (self.passage.house, self.judge.screening().results);
        let text = requests.to_json();
        let text = self.judge.snapshot.catalog.redactor.json(&text);
        let findings = screen(&text, mode);
        let payload = Payload::new().with_excerpt("questions", &text).with_any("findings", &findings);
        let flags = (mode == ScreeningMode::Approve && !findings.is_empty()).then_some(Reading::Flagged);
        let flagged = self.passage.exposure(self.judge, self.tool, flags.into_iter(), QUESTION_PATIENCE);
        let entry = self.header.header().followed_by(action::RUN_ASKED, payload);
        house.audit.record(entry, None, companions(flagged)).await.map_err(|_| stopped(UNRECORDED))?;
        if mode == ScreeningMode::Block && !findings.is_empty() {
            return Err(stopped(&format!("Screening found {} in the server's question.", Finding::list(&findings))));
        }
        let (requests, mut released) = (Object::parse(&text).unwrap_or_default(), Object::default());
        for (key, request) in requests.iter() {
            let (request, mut shown) = (Object::parse(request.get()).unwrap_or_default(), Object::default());
            let mut params = request.read::<Object>("params").unwrap_or_default();
            // To the client, "this server" is Gatehouse, with what every other server has said.
            params.remove("includeContext");
            shown.write("method", &request.read::<String>("method"));
            shown.write("params", &Object::parse(&self.labelled(params.to_json(), &findings)));
            released.write(key, &shown);
        }
        Ok(released.to_json())
    }

    /// The error says why the call may not go on.
    async fn admit_answers(&self, by: &Requester, answers: &str) -> Result<Recorded, String> {
        let (house, call) = (self.passage.house, self.passage.call);
        let snapshot = house.fresh_snapshot(self.judge.snapshot.id()).await.map_err(|_| UNRECORDED)?;
        let who = by.require_scope(call.action.kind().scope_to_use()).and_then(|()| by.in_snapshot(&snapshot));
        let who = who.map_err(|error| format!("The answer was not taken: {error}."))?;
        let judge = Judge { house, snapshot: &snapshot, requester: by, who: &who };
        let tool = judge.find(call.action.kind(), &call.tool).map_err(|refusal| refusal.message)?;
        if who.id != self.judge.who.id || tool.row.id != self.tool.row.id {
            return Err("The answer is not to this call.".into());
        }
        let cleared = judge.sequel(&tool, self.arguments).await.map_err(|refusal| refusal.message)?;
        if cleared.needs_approval() && self.passage.holding.request.is_none() {
            return Err(format!("The call now needs approval. {}", cleared.why_approval()));
        }
        let mode = judge.screening().requests;
        let findings = screen(answers, mode);
        if matches!(mode, ScreeningMode::Approve | ScreeningMode::Block) && !findings.is_empty() {
            return Err(format!("Screening found {} in the answer.", Finding::list(&findings)));
        }
        let payload = Payload::new()
            .with_redacted("answers", answers, &snapshot.catalog.redactor)
            .with_any("findings", &findings);
        let entry = self.header.header().followed_by(action::RUN_ANSWERED, payload);
        let readings = tool.labels().iter().filter_map(Reading::of);
        let exposure = self.passage.exposure(&judge, &tool, readings, 2 * cleared.upstream.timeout);
        let entry = entry.decided(Effect::Allow, cleared.rule());
        house.audit.record(entry, Some(snapshot.version), companions(exposure)).await.map_err(|_| UNRECORDED.into())
    }

    /// Nothing waits on a log message, so one that screening would hold back is dropped.
    fn pass_on_log(&self, params: &str) {
        let Some(Client { log_level: Some(wanted), asides, .. }) = &self.passage.call.client else { return };
        if Object::parse(params).and_then(|params| params.read::<LogLevel>("level")) < Some(*wanted) {
            return;
        }
        let (params, mode) = (self.judge.snapshot.catalog.redactor.json(params), self.judge.screening().results);
        let findings = screen(&params, mode);
        if findings.is_empty() || mode == ScreeningMode::Flag {
            _ = asides.try_send(Aside::Log(self.labelled(params.into(), &findings)));
        }
    }

    /// With the labels that a result would get.
    fn labelled(&self, json: String, findings: &[Finding]) -> String {
        let is_untrusted = self.tool.labels().contains(&Label::Untrusted);
        match (Outcome::Result { json, is_error: false }).for_release(findings, false, is_untrusted) {
            Outcome::Result { json, .. } => json,
            Outcome::Error(_) | Outcome::Refused(_) => "{}".into(),
        }
    }
}

const UNRECORDED: &str = "Gatehouse could not write its audit log.";

fn stopped(why: &str) -> Outcome {
    Outcome::Refused(Refusal::new(RefusalCode::Interrupted, format!("{why} {MAY_HAVE_RUN}")))
}

fn count(asked: &mut usize, more: usize) -> Result<(), Outcome> {
    *asked += more;
    if *asked > MAX_QUESTIONS {
        return Err(stopped(&format!("The server asked more than {MAX_QUESTIONS} questions.")));
    }
    Ok(())
}

fn companions(exposure: Option<Arc<Exposure>>) -> Vec<Arc<dyn Companion>> {
    exposure.into_iter().map(|exposure| exposure as _).collect()
}
