//! Monthly budgets. A call reserves what it is likely to cost in the transaction that records it, so that
//! calls in parallel, on any replica, stop where calls in turn would.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::Offset;
use sea_orm::sea_query::{Expr, OnConflict};
use sea_orm::{
    ConnectionTrait, DatabaseTransaction, DbBackend, EntityTrait, ExprTrait, IntoActiveModel, QueryTrait, Statement,
};
use uuid::Uuid;

use super::Money;
use crate::Result;
use crate::audit::Companion;
use crate::database::rows::budget_month::{Column, Entity, Model};
use crate::snapshot::Snapshot;
use crate::time::Time;

/// Those that one call counts against: its organization's, and its agent's if it has one.
#[derive(Clone, Copy)]
pub struct Budgets {
    holders: [Option<Holder>; 2],
    month: i64,
}

#[derive(Clone, Copy)]
struct Holder {
    id: Uuid,
    whose: &'static str,
    /// Spending is counted without one too, so that a budget set today covers the whole month.
    limit: Option<Money>,
}

#[derive(Clone, Copy)]
pub struct Reservation {
    budgets: Budgets,
    /// Known beforehand, so it must fit.
    price: Money,
    reserved: Money,
}

impl Budgets {
    pub fn of(snapshot: &Snapshot, caller: Option<Uuid>, at: Time) -> Self {
        let organization =
            Holder { id: snapshot.id().0, whose: "organization", limit: snapshot.organization.monthly_budget };
        let agent = caller.and_then(|id| snapshot.agents.get(&id.into())).map(|agent| Holder {
            id: agent.row.id.0,
            whose: "agent",
            limit: agent.row.spec.monthly_budget_usd.map(Money::from_dollars),
        });
        Self { holders: [agent, Some(organization)], month: month_of(at) }
    }

    /// Why a call at this price may not run, if it may not. With no budget it reads nothing.
    pub async fn objection(&self, database: &impl ConnectionTrait, price: Money) -> Result<Option<String>> {
        for Holder { id, whose, limit } in self.holders.into_iter().flatten() {
            let Some(limit) = limit else { continue };
            let spent = spent(database, id, self.month).await?;
            if spent >= limit || spent + price > limit {
                return Ok(Some(format!(
                    "The {whose}'s budget of ${limit} for this month does not cover this call: ${spent} is spent or reserved. An admin can raise it."
                )));
            }
        }
        Ok(None)
    }

    pub fn has_limit(&self) -> bool {
        self.holders.iter().flatten().any(|holder| holder.limit.is_some())
    }

    pub fn reserve(self, price: Money, estimate: Money) -> Reservation {
        Reservation { budgets: self, price, reserved: if self.has_limit() { price + estimate } else { price } }
    }
}

impl Reservation {
    /// Commits with the decision. After a crash it stays spent, since the call may have run.
    pub fn taking(self) -> Option<Arc<dyn Companion>> {
        (self.reserved > Money::ZERO).then(|| Arc::new(self) as _)
    }

    /// Commits with the outcome.
    pub fn settling(self, cost: Money) -> Option<Arc<dyn Companion>> {
        (cost != self.reserved).then(|| Arc::new(Addition(self.budgets, Money(cost.0 - self.reserved.0))) as _)
    }
}

#[async_trait::async_trait]
impl Companion for Reservation {
    fn statement(&self, backend: DbBackend) -> Option<Statement> {
        if self.budgets.has_limit() { None } else { Addition(self.budgets, self.reserved).statement(backend) }
    }

    fn undoing(&self) -> Option<Arc<dyn Companion>> {
        self.settling(Money::ZERO)
    }

    async fn write(&self, transaction: &DatabaseTransaction) -> Result<bool> {
        Ok(self.budgets.objection(transaction, self.price).await?.is_none()
            && Addition(self.budgets, self.reserved).write(transaction).await?)
    }
}

struct Addition(Budgets, Money);

impl Companion for Addition {
    fn statement(&self, backend: DbBackend) -> Option<Statement> {
        let Self(Budgets { holders, month }, spent) = *self;
        let rows = holders.iter().flatten().map(|holder| Model { holder_id: holder.id, month, spent });
        let sum = Expr::col((Entity, Column::Spent)).add(spent.0);
        let add = OnConflict::columns([Column::HolderId, Column::Month]).value(Column::Spent, sum).to_owned();
        Some(Entity::insert_many(rows.map(Model::into_active_model)).on_conflict(add).build(backend))
    }
}

pub async fn spent(database: &impl ConnectionTrait, holder: Uuid, month: i64) -> Result<Money> {
    Ok(Entity::find_by_id((holder, month)).one(database).await?.map(|row| row.spent).unwrap_or_default())
}

/// Calendar months, in UTC.
pub fn month_of(time: Time) -> i64 {
    let date = Offset::UTC.to_datetime(Timestamp::from(time));
    i64::from(date.year()) * 100 + i64::from(date.month())
}
