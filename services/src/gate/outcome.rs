//! What becomes of an upstream's answer: redacted, screened, labelled and recorded.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::{Refusal, RefusalCode};
use crate::audit::{Payload, action};
use crate::json::{self, Object, read_data};
use crate::safeguards::{Finding, ScreeningMode, screen};
use crate::secrets::Redactor;
use crate::upstream::{Answer, Failure};

pub const LABELS: &str = "gatehouse/labels";
pub const SCREENING: &str = "gatehouse/screening";
pub const MAY_HAVE_RUN: &str = "The call may have run, and Gatehouse will not send it again.";

/// Whatever came from the upstream is redacted.
#[derive(Clone)]
pub enum Outcome {
    /// The tool's result, a JSON object.
    Result { json: String, is_error: bool },
    /// The upstream's JSON-RPC error object.
    Error(String),
    /// The call was not sent, or was sent and gave no answer.
    Refused(Refusal),
}

/// An outcome as an approval keeps it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stored<'a> {
    Result(Cow<'a, str>, bool),
    Error(Cow<'a, str>),
    Refused(RefusalCode, Cow<'a, str>),
}

impl Outcome {
    /// `answer` is `None` for a call that was cancelled.
    pub(super) fn of(answer: Option<Result<Answer, Failure>>, server: &str, redactor: &Redactor) -> Self {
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

    pub(super) fn screen(&self, mode: ScreeningMode) -> Vec<Finding> {
        match self {
            Self::Result { json, .. } | Self::Error(json) => screen(json, mode),
            Self::Refused(_) => Vec::new(),
        }
    }

    pub(super) fn record(&self, payload: Payload) -> (&'static str, Payload) {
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

    /// A result's structured content, or else its text, read as JSON if it is.
    pub(crate) fn data(&self) -> Option<serde_json::Value> {
        let Self::Result { json, is_error: false } = self else { return None };
        let result = Object::parse(json)?;
        let text =
            || Some(crate::protocol::text_of(&result)).map(|text| read_data(&text).unwrap_or_else(|_| text.into()));
        result.get("structuredContent").and_then(|data| read_data(data.get()).ok()).or_else(text)
    }

    /// What screening found in a result that was released.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let Self::Result { json, .. } = self else { return Vec::new() };
        Object::parse(json).and_then(|result| result.read::<Object>("_meta")?.read(SCREENING)).unwrap_or_default()
    }

    /// It is from a tool labelled untrusted, or screening flagged it.
    pub(crate) fn is_suspect(&self) -> bool {
        let Self::Result { json, .. } = self else { return false };
        let is_marked = |result: Object| {
            result.read::<Object>("_meta").is_some_and(|labels| labels.get(LABELS).or(labels.get(SCREENING)).is_some())
        };
        Object::parse(json).is_some_and(is_marked)
    }

    /// The outcome as its caller may have it, once it is on the record as it came.
    pub(super) fn for_release(self, findings: &[Finding], is_withheld: bool, is_untrusted: bool) -> Self {
        if is_withheld {
            let message =
                format!("The call ran, but its result is withheld: screening found {} in it.", Finding::list(findings));
            return Self::Refused(Refusal::new(RefusalCode::ResultWithheld, message));
        }
        let flagged = if findings.is_empty() { self } else { self.marked(SCREENING, &findings) };
        if is_untrusted { flagged.marked(LABELS, &[crate::safeguards::Label::Untrusted]) } else { flagged }
    }

    /// Adds a label of ours to a result's `_meta`.
    pub(super) fn marked(self, key: &str, value: &impl Serialize) -> Self {
        self.edited(|result| {
            let mut labels: Object = result.read("_meta").unwrap_or_default();
            labels.write(key, value);
            let labels = json::raw(&labels);
            result.set("_meta", Cow::Owned(labels));
        })
    }

    /// For a call that got another's outcome. In words, because a model would otherwise count it as a second run.
    pub(super) fn shared(self) -> Self {
        const NOTE: &str =
            "Nothing ran again: an identical call ran once after its approval, and this is that call's outcome.";
        match self {
            Self::Refused(Refusal { code, message, .. }) => {
                // It was not this caller that cancelled, and this one wants an answer.
                let code = if code == RefusalCode::Cancelled { RefusalCode::OutcomeUnknown } else { code };
                Self::Refused(Refusal::new(code, format!("{message} {NOTE}")))
            }
            Self::Error(error) => {
                let mut error = Object::parse(&error).unwrap_or_default();
                error.write("message", &format!("{} ({NOTE})", error.read::<String>("message").unwrap_or_default()));
                Self::Error(error.to_json())
            }
            result => result.marked("gatehouse/shared", &true).edited(|result| {
                // A resource or a prompt has no place for words, and reading twice does no harm.
                if result.get("contents").or(result.get("messages")).is_some() && result.get("content").is_none() {
                    return;
                }
                let mut blocks: Vec<Box<RawValue>> = result.read("content").unwrap_or_default();
                blocks.push(json::raw(&json!({"type": "text", "text": NOTE})));
                result.write("content", &blocks);
            }),
        }
    }

    pub(super) fn edited(self, edit: impl FnOnce(&mut Object)) -> Self {
        let Self::Result { json, is_error } = self else { return self };
        let mut result = Object::parse(&json).unwrap_or_default();
        edit(&mut result);
        Self::Result { json: result.to_json(), is_error }
    }

    pub(crate) fn to_stored(&self) -> String {
        json::text(&match self {
            Self::Result { json, is_error } => Stored::Result(json.into(), *is_error),
            Self::Error(error) => Stored::Error(error.into()),
            Self::Refused(refusal) => Stored::Refused(refusal.code, refusal.message.as_str().into()),
        })
    }

    pub(crate) fn from_stored(stored: &str) -> Option<Self> {
        Some(match serde_json::from_str(stored).ok()? {
            Stored::Result(json, is_error) => Self::Result { json: json.into(), is_error },
            Stored::Error(error) => Self::Error(error.into()),
            Stored::Refused(code, message) => Self::Refused(Refusal::new(code, message)),
        })
    }
}

fn is_error(result: &str) -> Result<bool, &'static str> {
    if !result.starts_with('{') {
        return Err("sent a result that is not an object");
    }
    let (mut kind, mut is_error) = (None, false);
    for (key, value) in json::members(result) {
        match &*key {
            "resultType" => kind = Some(value),
            "isError" => is_error = value == "true",
            _ => {}
        }
    }
    match kind {
        None | Some("\"complete\"") => Ok(is_error),
        Some(_) => Err("returned a task or another kind of result that Gatehouse does not relay"),
    }
}
