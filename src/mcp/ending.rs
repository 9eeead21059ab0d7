//! Turns the gate's report into the reply to a request.

use std::sync::Arc;

use axum::http::StatusCode;
use gatehouse_services::catalog::OfferKind;
use gatehouse_services::gate::{Action, Call, CallReport, Outcome, Refusal, RefusalCode, Requester};
use gatehouse_services::ids::RunId;
use gatehouse_services::json::Object;
use gatehouse_services::protocol::{self, Revision, code};
use gatehouse_services::{Error, Gatehouse};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Reply, RpcError, tasks};

pub struct Ending {
    pub id: Box<RawValue>,
    revision: Revision,
    action: Action,
    /// Of a resource.
    uri: Option<String>,
    /// With this, a call that waits for approval is answered with a task.
    as_task: Option<(Arc<Gatehouse>, Requester)>,
}

impl Ending {
    pub fn new(id: &RawValue, revision: Revision, call: &Call, as_task: Option<(Arc<Gatehouse>, Requester)>) -> Self {
        let uri = (call.action.kind() == OfferKind::Resource).then(|| call.tool.clone());
        Self { id: id.to_owned(), revision, action: call.action.clone(), uri, as_task }
    }

    pub async fn reply(&self, report: Result<CallReport, Error>) -> Reply {
        let reply = async {
            let report = report?;
            if let (Some((house, requester)), Outcome::Refused(Refusal { waiting: Some(waiting), .. })) =
                (&self.as_task, &report.outcome)
            {
                let task = Box::pin(house.task(requester, waiting.approval_id)).await?;
                return Ok(Reply::result(&self.id, &tasks::describe(task, "task")));
            }
            self.render(report.run_id, report.outcome)
        };
        reply.await.unwrap_or_else(|error: RpcError| error.reply(Some(&self.id)))
    }

    fn render(&self, run_id: RunId, outcome: Outcome) -> Result<Reply, RpcError> {
        let (id, revision) = (&*self.id, self.revision);
        let answered = match (outcome, &self.action) {
            (Outcome::Refused(Refusal { code: RefusalCode::Cancelled, .. }), _) => return Ok(Reply::Accepted),
            (Outcome::Refused(refusal), _) => match self.error_for(run_id, &refusal) {
                Some(error) => return Err(error),
                None => answer(revision, run_id, Outcome::Refused(refusal)),
            },
            (Outcome::Result { json, .. }, Action::ReadResource) => {
                Ok(protocol::contents_for(revision, Object::parse(&json).unwrap_or_default()))
            }
            // How a modern server says that it has no such resource.
            (Outcome::Error(error), Action::ReadResource)
                if !revision.is_modern() && code_of(&error) == Some(code::INVALID_PARAMS) =>
            {
                let mut error = Object::parse(&error).unwrap_or_default();
                error.write("code", &code::RESOURCE_NOT_FOUND);
                answer(revision, run_id, Outcome::Error(error.to_json()))
            }
            // Gatehouse offers completion for every server, and one that has none has nothing to suggest.
            (Outcome::Error(error), Action::Complete(_)) if code_of(&error) == Some(code::METHOD_NOT_FOUND) => {
                Ok(protocol::result_for(revision, Object::parse(r#"{"completion":{"values":[]}}"#).unwrap_or_default()))
            }
            (outcome, _) => answer(revision, run_id, outcome),
        };
        Ok(match answered {
            Ok(result) => Reply::result(id, &result),
            Err(error) => {
                let lacks_capability = revision.is_modern() && code_of(&error) == Some(code::MISSING_CAPABILITY);
                let status = if lacks_capability { StatusCode::BAD_REQUEST } else { StatusCode::OK };
                Reply::Json { status, header: None, message: protocol::error_reply(Some(id), &Object::parse(&error)) }
            }
        })
    }

    /// `None` for a refusal that goes out as a tool's result.
    fn error_for(&self, run_id: RunId, refusal: &Refusal) -> Option<RpcError> {
        let error = |code| RpcError::new(StatusCode::OK, code, &refusal.message);
        Some(match (refusal.code, &self.uri) {
            (RefusalCode::InsufficientScope, _) => Error::InsufficientScope(self.action.kind().scope_to_use()).into(),
            (RefusalCode::HeaderMismatch, _) => RpcError::bad_request(code::HEADER_MISMATCH, &refusal.message),
            (RefusalCode::UnknownTool, None) => error(code::INVALID_PARAMS),
            (RefusalCode::UnknownTool, Some(uri)) => {
                let code = if self.revision.is_modern() { code::INVALID_PARAMS } else { code::RESOURCE_NOT_FOUND };
                error(code).with_data(json!({"uri": uri}))
            }
            _ if matches!(self.action, Action::CallTool) => return None,
            (RefusalCode::InvalidArguments, _) => error(code::INVALID_PARAMS).with_data(labels(run_id, refusal)),
            _ => error(code::REFUSED).with_data(labels(run_id, refusal)),
        })
    }
}

/// The JSON of a result or of an error. A refusal is a result, because that is what a model gets to read.
pub fn answer(revision: Revision, run_id: RunId, outcome: Outcome) -> Result<String, String> {
    let result = match outcome {
        Outcome::Result { json, .. } => json,
        Outcome::Error(error) => return Err(protocol::error_for(revision, &error).to_json()),
        Outcome::Refused(refusal) => {
            let content = json!([{"type": "text", "text": refusal.message}]);
            json!({"content": content, "isError": true, "_meta": labels(run_id, &refusal)}).to_string()
        }
    };
    Ok(protocol::result_text_for(revision, result))
}

fn labels(run_id: RunId, refusal: &Refusal) -> Value {
    json!({"gatehouse/run_id": run_id, "gatehouse/refusal": refusal})
}

fn code_of(error: &str) -> Option<i32> {
    Object::parse(error)?.read("code")
}
