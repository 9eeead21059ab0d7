//! Expires old payloads. The chain first says so, in an entry of its own, which is how a verifier tells expiry from
//! removal. They are erased a round later, so that an export which began before that entry still verifies.

use std::time::Duration;

use sea_orm::sea_query::{Expr, OnConflict};
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect};

use super::{Chain, Entry, Party, Payload, action, entry};
use crate::database::rows::{audit_expiry, audit_head};
use crate::time::Time;
use crate::{Gatehouse, Result};

/// Few enough that calls do not notice the wait for the database.
const ENTRIES_PER_WRITE: i64 = 1000;
/// Repeats of an approved call, and of a trigger, must still find what they repeat.
const SHORTEST_LIFE_OF_COPIES: Duration = Duration::from_secs(24 * 3600);

pub fn time_between_rounds(retention: Duration) -> Duration {
    (retention / 24).clamp(Duration::from_secs(1), Duration::from_secs(3600))
}

impl Gatehouse {
    pub(crate) async fn expire_payloads(&self, retention: Duration) -> Result<()> {
        let (now, reader) = (Time::now(), &self.database.reader);
        for head in audit_head::Entity::find().all(reader).await? {
            let last = audit_expiry::Entity::find_by_id(head.organization_id).one(reader).await?;
            let announced = last.as_ref().map_or(0, |last| last.announced_through);
            if let Some(last) = last {
                if last.announced_at.after(time_between_rounds(retention)) > now {
                    continue;
                }
                self.erase_payloads(last).await?;
            }
            let first_kept = self.first_sequence_since(&head, now.before(retention)).await?;
            let newest_due = entry::Entity::find()
                .filter(entry::Column::OrganizationId.eq(head.organization_id))
                .filter(entry::Column::Sequence.between(announced + 1, first_kept - 1))
                // Or an idle chain would go on announcing the expiry of its announcements.
                .filter(entry::Column::Action.ne(action::EXPIRE))
                .order_by_desc(entry::Column::Sequence)
                .select_only()
                .column(entry::Column::Sequence);
            if let Some(through) = newest_due.into_tuple().one(reader).await? {
                self.announce_expiry(&head, announced, through, retention).await?;
            }
        }
        let moment = now.before(retention.max(SHORTEST_LIFE_OF_COPIES));
        self.forget_ended_runs(moment).await?;
        self.forget_requests_ended_before(moment).await
    }

    async fn announce_expiry(
        &self,
        head: &audit_head::Model,
        erased_through: i64,
        through: i64,
        retention: Duration,
    ) -> Result<()> {
        let (transaction, organization_id) = (self.database.begin_write().await?, head.organization_id);
        let Some(chain) = Chain::lock(&transaction, organization_id).await? else { return Ok(()) };
        let last = audit_expiry::Entity::find_by_id(organization_id).one(&transaction).await?;
        // Another replica got here first.
        if last.is_some_and(|last| last.announced_through != erased_through) {
            return Ok(());
        }
        let payload = Payload::new().with("retention_seconds", &retention.as_secs());
        let mut entry = Entry::draft(organization_id, &Party::system(), action::EXPIRE, &through.to_string(), payload);
        chain.append(&transaction, &self.keys, vec![&mut entry]).await?;
        let row = audit_expiry::Model {
            organization_id,
            announced_through: through,
            announced_at: Time::now(),
            erased_through,
        };
        let changed = [audit_expiry::Column::AnnouncedThrough, audit_expiry::Column::AnnouncedAt];
        audit_expiry::Entity::insert(row.into_active_model())
            .on_conflict(OnConflict::column(audit_expiry::Column::OrganizationId).update_columns(changed).to_owned())
            .exec_without_returning(&transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    async fn erase_payloads(&self, mut expiry: audit_expiry::Model) -> Result<()> {
        while expiry.erased_through < expiry.announced_through {
            let through = expiry.announced_through.min(expiry.erased_through + ENTRIES_PER_WRITE);
            let transaction = self.database.begin_write().await?;
            audit_expiry::Entity::update_many()
                .col_expr(audit_expiry::Column::ErasedThrough, Expr::val(through))
                .filter(audit_expiry::Column::OrganizationId.eq(expiry.organization_id))
                .exec(&transaction)
                .await?;
            entry::Entity::update_many()
                .col_expr(entry::Column::Payload, Expr::val(None::<String>))
                .filter(entry::Column::OrganizationId.eq(expiry.organization_id))
                .filter(entry::Column::Sequence.between(expiry.erased_through + 1, through))
                .exec(&transaction)
                .await?;
            transaction.commit().await?;
            expiry.erased_through = through;
        }
        Ok(())
    }
}
