//! Flow control. A caller that has read both private data and untrusted text may have been told to leak the
//! one by the other, so for an hour its outbound calls need approval.

use std::sync::Arc;
use std::time::Duration;

use sea_orm::sea_query::OnConflict;
use sea_orm::{
    ColumnTrait, DbBackend, DeriveActiveEnum, EntityTrait, EnumIter, IntoActiveModel, QueryFilter, QueryTrait,
    Statement,
};
use uuid::Uuid;

use super::Label;
use crate::audit::Companion;
use crate::database::rows::exposure::{Column, Entity, Model};
use crate::ids::OrganizationId;
use crate::time::Time;
use crate::{Gatehouse, Result};

const MEMORY: Duration = Duration::from_secs(3600);
/// A row lasts this much longer than it must, so that a busy reader writes it only once in this time.
const SLACK: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter, DeriveActiveEnum)]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "lowercase")]
pub enum Reading {
    Private,
    Untrusted,
    /// A result that screening flagged.
    Flagged,
}

type Key = (OrganizationId, Uuid, Reading, Arc<str>);

/// Until when each committed row is known to last.
pub struct Exposures(quick_cache::sync::Cache<Key, Time>);

/// Rows to commit before a result is released.
pub struct Exposure(Vec<(Key, Time)>);

/// What a caller has read within the hour.
pub struct History(Vec<Model>);

impl Default for Exposures {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(10_000))
    }
}

impl Exposures {
    /// `None` if all of it is committed already. The hour counts from the latest moment that the call can end.
    pub fn of(
        &self,
        organization: OrganizationId,
        caller: Uuid,
        source: &Arc<str>,
        readings: impl Iterator<Item = Reading>,
        call_may_take: Duration,
    ) -> Option<Arc<Exposure>> {
        let rows = readings.filter_map(|reading| {
            let (key, needed) =
                ((organization, caller, reading, source.clone()), Time::now().after(MEMORY + call_may_take));
            self.0.get(&key).is_none_or(|lasts| lasts < needed).then(|| (key, needed.after(SLACK)))
        });
        Some(rows.collect::<Vec<_>>()).filter(|rows| !rows.is_empty()).map(|rows| Arc::new(Exposure(rows)))
    }

    pub fn note_committed(&self, exposure: &Exposure) {
        exposure.0.iter().cloned().for_each(|(key, ends_at)| self.0.insert(key, ends_at));
    }
}

impl Companion for Exposure {
    fn statement(&self, backend: DbBackend) -> Option<Statement> {
        let rows = self.0.iter().map(|((organization_id, caller_id, kind, source), ends_at)| {
            Model {
                organization_id: *organization_id,
                caller_id: *caller_id,
                kind: *kind,
                source: source.as_ref().into(),
                ends_at: *ends_at,
            }
            .into_active_model()
        });
        let key = [Column::CallerId, Column::OrganizationId, Column::Kind, Column::Source];
        let renew = OnConflict::columns(key).update_column(Column::EndsAt).to_owned();
        Some(Entity::insert_many(rows).on_conflict(renew).build(backend))
    }
}

impl Reading {
    pub fn of(label: &Label) -> Option<Self> {
        match label {
            Label::Private => Some(Self::Private),
            Label::Untrusted => Some(Self::Untrusted),
            Label::Outbound => None,
        }
    }
}

impl History {
    /// The tools, as `connection/tool`.
    pub fn sources(&self, reading: Reading) -> Vec<&str> {
        self.0.iter().filter(|row| row.kind == reading).map(|row| row.source.as_str()).collect()
    }
}

impl Gatehouse {
    /// From the database, since another replica may have served the read.
    pub(crate) async fn history_of(&self, organization: OrganizationId, caller: Uuid) -> Result<History> {
        let own = Entity::find().filter(Column::CallerId.eq(caller)).filter(Column::OrganizationId.eq(organization));
        Ok(History(own.filter(Column::EndsAt.gt(Time::now())).all(&self.database.reader).await?))
    }

    pub(crate) async fn forget_old_exposures(&self) -> Result<()> {
        Entity::delete_many().filter(Column::EndsAt.lt(Time::now())).exec(&self.database.writer).await?;
        Ok(())
    }
}
