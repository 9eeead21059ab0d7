//! The requests that pass the gate: a tool's call, a prompt, a read, a completion and a subscription.

use axum::http::StatusCode;
use axum::http::header::ACCEPT;
use futures_util::FutureExt;
use gatehouse_services::catalog::OfferKind;
use gatehouse_services::gate::{Action, Call, Client};
use gatehouse_services::json::{self, Object};
use gatehouse_services::protocol::{Abilities, LogLevel, Revision, code, headers, meta};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::ending::Ending;
use super::parking::Subject;
use super::relay::{Asking, Ongoing, Relay};
use super::{Exchange, Reply, RpcError, Session, tasks};

const QUEUED_FRAMES: usize = 1024;

pub struct Request<'a> {
    pub id: &'a RawValue,
    pub params: &'a Object<'a>,
    pub meta: Object<'a>,
    pub revision: Revision,
    pub session: Option<Session>,
    /// It is not part of a batch.
    pub may_stream: bool,
}

impl Exchange {
    pub async fn call(&self, action: Action, request: Request<'_>) -> Result<Reply, RpcError> {
        let Request { id, params, meta: mut forwarded, revision, session, may_stream } = request;
        let (mut call, is_modern) = (call_for(action, params)?, revision.is_modern());
        let may_stream = may_stream && self.accepts_events();
        let progress_token = forwarded.get(meta::PROGRESS_TOKEN).filter(|_| may_stream).map(ToOwned::to_owned);
        let wants_task = is_modern && matches!(call.action, Action::CallTool) && tasks::is_declared(&forwarded);
        let ending = Ending::new(id, revision, &call, wants_task.then(|| (self.house.clone(), self.requester.clone())));
        let (abilities, log_level) = self.client_of(&call.action, &forwarded, is_modern, session, may_stream);
        let state = params.get("requestState").filter(|state| is_modern && state.get() != "null");
        let asking = match session {
            _ if abilities == Abilities::NONE && state.is_none() => Asking::Never,
            Some(session) => Asking::OnTheStream(session),
            None => Asking::ByRepeat { subject: Subject::of(&call), responses: responses_in(params)? },
        };
        let relay = |ongoing, asking, progress_token, ending| {
            Box::pin(Relay::new(self, ongoing, asking, progress_token, may_stream, ending).reply())
        };
        if let (Some(state), Asking::ByRepeat { subject, .. }) = (state, &asking) {
            Box::pin(self.house.confirm(&self.requester)).await?;
            let ongoing = self.unpark(state, subject, call.action.kind())?;
            return Ok(relay(ongoing, asking, progress_token, ending).await);
        }

        // These describe this hop. The link to the upstream writes its own.
        forwarded.retain(|key| key != meta::PROGRESS_TOKEN && !meta::OF_ONE_HOP.contains(&key));
        call.meta = (!forwarded.is_empty()).then(|| json::raw(&forwarded));
        let param_headers = self.headers.iter().filter(|(name, _)| name.as_str().starts_with(headers::PARAM_PREFIX));
        call.param_headers =
            is_modern.then(|| param_headers.map(|(name, value)| (name.clone(), value.clone())).collect());
        let (frames, progress) = progress_token.as_ref().map(|_| mpsc::channel(QUEUED_FRAMES)).unzip();
        let takes_asides = abilities != Abilities::NONE || log_level.is_some();
        let (client, asides) = takes_asides.then(|| mpsc::channel(QUEUED_FRAMES)).unzip();
        (call.progress, call.client) = (frames, client.map(|asides| Client { abilities, log_level, asides }));
        // A modern client cancels by hanging up. An older one may hang up and still mean the call to run, but a
        // call that is only waiting for approval must not run with nobody there.
        let hung_up = if is_modern { call.cancel.clone() } else { CancellationToken::new() };
        call.hold = (!wants_task).then(|| hung_up.clone());
        let registration = session.map(|session| self.door.in_flight.register(session, id, call.cancel.clone()));
        let running = self.house.start_call(self.requester.clone(), call, registration);
        let on_hang_up = hung_up.drop_guard();
        if progress.is_none() && asides.is_none() {
            let report = running.await;
            on_hang_up.disarm();
            return Ok(ending.reply(report).await);
        }
        let ongoing = Ongoing { running: running.boxed(), progress, asides, unanswered: None, on_hang_up };
        Ok(relay(ongoing, asking, progress_token, ending).await)
    }

    /// Which questions the client can be asked during this request, and which log messages it wants.
    fn client_of(
        &self,
        action: &Action,
        request_meta: &Object,
        is_modern: bool,
        session: Option<Session>,
        may_stream: bool,
    ) -> (Abilities, Option<LogLevel>) {
        let (abilities, log_level) = match session {
            _ if is_modern => {
                (Abilities::declared(request_meta.get(meta::CAPABILITIES)), request_meta.read(meta::LOG_LEVEL))
            }
            Some(session) if may_stream => (session.abilities, self.door.log_levels.get(&session.id)),
            _ => (Abilities::NONE, None),
        };
        let may_ask = !matches!(action, Action::Complete(_) | Action::Subscribe(_));
        (if may_ask { abilities } else { Abilities::NONE }, log_level.filter(|_| may_stream))
    }

    fn accepts_events(&self) -> bool {
        self.headers.get_all(ACCEPT).iter().any(|kinds| kinds.to_str().is_ok_and(|it| it.contains(headers::EVENTS)))
    }
}

/// What `params.ref` refers to.
pub fn completion(params: &Object) -> Result<Action, RpcError> {
    match params.read::<Object>("ref").and_then(|reference| reference.read::<String>("type")).as_deref() {
        Some("ref/prompt") => Ok(Action::Complete(OfferKind::Prompt)),
        Some("ref/resource") => Ok(Action::Complete(OfferKind::ResourceTemplate)),
        _ => Err(invalid("params.ref.type must be ref/prompt or ref/resource".into())),
    }
}

fn call_for(action: Action, params: &Object) -> Result<Call, RpcError> {
    let kind = action.kind();
    let key = if matches!(kind, OfferKind::Tool | OfferKind::Prompt) { "name" } else { "uri" };
    let name =
        |holder: &Object, path| holder.read(key).ok_or_else(|| invalid(format!("{path}.{key} must name a {kind}")));
    let (tool, arguments) = match action {
        Action::ReadResource | Action::Subscribe(_) => return Ok(Call::of_resource(action, name(params, "params")?)),
        Action::CallTool | Action::GetPrompt => {
            (name(params, "params")?, params.get("arguments").filter(|it| it.get() != "null").map(ToOwned::to_owned))
        }
        Action::Complete(_) => {
            let mut asked = params.clone();
            asked.retain(|key| matches!(key, "argument" | "context"));
            (name(&params.read("ref").unwrap_or_default(), "params.ref")?, Some(json::raw(&asked)))
        }
    };
    Ok(Call { action, tool, arguments, ..Call::default() })
}

fn responses_in(params: &Object) -> Result<Option<String>, RpcError> {
    let Some(given) = params.get("inputResponses").filter(|given| given.get() != "null") else { return Ok(None) };
    Object::parse(given.get())
        .filter(|responses| responses.iter().all(|(_, response)| response.get().starts_with('{')))
        .map(|_| Some(given.get().into()))
        .ok_or_else(|| invalid("params.inputResponses must be an object that has a result under each key".into()))
}

pub fn invalid(message: String) -> RpcError {
    RpcError::new(StatusCode::OK, code::INVALID_PARAMS, message)
}
