//! Reads and changes requests. Each change commits with its audit entry, under the chain's lock, and only
//! from the state that it expects. That is what makes an approval single-use.

use std::sync::Arc;
use std::time::Duration;

use sea_orm::{
    ColumnTrait, Condition, ConnectionTrait, DatabaseTransaction, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder,
    QuerySelect, QueryTrait, Set, UpdateMany,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::value::RawValue;
use tokio::sync::broadcast;
use uuid::Uuid;

use super::ApprovalStatus;
use super::request::OUTCOME_KEPT_FOR;
use crate::audit::{Companion, Entry, Payload, Recorded, action};
use crate::database::Batches;
use crate::database::rows::approval::{ActiveModel, Column, Entity, Model};
use crate::database::rows::approval_content;
use crate::ids::{ApprovalId, OrganizationId, RunId};
use crate::secrets::{Owner, hex_digest};
use crate::time::Time;
use crate::{Error, Gatehouse, Result, database};

pub const MAX_PENDING: u64 = 50;
const ROWS_AT_ONCE: u64 = 1000;
/// Another replica's changes are not announced.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Announces each request that this process changes.
pub struct Changes(broadcast::Sender<ApprovalId>);

impl Default for Changes {
    fn default() -> Self {
        Self(broadcast::Sender::new(256))
    }
}

pub struct NewRequest {
    pub row: Model,
    pub sealed_arguments: String,
}

#[async_trait::async_trait]
impl Companion for NewRequest {
    /// Declines if an identical call got there first, or the caller has reached its cap.
    async fn write(&self, transaction: &DatabaseTransaction) -> Result<bool> {
        let Model { id, organization_id, .. } = self.row;
        if self.row.twin(transaction).await?.is_some() || self.row.is_over_the_cap(transaction).await? {
            return Ok(false);
        }
        database::insert(transaction, self.row.clone()).await?;
        let content =
            approval_content::Model { id, organization_id, arguments: self.sealed_arguments.clone(), outcome: None };
        database::insert(transaction, content).await.map(|()| true)
    }
}

pub struct Transition {
    id: ApprovalId,
    update: UpdateMany<Entity>,
    sealed_outcome: Option<String>,
}

#[async_trait::async_trait]
impl Companion for Transition {
    async fn write(&self, transaction: &DatabaseTransaction) -> Result<bool> {
        let is_made = self.update.clone().exec(transaction).await?.rows_affected == 1;
        if is_made && self.sealed_outcome.is_some() {
            let outcome =
                approval_content::ActiveModel { outcome: Set(self.sealed_outcome.clone()), ..Default::default() };
            approval_content::Entity::update_many()
                .set(outcome)
                .filter(approval_content::Column::Id.eq(self.id))
                .exec(transaction)
                .await?;
        }
        Ok(is_made)
    }
}

impl Model {
    /// `changes` sets the new status, and whatever goes with it.
    pub(crate) fn transition(
        &self,
        from: &[ApprovalStatus],
        changes: ActiveModel,
        sealed_outcome: Option<String>,
    ) -> Arc<dyn Companion> {
        let update = Entity::update_many().set(ActiveModel { updated_at: Set(Time::now()), ..changes });
        let update = update.filter(Column::Id.eq(self.id)).filter(Column::Status.is_in(from.iter().copied()));
        Arc::new(Transition { id: self.id, update, sealed_outcome })
    }

    /// The request that an identical call would join.
    pub(crate) async fn twin(&self, database: &impl ConnectionTrait) -> Result<Option<Self>> {
        Self::taking_repeats(database, self.fingerprint.clone()).await
    }

    pub(crate) async fn taking_repeats(database: &impl ConnectionTrait, fingerprint: Vec<u8>) -> Result<Option<Self>> {
        let latest = Entity::find()
            .filter(Column::Fingerprint.eq(fingerprint))
            .order_by_desc(Column::CreatedAt)
            .one(database)
            .await?;
        Ok(latest.filter(Self::takes_repeats))
    }

    pub(crate) async fn is_over_the_cap(&self, database: &impl ConnectionTrait) -> Result<bool> {
        let pending = Entity::find()
            .filter(Column::Status.eq(ApprovalStatus::Pending))
            .filter(Column::CallerId.eq(self.caller_id));
        let pending =
            pending.filter(Column::OrganizationId.eq(self.organization_id)).filter(Column::ExpiresAt.gt(Time::now()));
        Ok(pending.count(database).await? >= MAX_PENDING)
    }

    pub(crate) fn owner(&self) -> Owner<'static> {
        Owner::Organization { organization: self.organization_id, object: self.id.0 }
    }
}

