//! `tools/call`: hands the call to the gate, and relays its progress and its outcome.

use std::borrow::Cow;

use axum::http::StatusCode;
use axum::http::header::ACCEPT;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use gatehouse_services::Error;
use gatehouse_services::access::TokenScope;
use gatehouse_services::gate::{Call, CallReport, Outcome, Refusal, RefusalCode};
use gatehouse_services::ids::RunId;
use gatehouse_services::json::{self, Object};
use gatehouse_services::protocol::{self, Revision, code, headers, meta};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Exchange, Reply, RpcError, Session, tasks};

const QUEUED_PROGRESS: usize = 1024;

pub struct Request<'a> {
    pub id: &'a RawValue,
    pub params: &'a Object<'a>,
    pub meta: Object<'a>,
    pub revision: Revision,
    pub session: Option<Session>,
    pub may_stream: bool,
}

impl Exchange {
    pub async fn call_tool(&self, request: Request<'_>) -> Result<Reply, RpcError> {
        let Request { id, params, meta: mut forwarded, revision, session, may_stream } = request;
        let accepts_events = || {
            self.headers
                .get_all(ACCEPT)
                .iter()
                .any(|kinds| kinds.to_str().is_ok_and(|kinds| kinds.contains(headers::EVENTS)))
        };
        let progress_token =
            forwarded.get(meta::PROGRESS_TOKEN).filter(|_| may_stream && accepts_events()).map(ToOwned::to_owned);
        let (progress, frames) = progress_token.as_ref().map(|_| mpsc::channel(QUEUED_PROGRESS)).unzip();
        let wants_task = revision.is_modern() && tasks::is_declared(&forwarded);
        // These describe this hop. The link to the upstream writes its own.
        forwarded.retain(|key| key != meta::PROGRESS_TOKEN && !meta::OF_ONE_HOP.contains(&key));
        // A modern client cancels by hanging up. An older one may hang up and still mean the call to run, but a
        // call that is only waiting for approval must not run with nobody there.
        let hung_up = CancellationToken::new();
        let call = Call {
            cancel: if revision.is_modern() { hung_up.clone() } else { CancellationToken::new() },
            hold: (!wants_task).then(|| hung_up.clone()),
            tool: params
                .read("name")
                .ok_or_else(|| RpcError::new(StatusCode::OK, code::INVALID_PARAMS, "params.name must name a tool"))?,
            arguments: params.get("arguments").filter(|arguments| arguments.get() != "null").map(ToOwned::to_owned),
            meta: (!forwarded.is_empty()).then(|| json::raw(&forwarded)),
            progress,
            timeout: None,
        };
        let registration = session.map(|session| self.in_flight.register(session, id, call.cancel.clone()));
        let (running, id) = (self.house.start_call(self.requester.clone(), call, registration), id.to_owned());
        let as_task = wants_task.then(|| (self.house.clone(), self.requester.clone()));
        let on_hang_up = hung_up.drop_guard();
        let finish = async move |id: &RawValue| {
            let report = running.await?;
            on_hang_up.disarm();
            if let (Some((house, requester)), Outcome::Refused(Refusal { waiting: Some(waiting), .. })) =
                (as_task, &report.outcome)
            {
                let task = Box::pin(house.task(&requester, waiting.approval_id)).await?;
                return Ok(Reply::result(id, &tasks::describe(task, "task")));
            }
            render(id, revision, report)
        };
        let reply = async move { finish(&id).await.unwrap_or_else(|error| error.reply(Some(&id))) };
        Ok(match frames.zip(progress_token) {
            Some((frames, token)) => with_progress(reply.boxed(), frames, token).await,
            None => reply.await,
        })
    }
}

/// Opens an event stream at the first frame. A call that reports no progress gets plain JSON and its true status.
async fn with_progress(
    reply: BoxFuture<'static, Reply>,
    mut frames: mpsc::Receiver<String>,
    token: Box<RawValue>,
) -> Reply {
    // The channel closes when the call ends, so every frame goes out before the reply.
    let Some(first) = frames.recv().await else { return reply.await };
    let frames =
        stream::iter([first]).chain(stream::poll_fn(move |context| frames.poll_recv(context))).map(move |params| {
            let mut params = Object::parse(&params).unwrap_or_default();
            params.set(meta::PROGRESS_TOKEN, Cow::Borrowed(&token));
            protocol::notification("notifications/progress", &params)
        });
    Reply::Events(frames.chain(stream::once(reply).filter_map(async |reply| reply.into_message())).boxed())
}

fn render(id: &RawValue, revision: Revision, report: CallReport) -> Result<Reply, RpcError> {
    if let Outcome::Refused(refusal) = &report.outcome {
        match refusal.code {
            RefusalCode::Cancelled => return Ok(Reply::Accepted),
            RefusalCode::UnknownTool => {
                return Err(RpcError::new(StatusCode::OK, code::INVALID_PARAMS, &refusal.message));
            }
            RefusalCode::InsufficientScope => return Err(Error::InsufficientScope(TokenScope::Run).into()),
            _ => {}
        }
    }
    Ok(match answer(revision, report.run_id, report.outcome) {
        Ok(result) => Reply::result(id, &result),
        Err(error) => Reply::ok(protocol::error_reply(Some(id), &Object::parse(&error))),
    })
}

/// The JSON of a result or of an error. A refusal is a result, because that is what a model gets to read.
pub fn answer(revision: Revision, run_id: RunId, outcome: Outcome) -> Result<String, String> {
    let result = match outcome {
        Outcome::Result { json, .. } => json,
        Outcome::Error(error) => return Err(protocol::error_for(revision, &error).to_json()),
        Outcome::Refused(refusal) => {
            let labels = json!({"gatehouse/run_id": run_id, "gatehouse/refusal": refusal});
            json!({"content": [{"type": "text", "text": refusal.message}], "isError": true, "_meta": labels})
                .to_string()
        }
    };
    Ok(protocol::result_for(revision, Object::parse(&result).unwrap_or_default()))
}
