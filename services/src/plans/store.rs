//! Writes to a run's row. Each holds only while this process still has the run, so a cancelled run, or one
//! that another replica has taken over, stops at its next write and sends nothing more.

use std::sync::Arc;

use sea_orm::{
    ColumnTrait, ConnectionTrait, DbBackend, EntityTrait, QueryFilter, QueryTrait, Set, Statement, UpdateMany,
};
use secrecy::ExposeSecret;

use super::PlanStatus;
use crate::audit::Companion;
use crate::costs::Spend;
use crate::database::rows::plan_run::{ActiveModel, Column, Entity, Model};
use crate::gate::{Escort, Outcome};
use crate::ids::{OrganizationId, RunId};
use crate::secrets::{Owner, Vault};
use crate::time::Time;
use crate::{Result, json};

/// In `call_state`, from the moment that a tool call is on the record until its outcome is.
const SENT: &str = "sent";

pub struct RunUpdate(pub UpdateMany<Entity>);

impl RunUpdate {
    /// Whether it held.
    pub async fn apply(&self, database: &impl ConnectionTrait) -> Result<bool> {
        Ok(self.0.clone().exec(database).await?.rows_affected == 1)
    }
}

impl Companion for RunUpdate {
    fn statement(&self, backend: DbBackend) -> Option<Statement> {
        Some(self.0.build(backend))
    }
}

/// This process's hold on a run.
#[derive(Clone)]
pub struct Claim {
    pub run: RunId,
    pub organization: OrganizationId,
    pub instance_id: i64,
    pub vault: Arc<Vault>,
}

/// How far the run's current tool call had got when the run was last put down.
pub enum CallState {
    Unsent,
    Sent,
    Finished(Outcome, Spend),
}

impl Claim {
    pub fn update(&self, changes: ActiveModel) -> Arc<RunUpdate> {
        let update = Entity::update_many()
            .set(ActiveModel { updated_at: Set(Time::now()), ..changes })
            .filter(Column::Id.eq(self.run));
        Arc::new(RunUpdate(
            update.filter(Column::Status.eq(PlanStatus::Running)).filter(Column::InstanceId.eq(self.instance_id)),
        ))
    }

    pub fn owner(&self) -> Owner<'static> {
        owner(self.organization, self.run)
    }

    pub fn call_state(&self, row: &Model) -> CallState {
        let Some(state) = &row.call_state else { return CallState::Unsent };
        let finished = || {
            let (outcome, spend): (String, Spend) =
                serde_json::from_str(self.vault.open(&self.owner(), state)?.expose_secret()).ok()?;
            Some(CallState::Finished(Outcome::from_stored(&outcome)?, spend))
        };
        finished().unwrap_or(CallState::Sent)
    }
}

impl Escort for Claim {
    fn with_decision(&self) -> Arc<dyn Companion> {
        self.update(ActiveModel { call_state: Set(Some(SENT.into())), ..Default::default() })
    }

    fn with_outcome(&self, outcome: &Outcome, spend: &Spend) -> Arc<dyn Companion> {
        let sealed = self.vault.seal(&self.owner(), &json::text(&(outcome.to_stored(), spend)));
        self.update(ActiveModel { call_state: Set(Some(sealed)), ..Default::default() })
    }
}

pub fn owner(organization: OrganizationId, run: RunId) -> Owner<'static> {
    Owner::Organization { organization, object: run.0 }
}