impl ApprovalStatus {
    pub(crate) fn as_change(self) -> ActiveModel {
        ActiveModel { status: Set(self), ..Default::default() }
    }
}

impl Gatehouse {
    pub(crate) async fn request_row(&self, organization: OrganizationId, id: ApprovalId) -> Result<Model> {
        let row =
            Entity::find_by_id(id).filter(Column::OrganizationId.eq(organization)).one(&self.database.reader).await?;
        row.ok_or_else(|| Error::not_found("approval request", id))
    }

    /// The exact arguments, and the outcome while it is kept.
    pub(crate) async fn request_contents(&self, row: &Model) -> Result<(SecretString, Option<SecretString>)> {
        let content = approval_content::Entity::find_by_id(row.id).one(&self.database.reader).await?;
        let open = |sealed: &str| self.vault.load().open(&row.owner(), sealed);
        let opened =
            content.and_then(|content| Some((open(&content.arguments)?, content.outcome.as_deref().and_then(open))));
        // The digest is what the approver's receipt signs.
        let is_intact =
            |(arguments, _): &(SecretString, _)| hex_digest(arguments.expose_secret()) == row.request.arguments_sha256;
        opened.filter(is_intact).ok_or_else(|| Error::internal("an approval's arguments do not open"))
    }

    /// The very text that was approved.
    pub(crate) async fn request_arguments(&self, row: &Model) -> Result<Box<RawValue>> {
        let (arguments, _) = self.request_contents(row).await?;
        RawValue::from_string(arguments.expose_secret().into()).map_err(Error::internal)
    }

    /// Whether the request was still in a state that the transition starts from.
    pub(crate) async fn change_request(
        &self,
        row: &Model,
        entry: Entry,
        transition: Arc<dyn Companion>,
    ) -> Result<bool> {
        let recorded = self.audit.record(entry, None, vec![transition]).await?;
        self.announce(row.id);
        Ok(recorded == Recorded::Durably)
    }

    pub(crate) fn announce(&self, id: ApprovalId) {
        _ = self.approval_changes.0.send(id);
        self.workers.wake.notify_one();
    }

    /// Returns once the request is no longer as `row` shows it.
    pub(crate) async fn until_request_changes(&self, row: &Model) -> Result<()> {
        let mut changes = self.approval_changes.0.subscribe();
        let seen = row.status_now();
        while seen != ApprovalStatus::Expired
            && self.request_row(row.organization_id, row.id).await?.status_now() == seen
        {
            _ = tokio::time::timeout(LOOK_EVERY, async { while changes.recv().await.is_ok_and(|id| id != row.id) {} })
                .await;
        }
        Ok(())
    }

    /// Whether this is the first time that its caller gets the outcome. The minute of sharing starts now.
    pub(crate) async fn note_delivery(&self, row: &Model) -> Result<bool> {
        let first =
            Entity::update_many().set(ActiveModel { delivered_at: Set(Some(Time::now())), ..Default::default() });
        let first = first.filter(Column::Id.eq(row.id)).filter(Column::DeliveredAt.is_null());
        Ok(row.delivered_at.is_none() && first.exec(&self.database.writer).await?.rows_affected == 1)
    }

