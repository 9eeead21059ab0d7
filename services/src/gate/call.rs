//! A call from its arrival to its outcome.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::admit::{Admission, Admitted};
use super::{Permit, Requester};
use crate::audit::{Payload, action};
use crate::ids::{RuleId, RunId};
use crate::json::{self, Object};
use crate::policy::Decision;
use crate::resource::Named;
use crate::secrets::Redactor;
use crate::time::Time;
use crate::upstream::{Answer, Failure, ProgressSender};
use crate::{Error, Gatehouse, Result};

#[derive(Default)]
pub struct Call {
    /// The name that clients see, `connection/tool`, the tool's id, or a bare name that only one tool has.
    pub tool: String,
    pub arguments: Option<Box<RawValue>>,
    /// What the upstream should get in `_meta`.
    pub meta: Option<Box<RawValue>>,
    /// Gets the `params` of each progress notification.
    pub progress: Option<mpsc::Sender<String>>,
    /// Dropping the call's future does not cancel it; this does.
    pub cancel: CancellationToken,
    /// Can only shorten the connection's own.
    pub timeout: Option<Duration>,
}

pub struct CallReport {
    pub run_id: RunId,
    /// `None` for a user or key acting as itself.
    pub agent: Option<Named>,
    pub tool: Option<Named>,
    pub started_at: Time,
    pub ended_at: Time,
    pub outcome: Outcome,
}

/// Whatever came from the upstream is redacted.
pub enum Outcome {
    /// The tool's result, a JSON object.
    Result { json: String, is_error: bool },
    /// The upstream's JSON-RPC error object.
    Error(String),
    /// The call was not sent, or was sent and gave no answer.
    Refused(Refusal),
}

#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub code: RefusalCode,
    /// Words that a model can act on.
    #[serde(skip)]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Arc<str>>,
    #[serde(skip)]
    pub rule_id: Option<RuleId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RefusalCode {
    InsufficientScope,
    UnknownTool,
    ToolUnavailable,
    InvalidArguments,
    PolicyDenied,
    ApprovalRequired,
    RateLimited,
    TooManyCalls,
    AuditUnavailable,
    /// The call certainly did not run.
    UpstreamUnavailable,
    /// With this and those below, the call may have run.
    OutcomeUnknown,
    Timeout,
    Cancelled,
}

impl Call {
    pub(super) fn arguments(&self) -> &RawValue {
        self.arguments.as_deref().unwrap_or(json::empty_object())
    }
}

impl Refusal {
    pub(super) fn new(code: RefusalCode, message: String) -> Self {
        Self { code, message, rule: None, rule_id: None, retry_after_seconds: None }
    }

    pub(super) fn by_policy(decision: Decision) -> Self {
        let (rule, rule_id) = decision.rule.map(|rule| (rule.label.clone(), rule.id)).unzip();
        Self { rule, rule_id, ..Self::new(RefusalCode::PolicyDenied, decision.reason.unwrap_or_default()) }
    }

    pub(super) fn for_approval(decision: Decision) -> Self {
        let refusal = Self::by_policy(decision);
        Self { code: RefusalCode::ApprovalRequired, message: format!("{} Nothing ran.", refusal.message), ..refusal }
    }

    pub(super) fn is_for_a_limit(&self) -> bool {
        matches!(self.code, RefusalCode::RateLimited | RefusalCode::TooManyCalls)
    }
}

impl Gatehouse {
    /// An `Err` is about the caller's credential or our own failure. All else is in the report.
    pub async fn call(self: &Arc<Self>, requester: Requester, call: Call) -> Result<CallReport> {
        self.start_call(requester, call, ()).await
    }

