//! Finds the organization of what no snapshot holds, for routes and links that name only an id.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};

use super::Caller;
use crate::audit::entry;
use crate::database::rows::{approval, plan_run};
use crate::ids::{ApprovalId, OrganizationId, RunId};
use crate::{Error, Gatehouse, Result};

#[derive(Clone, Copy)]
pub enum Record {
    Approval(ApprovalId),
    PlanRun(RunId),
    Run(RunId),
}

impl Gatehouse {
    /// Another organization's record is refused as one that does not exist is. Rights are checked by whatever reads it.
    pub async fn owner_of_record(&self, caller: &Caller, record: Record) -> Result<OrganizationId> {
        let (unknown, owner) = match record {
            Record::Approval(id) => {
                let owner = approval::Entity::find_by_id(id).select_only().column(approval::Column::OrganizationId);
                (Error::not_found("approval request", id), owner.into_tuple::<OrganizationId>())
            }
            Record::PlanRun(id) => {
                let owner = plan_run::Entity::find_by_id(id).select_only().column(plan_run::Column::OrganizationId);
                (Error::not_found("run", id), owner.into_tuple())
            }
            Record::Run(id) => {
                self.audit.catch_up().await;
                let entries = entry::Entity::find().filter(entry::Column::RunId.eq(id));
                (Error::not_found("run", id), entries.select_only().column(entry::Column::OrganizationId).into_tuple())
            }
        };
        let Some(owner) = owner.one(&self.database.reader).await? else { return Err(unknown) };
        match self.snapshot_of_member(caller, owner).await {
            Err(Error::NotFound(_)) => Err(unknown),
            found => found.map(|_| owner),
        }
    }
}