    /// Ends a request that has not been used.
    pub(crate) async fn cancel_request(
        &self,
        row: &Model,
        actor: &str,
        reason: &str,
        sealed_outcome: Option<String>,
    ) -> Result<bool> {
        let entry = row.entry(actor, action::APPROVAL_CANCEL, Payload::new().with("reason", &reason));
        self.change_request(
            row,
            entry,
            row.transition(&ApprovalStatus::UNUSED, ApprovalStatus::Cancelled.as_change(), sealed_outcome),
        )
        .await
    }

    pub(crate) async fn expire_requests(&self) -> Result<()> {
        let overdue = Entity::find()
            .filter(Column::Status.is_in(ApprovalStatus::UNUSED))
            .filter(Column::ExpiresAt.lte(Time::now()));
        let expiries = overdue.limit(ROWS_AT_ONCE).all(&self.database.reader).await?.into_iter().map(async |row| {
            let entry = row.entry("system", action::APPROVAL_EXPIRE, Payload::new());
            self.change_request(
                &row,
                entry,
                row.transition(&ApprovalStatus::UNUSED, ApprovalStatus::Expired.as_change(), None),
            )
            .await
        });
        futures_util::future::try_join_all(expiries).await.map(drop)
    }

    pub(crate) async fn forget_old_outcomes(&self) -> Result<()> {
        let has_outcome = Condition::all().add(approval_content::Column::Outcome.is_not_null());
        let mut kept = Batches::<approval_content::Entity>::new(approval_content::Column::Id, has_outcome);
        while let Some(ids) = kept.next(&self.database).await? {
            // A little longer than repeats may come for it.
            let old = Entity::find()
                .filter(Column::Id.is_in(ids))
                .filter(Column::UpdatedAt.lt(Time::now().before(2 * OUTCOME_KEPT_FOR)))
                .select_only()
                .column(Column::Id);
            approval_content::Entity::update_many()
                .set(approval_content::ActiveModel { outcome: Set(None), ..Default::default() })
                .filter(approval_content::Column::Id.in_subquery(old.into_query()))
                .exec(&self.database.writer)
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn abandon_requests(transaction: &DatabaseTransaction, instance_id: i64) -> Result<()> {
        abandon(transaction, Column::InstanceId.eq(instance_id)).await
    }

    /// Those of one caller, or else everyone's.
    pub(crate) async fn cancel_unused_requests(&self, caller: Option<Uuid>, actor: &str, reason: &str) -> Result<()> {
        let unused = Entity::find()
            .filter(Column::Status.is_in(ApprovalStatus::UNUSED))
            .apply_if(caller, |all, caller| all.filter(Column::CallerId.eq(caller)));
        for row in unused.all(&self.database.reader).await? {
            self.cancel_request(&row, actor, reason, None).await?;
        }
        Ok(())
    }

    /// With their exact arguments.
    pub(crate) async fn forget_requests_ended_before(&self, moment: Time) -> Result<()> {
        let open = ApprovalStatus::UNUSED.into_iter().chain([ApprovalStatus::Executing]);
        let ended = Condition::all().add(Column::Status.is_not_in(open)).add(Column::UpdatedAt.lt(moment));
        Batches::<Entity>::new(Column::Id, ended).delete(&self.database).await
    }
}

/// Ends the request of a run that nothing is executing any more.
pub struct Abandoned(pub RunId);

#[async_trait::async_trait]
impl Companion for Abandoned {
    async fn write(&self, transaction: &DatabaseTransaction) -> Result<bool> {
        abandon(transaction, Column::RunId.eq(self.0)).await.map(|()| true)
    }
}

/// A request that was being executed stays used, with no outcome.
async fn abandon(transaction: &DatabaseTransaction, which: sea_orm::sea_query::Expr) -> Result<()> {
    let executed =
        Entity::update_many().set(ActiveModel { updated_at: Set(Time::now()), ..ApprovalStatus::Executed.as_change() });
    executed.filter(Column::Status.eq(ApprovalStatus::Executing)).filter(which).exec(transaction).await?;
    Ok(())
}
