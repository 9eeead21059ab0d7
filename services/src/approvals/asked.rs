//! Which callers have lately asked for approval of which tools. An allowed call looks for a request only if it
//! is among them, so an ordinary one reads no database.

use std::collections::HashSet;

use parking_lot::RwLock;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use uuid::Uuid;

use super::request::OUTCOME_KEPT_FOR;
use crate::Result;
use crate::database::rows::approval::{Column, Entity, Model};
use crate::ids::{OrganizationId, ToolId};
use crate::time::Time;

/// Part of a snapshot: a change that loosens the rules loads it anew, on every replica.
pub struct Asked(RwLock<HashSet<(Uuid, ToolId)>>);

impl Asked {
    pub async fn load(database: &impl ConnectionTrait, organization: OrganizationId) -> Result<Self> {
        let recent = Entity::find()
            .filter(Column::OrganizationId.eq(organization))
            .filter(Column::ExpiresAt.gt(Time::now().before(2 * OUTCOME_KEPT_FOR)));
        let open = recent.all(database).await?.into_iter().filter(Model::takes_repeats);
        Ok(Self(RwLock::new(open.map(|row| (row.caller_id, row.request.tool_id)).collect())))
    }

    pub fn note(&self, caller: Uuid, tool: ToolId) {
        self.0.write().insert((caller, tool));
    }

    pub fn includes(&self, caller: Uuid, tool: ToolId) -> bool {
        self.0.read().contains(&(caller, tool))
    }
}
