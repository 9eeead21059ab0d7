//! The kill switch. It is no part of the configuration, so no `apply` clears it.

use sea_orm::EntityTrait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::access::{Agent, Caller, Right};
use crate::catalog::Connection;
use crate::database::rows::halt::{Entity, Model};
use crate::ids::{AgentId, ConnectionId, EnvironmentId, OrganizationId};
use crate::resource::find;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Gatehouse, Result, database};

#[derive(Clone, Copy)]
pub enum Halted {
    Organization,
    Agent(AgentId),
    Connection(ConnectionId),
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Halt {
    pub at: Time,
    pub by: String,
    pub reason: String,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HaltInput {
    /// For the audit log and for colleagues. Agents are not shown it.
    pub reason: Option<String>,
}

impl Gatehouse {
    /// Holds for the next call, on every replica. Calls in flight finish.
    pub async fn halt(
        &self,
        caller: &Caller,
        organization_id: OrganizationId,
        what: Halted,
        input: HaltInput,
    ) -> Result<Halt> {
        let mut change = self.begin_change(caller, organization_id, Right::Halt).await?;
        let (kind, object_id, name, environment) = what.resolve(&change.before)?;
        if let Some(halt) = change.before.halt_of(object_id) {
            return Ok(halt);
        }
        let halt =
            Halt { at: change.now, by: change.party.actor.to_string(), reason: input.reason.unwrap_or_default() };
        let row = Model {
            id: Uuid::now_v7(),
            created_at: halt.at,
            organization_id,
            object_id,
            halted_by: halt.by.clone(),
            reason: halt.reason.clone(),
        };
        database::insert(&change.transaction, row).await?;
        change.record(&format!("{kind}.halt"), &name, environment, &json!({"id": object_id, "reason": halt.reason}));
        change.commit().await.map(|_| halt)
    }

    /// Takes a higher role than halting does.
    pub async fn resume(&self, caller: &Caller, organization: OrganizationId, what: Halted) -> Result<()> {
        let mut change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        let (kind, object_id, name, environment) = what.resolve(&change.before)?;
        if let Some(id) = change.before.halts.get(&object_id).map(|row| row.id) {
            Entity::delete_by_id(id).exec(&change.transaction).await?;
            change.record(&format!("{kind}.resume"), &name, environment, &json!({"id": object_id}));
        }
        change.commit().await.map(drop)
    }
}

impl Halted {
    fn resolve(self, snapshot: &Snapshot) -> Result<(&'static str, Uuid, String, Option<EnvironmentId>)> {
        match self {
            Self::Organization => Ok(("organization", snapshot.id().0, snapshot.organization.name.clone(), None)),
            Self::Agent(id) => find::<Agent>(snapshot, id.0)
                .map(|it| ("agent", id.0, it.row.name.clone(), Some(it.row.environment_id))),
            Self::Connection(id) => find::<Connection>(snapshot, id.0)
                .map(|it| ("connection", id.0, it.row.name.clone(), Some(it.row.environment_id))),
        }
    }
}

impl Snapshot {
    pub(crate) fn halt_of(&self, object: Uuid) -> Option<Halt> {
        self.halts.get(&object).map(|row| Halt {
            at: row.created_at,
            by: row.halted_by.clone(),
            reason: row.reason.clone(),
        })
    }
}
