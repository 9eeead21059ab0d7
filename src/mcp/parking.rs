//! Questions to a modern client. Its call is parked, and the request that repeats it with the answers takes it up.
//!
//! `requestState` names the parked call, and is sealed to the caller and to what was called. Taking the call up
//! removes it, so a state works once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gatehouse_services::Gatehouse;
use gatehouse_services::catalog::OfferKind;
use gatehouse_services::gate::{Call, QUESTION_PATIENCE, Requester};
use gatehouse_services::json::Object;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::call::invalid;
use super::relay::Ongoing;
use super::{Door, Exchange, RpcError};

/// The gate gives up first, so that the run says why it ended.
const GRACE: Duration = Duration::from_secs(5);

/// Each with the timer that drops it.
#[derive(Default)]
pub struct Parked(Mutex<HashMap<Uuid, (Ongoing, AbortOnDropHandle<()>)>>);

/// What was called.
pub struct Subject {
    method: &'static str,
    name: String,
    arguments: Option<Box<RawValue>>,
}

impl Subject {
    pub fn of(call: &Call) -> Self {
        Self { method: call.action.method(), name: call.tool.clone(), arguments: call.arguments.clone() }
    }

    /// The arguments that run are the first request's, so a repeat may spell them otherwise.
    fn under(&self, id: Uuid) -> String {
        let parsed = self.arguments.as_ref().map(|arguments| serde_json::from_str(arguments.get()).unwrap_or_default());
        let mut arguments: Value = parsed.unwrap_or(json!({}));
        arguments.sort_all_objects();
        json!(["request state", id, self.method, self.name, arguments]).to_string()
    }
}

impl Door {
    /// Gives the `input_required` result.
    pub fn park(self: &Arc<Self>, house: &Gatehouse, by: &Requester, call: Ongoing, subject: &Subject) -> String {
        let (id, door, mut result) = (Uuid::now_v7(), self.clone(), Object::default());
        result.write("resultType", &"input_required");
        result.write("inputRequests", &call.unanswered.as_ref().and_then(|it| Object::parse(&it.requests)));
        result.write("requestState", &format!("{}.{}", id.simple(), house.seal_for(&by.caller, &subject.under(id))));
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(QUESTION_PATIENCE + GRACE).await;
            door.parked.0.lock().remove(&id);
        });
        self.parked.0.lock().insert(id, (call, AbortOnDropHandle::new(expiry)));
        result.to_json()
    }
}

impl Exchange {
    pub fn unpark(&self, state: &RawValue, subject: &Subject, kind: OfferKind) -> Result<Ongoing, RpcError> {
        self.requester.require_scope(kind.scope_to_use())?;
        let sealed_id = || {
            let state: String = serde_json::from_str(state.get()).ok()?;
            let (id, seal) = state.split_once('.')?;
            id.parse().ok().filter(|id| self.house.is_sealed_for(&self.requester.caller, &subject.under(*id), seal))
        };
        let id: Uuid = sealed_id()
            .ok_or_else(|| invalid("params.requestState was not given to this caller for this request".into()))?;
        let parked = self.door.parked.0.lock().remove(&id);
        parked.map(|(call, _)| call).ok_or_else(|| {
            invalid(
                "params.requestState is used, has expired, or belongs to another replica; the call may have run".into(),
            )
        })
    }
}
