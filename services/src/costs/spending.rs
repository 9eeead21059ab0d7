//! What each agent has spent of its month, to set beside its budget.

use std::collections::HashMap;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};

use super::Money;
use super::budgets::month_of;
use crate::access::{Caller, Right};
use crate::database::rows::budget_month::{Column, Entity};
use crate::ids::{AgentId, OrganizationId};
use crate::time::Time;
use crate::{Gatehouse, Result};

impl Gatehouse {
    /// Calls in flight count with what they reserved. An agent that has spent nothing is left out.
    pub async fn spent_by_agents(
        &self,
        caller: &Caller,
        organization: OrganizationId,
    ) -> Result<HashMap<AgentId, Money>> {
        let snapshot = self.authorize(caller, organization, Right::ReadRuns).await?;
        let months = Entity::find()
            .filter(Column::HolderId.is_in(snapshot.agents.keys().map(|id| id.0)))
            .filter(Column::Month.eq(month_of(Time::now())));
        Ok(months.all(&self.database.reader).await?.into_iter().map(|row| (row.holder_id.into(), row.spent)).collect())
    }
}
