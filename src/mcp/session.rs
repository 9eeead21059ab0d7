//! An older client's session. Its id is signed and self-contained, so a client that never closes costs nothing.

use std::collections::HashMap;
use std::sync::Arc;

use gatehouse_services::protocol::{Abilities, Revision};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Exchange;

#[derive(Clone, Copy)]
pub struct Session {
    pub id: Uuid,
    pub revision: Revision,
    pub abilities: Abilities,
}

impl Session {
    /// The id is good only for the caller that it was given to.
    pub fn begin(exchange: &Exchange, revision: Revision, abilities: Abilities) -> String {
        let contents = format!("{}.{}.{}", Uuid::now_v7().simple(), revision.name(), abilities.0);
        format!("{contents}.{}", exchange.house.seal_for(&exchange.requester.caller, &contents))
    }

    pub fn resume(exchange: &Exchange, id: &str) -> Option<Self> {
        let (contents, seal) = id.rsplit_once('.')?;
        let (id, rest) = contents
            .split_once('.')
            .filter(|_| exchange.house.is_sealed_for(&exchange.requester.caller, contents, seal))?;
        let (revision, abilities) = rest.split_once('.')?;
        let abilities = Abilities(abilities.parse().ok()?);
        Some(Self { id: id.parse().ok()?, revision: Revision::parse(revision)?, abilities })
    }
}

type Key = (Uuid, Box<str>);

/// The calls that a `notifications/cancelled` can reach.
#[derive(Default)]
pub struct InFlight(Mutex<HashMap<Key, CancellationToken>>);

pub struct Registration(Arc<InFlight>, Key);

impl InFlight {
    pub fn register(self: &Arc<Self>, session: Session, request: &RawValue, cancel: CancellationToken) -> Registration {
        let key: Key = (session.id, request.get().into());
        self.0.lock().insert(key.clone(), cancel);
        Registration(self.clone(), key)
    }

    pub fn cancel(&self, session: Session, request: &RawValue) {
        if let Some(call) = self.0.lock().get(&(session.id, request.get().into())) {
            call.cancel();
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