    /// The call is a task of its own, so once it has its entry it gets its outcome, whatever the client does.
    /// `companion` is dropped when it ends.
    pub fn start_call<T: Send + 'static>(
        self: &Arc<Self>,
        requester: Requester,
        call: Call,
        companion: T,
    ) -> impl Future<Output = Result<CallReport>> + use<T> {
        let house = self.clone();
        let running = self.calls.spawn(async move { (house.run(&requester, &call).await, companion).0 });
        async { running.await.map_err(Error::internal)? }
    }

    async fn run(&self, requester: &Requester, call: &Call) -> Result<CallReport> {
        let (run_id, started_at) = (RunId::generate(), Time::now());
        let Admission { snapshot, tool, verdict } = self.admit(requester, call, run_id).await?;
        let outcome = match (verdict, &tool) {
            (Err(refusal), _) => Outcome::Refused(refusal),
            (Ok(_), None) => return Err(Error::internal("a call was admitted with no tool")),
            (Ok(Admitted { cleared, slot, start }), Some(tool)) => {
                let redactor = &snapshot.catalog.redactor;
                let progress =
                    call.progress.clone().map(|frames| ProgressSender { frames, redactor: redactor.clone() });
                let permit = Permit { requester, call, tool, mirrored_arguments: cleared.mirrored_arguments, progress };
                let answer = call.cancel.run_until_cancelled(cleared.upstream.send(permit)).await;
                drop(slot);
                let outcome = Outcome::of(answer, &tool.connection.row.name, redactor);
                let (action, payload) =
                    outcome.record(Payload::new().with("duration_ms", &Time::now().millis_since(started_at)));
                self.audit.record_soon(start.followed_by(action, payload));
                outcome
            }
        };
        let (agent, tool) = (requester.named(&snapshot), tool.map(|tool| tool.named()));
        Ok(CallReport { run_id, agent, tool, started_at, ended_at: Time::now(), outcome })
    }
}

impl Outcome {
    /// `answer` is `None` for a call that was cancelled.
    fn of(answer: Option<Result<Answer, Failure>>, server: &str, redactor: &Redactor) -> Self {
        const MAY_HAVE_RUN: &str = "The call may have run, and Gatehouse will not send it again.";
        let redacted = |json: String| match redactor.json(&json) {
            Cow::Owned(clean) => clean,
            Cow::Borrowed(_) => json,
        };
        let failure = match answer {
            None => {
                return Self::Refused(Refusal::new(
                    RefusalCode::Cancelled,
                    format!("The caller cancelled. {MAY_HAVE_RUN}"),
                ));
            }
            Some(Ok(Answer::Error(error))) => return Self::Error(redacted(error)),
            Some(Ok(Answer::Result(result))) => match is_error(&result) {
                Ok(is_error) => return Self::Result { json: redacted(result), is_error },
                Err(problem) => Failure::Lost(problem.into()),
            },
            Some(Err(failure)) => failure,
        };
        let (code, consequence) = match failure {
            Failure::NotRun(_) | Failure::SessionGone => (RefusalCode::UpstreamUnavailable, "The call did not run."),
            Failure::Lost(_) => (RefusalCode::OutcomeUnknown, MAY_HAVE_RUN),
            Failure::TimedOut(_) => (RefusalCode::Timeout, MAY_HAVE_RUN),
        };
        Self::Refused(Refusal::new(
            code,
            format!("The {server} server {:.500}. {consequence}", redactor.text(&failure.to_string())),
        ))
    }

    fn record(&self, payload: Payload) -> (&'static str, Payload) {
        match self {
            Self::Result { json, is_error } => (
                if *is_error { action::RUN_FAILED } else { action::RUN_SUCCEEDED },
                payload.with_excerpt("result", json),
            ),
            Self::Error(error) => (action::RUN_FAILED, payload.with_excerpt("error", error)),
            Self::Refused(Refusal { code, message, .. }) => {
                let action = match code {
                    RefusalCode::Cancelled => action::RUN_CANCELLED,
                    RefusalCode::OutcomeUnknown | RefusalCode::Timeout => action::RUN_UNKNOWN,
                    _ => action::RUN_FAILED,
                };
                (action, payload.with("code", code).with("reason", message))
            }
        }
    }
}

fn is_error(result: &str) -> Result<bool, &'static str> {
    let result = Object::parse(result).ok_or("sent a result that is not an object")?;
    match result.get("resultType").map(RawValue::get) {
        None | Some("\"complete\"") => Ok(result.read("isError") == Some(true)),
        Some(_) => Err("asked for input or returned a task, which Gatehouse does not relay"),
    }
}
