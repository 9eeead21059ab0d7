//! The tasks extension: a call that waits for approval is a task, under its request's id.

use std::borrow::Cow;

use axum::http::StatusCode;
use gatehouse_services::Error;
use gatehouse_services::gate::{Task, TaskState};
use gatehouse_services::ids::ApprovalId;
use gatehouse_services::json::Object;
use gatehouse_services::protocol::{Revision, code, meta};
use serde_json::json;
use serde_json::value::RawValue;

use super::ending::answer;
use super::{Exchange, Reply, RpcError};

pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const POLL_INTERVAL_MS: u32 = 1000;
/// A result is kept at least this long after its request would have expired.
const KEPT_MS: i64 = 3_600_000;

pub fn is_declared(request_meta: &Object) -> bool {
    let declared =
        || request_meta.read::<Object>(meta::CAPABILITIES)?.read::<Object>("extensions")?.get(EXTENSION).map(drop);
    declared().is_some()
}

impl Exchange {
    pub async fn serve_task(
        &self,
        id: &RawValue,
        method: &str,
        params: &Object<'_>,
        request_meta: &Object<'_>,
    ) -> Result<Reply, RpcError> {
        if !is_declared(request_meta) {
            let data = json!({"requiredCapabilities": {"extensions": {EXTENSION: {}}}});
            return Err(RpcError::bad_request(
                code::MISSING_CAPABILITY,
                "the request does not declare the tasks extension",
            )
            .with_data(data));
        }
        let unknown = || RpcError::new(StatusCode::OK, code::INVALID_PARAMS, "there is no such task");
        let task: ApprovalId = params.read("taskId").ok_or_else(unknown)?;
        let acknowledged = || r#"{"resultType":"complete"}"#.to_owned();
        let result = match method {
            "tasks/get" => self.house.poll_task(&self.requester, task).await.map(|task| describe(task, "complete")),
            "tasks/cancel" => self.house.cancel_task(&self.requester, task).await.map(|()| acknowledged()),
            // Gatehouse's tasks ask the client nothing, so there is nothing to update.
            _ => self.house.task(&self.requester, task).await.map(|_| acknowledged()),
        };
        match result {
            Err(Error::NotFound(_)) => Err(unknown()),
            result => Ok(Reply::result(id, &result?)),
        }
    }
}

pub fn describe(task: Task, result_type: &str) -> String {
    let mut described = Object::default();
    described.write("resultType", &result_type);
    described.write("taskId", &task.id);
    described.write("createdAt", &task.created_at);
    described.write("lastUpdatedAt", &task.updated_at);
    described.write("ttlMs", &(task.expires_at.millis_since(task.created_at) + KEPT_MS));
    described.write("pollIntervalMs", &POLL_INTERVAL_MS);
    let status = match task.state {
        TaskState::Cancelled => "cancelled",
        TaskState::Working(message) => {
            described.write("statusMessage", &message);
            "working"
        }
        TaskState::Over(outcome) => {
            let (status, member, json) = match answer(Revision::MODERN, task.run_id, outcome) {
                Ok(result) => ("completed", "result", result),
                Err(error) => ("failed", "error", error),
            };
            described.set(member, Cow::Owned(RawValue::from_string(json).unwrap_or_default()));
            status
        }
    };
    described.write("status", &status);
    described.to_json()
}
